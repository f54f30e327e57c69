import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { beforeAll, expect, it } from '@jest/globals';

const HOW_TO_UPDATE =
  'The public API has changed. What is released must go on working, and what is added is promised for ever. ' +
  'If this is meant, run: node test/compat/api/update.mjs';

let api: { report: string; errors: string[]; packages: string[] };

beforeAll(() => {
  api = JSON.parse(
    execFileSync(process.execPath, ['test/compat/api/update.mjs', '--print'], { encoding: 'utf8' }),
  );
});

it('has the public API of the committed report', () => {
  const committed = readFileSync('test/compat/api/public-api.txt', 'utf8').replaceAll('\r\n', '\n');
  try {
    expect(api.report).toBe(committed);
  } catch (error) {
    throw new Error(`${HOW_TO_UPDATE}\n\n${error.message}`);
  }
});

it('has declarations that compile without skipLibCheck', () => {
  expect(api.errors).toEqual([]);
});

it('names in its declarations only packages that every user has', () => {
  const { dependencies, peerDependencies, peerDependenciesMeta } = JSON.parse(
    readFileSync('package.json', 'utf8'),
  );
  const certain = Object.keys({ ...dependencies, ...peerDependencies }).filter(
    (name) => !peerDependenciesMeta[name]?.optional,
  );
  expect(api.packages).toContain('@nestjs/common');
  expect(api.packages.filter((name) => !name.startsWith('node:') && !certain.includes(name))).toEqual([]);
});
