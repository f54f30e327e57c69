// `npm run test:installs` runs the manual's install lines. These tests need no registry, and see that it misses none.
import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { INSTALL_LINES, installs, LIBRARY, parseInstallLines } from '../compat/installs/install-lines.mjs';
import { APPS, SCHEMATICS } from '../compat/installs/matrix.mjs';
import { PAGES } from './examples.js';

const { peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const MAJORS = peerDependencies['@nestjs/core'].match(/(?<=\^)\d+/g).map(Number);

const withLibrary = INSTALL_LINES.filter((line) => installs(LIBRARY, line));
const inReadme = withLibrary.filter(({ page }) => page === 'README.md');

test('finds a command in a block or a sentence, with its majors and alternatives', () => {
  const page = [
    '```sh',
    'npm install a@1 b  # Nest 10 and 11',
    'npm i c d          # or e, or f@2',
    'npm add g \\',
    '  h                # Nest 10 to 12',
    'npm init',
    '```',
    'Run `npm install`, `npm install i`, and then `npm',
    'install j`.',
  ].join('\n');

  expect(parseInstallLines(page).map(({ packages, nests }) => [packages.join(' '), nests])).toEqual([
    ['a@1 b', [10, 11]],
    ['c d', undefined],
    ['c e', undefined],
    ['c f@2', undefined],
    ['g h', undefined],
    ['i', undefined],
    ['j', undefined],
  ]);
});

test.each(PAGES)('every install line of %s is found', (page) => {
  const mentions = readFileSync(page, 'utf8').match(/npm\s+install +[^\s#]/g) ?? [];
  const found = INSTALL_LINES.filter((line) => line.page === page && !line.isAlternative);
  expect(found.length).toBeGreaterThanOrEqual(mentions.length);
});

test('each supported major of Nest has a line in the README, a newest app and a pinned one', () => {
  const majorsOf = (apps: { nest: number }[]) => new Set(apps.map(({ nest }) => nest));
  expect(inReadme.flatMap(({ nests }) => nests).sort()).toEqual(MAJORS);
  expect(Object.keys(SCHEMATICS).map(Number)).toEqual(MAJORS);
  expect(majorsOf(APPS.filter((app: any) => app.newest))).toEqual(new Set(MAJORS));
  expect(majorsOf(APPS.filter((app: any) => !app.newest))).toEqual(new Set(MAJORS));
});

test('no line is for a major of Nest that no app has', () => {
  expect(INSTALL_LINES.filter(({ nests = [] }) => nests.some((nest) => !MAJORS.includes(nest)))).toEqual([]);
});

// Without a major, npm takes the newest. Its peer range may allow Nest 11, but it is ESM only and fails under that
// app's jest, which a dry run would not show.
test.each(withLibrary)("$page names the README's majors in $packages", ({ packages, nests = MAJORS }) => {
  const ofNest = packages.filter((name) => /^(@nestjs\/|typeorm\b)/.test(name));
  for (const nest of nests)
    expect(inReadme.find((line) => line.nests.includes(nest)).packages).toEqual(
      expect.arrayContaining(ofNest),
    );
});

test.each(inReadme)('the line for Nest $nests names the majors of a pinned app', ({ packages, nests }) => {
  const installed = APPS.filter(({ nest }) => nests.includes(nest)).map(({ packages = {} }: any) =>
    Object.entries<any>(packages).map(([name, version]) => `${name}@${/^(0\.)?\d+/.exec(version)?.[0]}`),
  );
  expect(installed).toContainEqual(expect.arrayContaining(packages.filter((name) => name !== LIBRARY)));
});
