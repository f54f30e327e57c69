// `npm run test:installs`: the library as users get it, in projects outside the checkout. Needs the npm registry,
// git and the apps' servers. Arguments pick apps by name: npm run test:installs -- "Nest 10" Prisma
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, describe, it } from 'node:test';
import { startServer } from '../../support/launchers/index.mjs';
import { checkHelp, checkMigrate } from './bin.mjs';
import { checkBundled } from './bundled.mjs';
import { run, tool } from './command.mjs';
import { commitSource, offerSqliteBinary, pack } from './library.mjs';
import { APPS, OPTIONAL_PEERS } from './matrix.mjs';
import { checkNewest } from './newest.mjs';
import { Project } from './project.mjs';
import { checkRedisOnly } from './redis-only.mjs';
import { bootWithoutPiscina, runScenario } from './scenario.mjs';
import { checkScopes } from './scopes.mjs';
import { checkSqlLibraries } from './sql-libraries.mjs';

const wanted = process.argv.slice(2);
const apps = APPS.filter(({ name }) => wanted.length === 0 || wanted.some((part) => name.includes(part)));
assert.ok(
  apps.length > 0,
  `No app has that in its name. They are:\n${APPS.map(({ name }) => name).join('\n')}`,
);

const workFolder = mkdtempSync(join(tmpdir(), 'task-lock-installs-'));
process.on('exit', () => rmSync(workFolder, { recursive: true, force: true, maxRetries: 3 }));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

const serverNames = [...new Set(apps.flatMap((app) => app.servers))];
const [source, ...started] = await Promise.all([
  commitSource(workFolder),
  ...serverNames.map((name) => startServer(name)),
]);
const servers = Object.fromEntries(started.map((server, index) => [serverNames[index], server]));
const tarball = pack(source);
const sqliteEnv = await offerSqliteBinary(workFolder);

async function install(app) {
  const project = await Project.create(mkdtempSync(join(workFolder, 'app-')), app);
  // A newest app gets the library later, by the README's line.
  const library = app.newest
    ? {}
    : { 'nestjs-task-lock': app.fromGit ? source.url : `file:${await tarball}` };
  await project.install({ ...app, packages: { ...app.packages, ...library } }, sqliteEnv);
  return project;
}

async function checkTypeOrmApp(project, app, servers, context) {
  project.addSource('app');
  project.addSource('scopes', { into: 'scopes' });
  await project.build();
  await context.test('loads every entry point by require and by import', () => project.loadEntryPoints());
  await context.test('builds scoped providers for runs and requests', () => checkScopes(project));
  await context.test('has the command', () => checkHelp(project));
  if (app.stores.includes('sqlite'))
    await context.test('upgrades a SQLite file with the command', () => checkMigrate(project));
  await context.test('passes its own tests with the testing kit', () => project.test(app));
  for (const store of app.stores) {
    await context.test(`runs each tick once and drains, on ${store}`, () =>
      runScenario(project, store, servers),
    );
  }
  if (app.fromGit) {
    await context.test(
      'has no optional peer but pg and typeorm, and is told when it needs piscina',
      async () => {
        assert.deepEqual(
          OPTIONAL_PEERS.filter((name) => project.has(name)),
          ['pg', 'typeorm'],
        );
        assert.match(await bootWithoutPiscina(project, servers), /npm install piscina/);
      },
    );
  }
  if (app.alsoAsEsm) {
    await context.test('builds and runs as ESM too', async () => {
      project.becomeEsm();
      await project.build();
      await runScenario(project, app.stores[0], servers);
    });
  }
}

const CHECKS = {
  typeorm: checkTypeOrmApp,
  'sql-libraries': checkSqlLibraries,
  'redis-only': checkRedisOnly,
  bundled: checkBundled,
  readme: async (...args) =>
    checkNewest(...args, { tarball: await tarball, sqliteEnv, checkPeers: checkTypeOrmApp }),
};

// Installs wait for the network and the runs wait for ticks, so three overlap well even on two cores.
await describe('real installs', { concurrency: 3 }, () => {
  after(() => Promise.all(Object.values(servers).map((server) => server.dispose())));
  for (const app of apps)
    void it(app.name, async (context) =>
      CHECKS[app.kind ?? 'typeorm'](await install(app), app, servers, context),
    );
  void it('passes publint', async () => run(workFolder, [tool('publint'), '--strict', await tarball]));
  void it('passes are-the-types-wrong', async () => run(workFolder, [tool('attw'), await tarball]));
});
