// What Drizzle's and Prisma's migration tools do to the tables, which are made from the package's own SQL file.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { createDatabaseAt, runSql } from '../../support/launchers/index.mjs';
import { run } from './command.mjs';

const OURS = [
  'task_config',
  'task_fence',
  'task_format',
  'task_lock_change',
  'task_lock_checkpoint',
  'task_lock_failure',
  'task_lock_inbox',
  'task_lock_instance',
  'task_lock_limit',
  'task_lock_log',
  'task_lock_shard',
  'task_lock_success',
  'task_run',
];
const APART = 'CREATE SCHEMA tasks; SET search_path = tasks;';

function packedSql(project, dialect) {
  const { resolve } = createRequire(`${project.folder}/`);
  return readFileSync(resolve(`nestjs-task-lock/sql/${dialect}.sql`), 'utf8');
}

/** Without the tools' own, whose names start with an underscore. */
async function tablesAt(url) {
  const here = url.startsWith('postgres') ? "IN ('public', 'tasks')" : '= DATABASE()';
  const query = `SELECT table_name AS name FROM information_schema.tables WHERE table_schema ${here}`;
  const names = (await runSql(url, query)).map(({ name }) => name);
  return names.filter((name) => !name.startsWith('_')).sort();
}

export async function checkDrizzleKit(project, server, serverUrl) {
  const { url } = await createDatabaseAt(server, serverUrl);
  const dialect = server === 'postgres' ? 'postgresql' : server;
  const folder = join(project.folder, 'src', server);
  const statements = packedSql(project, dialect);
  const kit = (...args) => run(folder, [project.tool('drizzle-kit'), ...args], { DATABASE_URL: url });
  // With these flags it reads no configuration, and so has no filter.
  const pushUnfiltered = () =>
    kit('push', '--force', '--dialect', dialect, '--schema', './schema.ts', '--url', url);

  await kit('generate', '--custom');
  const file = readdirSync(join(folder, 'drizzle')).find((name) => name.endsWith('.sql'));
  const parts = statements.split(';').filter((part) => part.trim());
  writeFileSync(join(folder, 'drizzle', file), parts.join(';\n--> statement-breakpoint'));
  await kit('migrate');
  await kit('push', '--force');
  assert.deepEqual(await tablesAt(url), ['payment', ...OURS]);

  await pushUnfiltered();
  assert.deepEqual(await tablesAt(url), ['payment']);

  if (server !== 'postgres') return;
  await runSql(url, APART + statements);
  await pushUnfiltered();
  assert.deepEqual(await tablesAt(url), ['payment', ...OURS]);
}

export async function checkPrismaEngine(project, serverUrl) {
  const statements = packedSql(project, 'postgresql');
  async function databaseWith(sql) {
    const { url } = await createDatabaseAt('postgres', serverUrl);
    await runSql(url, sql);
    return url;
  }
  async function prisma(url, ...args) {
    const command = [process.execPath, 'prisma-engine.mjs', ...args];
    return JSON.parse(await run(join(project.folder, 'src/postgres'), command, { DATABASE_URL: url }));
  }

  await assert.rejects(prisma(await databaseWith(statements), 'deploy'), /P3005/);

  const { url: unguarded } = await createDatabaseAt('postgres', serverUrl);
  await prisma(unguarded, 'deploy');
  await runSql(unguarded, statements);
  const { dev, push } = await prisma(unguarded, 'deploy', 'dev', 'push', 'forcedPush');
  assert.equal(dev.tag, 'reset');
  assert.match(dev.reason, /Drift detected.*task_config/s);
  assert.match(push.warnings.join(), /about to drop the `task_format` table/);
  assert.deepEqual(await tablesAt(unguarded), ['payment']);

  for (const { sql, flags, afterReset } of [
    { sql: APART + statements, flags: [], afterReset: OURS },
    { sql: statements, flags: ['--config', 'prisma.config.ts'], afterReset: [] },
  ]) {
    const url = await databaseWith(sql);
    const answers = await prisma(url, ...flags, 'deploy', 'dev', 'forcedPush');
    assert.deepEqual(answers.dev, { tag: 'createMigration' });
    assert.deepEqual(await tablesAt(url), ['payment', ...OURS]);
    await prisma(url, ...flags, 'reset');
    assert.deepEqual(await tablesAt(url), afterReset);
  }
}
