// An app with no pins, which gets from the registry what a reader of the README would get today.
import assert from 'node:assert/strict';
import { createDatabaseAt } from '../../support/launchers/index.mjs';
import { run } from './command.mjs';
import { installs, isPackage, LIBRARY, linesFor } from './install-lines.mjs';
import { Group, Instance } from './instances.mjs';
import { OPTIONAL_PEERS } from './matrix.mjs';
import { ONLINE } from './project.mjs';
import { addExamples, checkExamples } from './readme-example.mjs';
import { checkStartAndShutdown } from './start-and-shutdown.mjs';

const OF_NEST = ['@nestjs/core', '@nestjs/common', '@nestjs/schedule', '@nestjs/typeorm'];

const isFirstInReadme = (line) => line.page === 'README.md' && !line.isAlternative;

/** Runs lines of the manual as they are written, but for the library, which is not taken from the registry. */
async function runLines(project, lines, { tarball, context, dryRun = false }) {
  for (const { page, packages } of lines) {
    const args = packages.map((argument) => (isPackage(LIBRARY, argument) ? tarball : argument));
    await context.test(`${page}: npm install ${packages.join(' ')}${dryRun ? ' (dry run)' : ''}`, () =>
      project.add(dryRun ? [...args, '--dry-run'] : args),
    );
  }
}

/**
 * npm gives a bare name the range that package.json already has, which would hide a line that lacks its major. So
 * each line is tried before anything that it names is installed.
 */
async function installByReadme(project, lines, how) {
  const [withLibrary, later] = [true, false].map((wanted) =>
    lines.filter((line) => installs(LIBRARY, line) === wanted),
  );
  for (const stage of [withLibrary, later]) {
    const others = stage.filter((line) => !isFirstInReadme(line));
    await runLines(project, others, { ...how, dryRun: true });
    await runLines(project, stage.filter(isFirstInReadme), how);
  }
}

/** npm passes over a release in silence if its `engines` or another package's peer range excludes it. */
async function assertNewestOfMajor(project, name, major) {
  const command = ['npm', 'view', `${name}@${major}`, 'version', '--json'];
  const versions = [JSON.parse(await run(project.folder, command, ONLINE))].flat();
  const newest = versions.sort((a, b) => a.localeCompare(b, 'en', { numeric: true })).at(-1);
  assert.equal(`${name}@${project.versionOf(name)}`, `${name}@${newest}`);
}

/** A peer that the manual names with a version, as it does better-sqlite3, is installed at that version. */
function missingPeers(project, lines) {
  const named = lines.flatMap(({ packages }) => packages);
  return OPTIONAL_PEERS.filter((name) => !project.has(name)).map(
    (name) => named.find((argument) => isPackage(name, argument)) ?? name,
  );
}

async function checkPinoAndTracing(project, servers) {
  const { options } = await createDatabaseAt('mysql', servers.mysql.url);
  const instance = new Instance(project, { database: options }, { main: 'dist/observed/main.js' });
  await new Group([instance]).during(async (group) => {
    const { lines } = await group.until(() => instance.all('run log')[0], "the run's log");
    assert.deepEqual(lines, ['log Charged']);
    const byPino = '"context":"Billing","msg":"Charged"';
    await group.until(() => instance.output.includes(byPino), "pino's own line");
    assert.deepEqual(
      instance.all('span').map(({ name }) => name),
      ['task billing'],
    );
  });
}

function reportVersions(project, names, context) {
  context.diagnostic(names.map((name) => `${name} ${project.versionOf(name)}`).join(', '));
}

/** First with only what the README installs, so that no other package can make up for one that it forgets. */
async function checkReadme(project, { nest }, servers, context) {
  await context.test(`has the registry's newest Nest ${nest}`, async () => {
    for (const name of ['@nestjs/core', '@nestjs/common']) await assertNewestOfMajor(project, name, nest);
  });
  project.addSource('app', { only: 'settings.ts' });
  project.addSource('order', { into: 'order' });
  addExamples(project);
  await project.build();
  // Side by side, since both mostly wait for ticks.
  await Promise.all([
    checkExamples(project, servers.mysql, context),
    checkStartAndShutdown(project, servers.mysql, context),
  ]);
}

/** @param checkPeers builds the app, and runs the checks that the pinned apps get too. */
export async function checkNewest(project, app, servers, context, { tarball, sqliteEnv, checkPeers }) {
  const lines = linesFor(app.nest);
  await installByReadme(project, lines, { tarball, context });
  reportVersions(project, [...OF_NEST, 'cron', 'croner', 'typeorm', 'mysql2'], context);
  await checkReadme(project, app, servers, context);

  const forPino = lines.filter((line) => installs('nestjs-pino', line));
  assert.notEqual(forPino.length, 0, `The manual has no line that installs nestjs-pino on Nest ${app.nest}`);
  await runLines(project, forPino, { tarball, context });
  const peers = missingPeers(project, lines);
  await project.add(peers, sqliteEnv);
  reportVersions(project, [...OPTIONAL_PEERS, 'nestjs-pino'], context);
  project.addSource('observed', { into: 'observed' });
  await checkPeers(project, app, servers, context);
  await context.test('copies what nestjs-pino logs to the run, and opens a span', () =>
    checkPinoAndTracing(project, servers),
  );
}
