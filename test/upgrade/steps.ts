// What the tests of the upgrade share. Instances of an older release and of today's run on one store and one ledger.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { describe } from '@jest/globals';
import type { Cluster } from '../e2e/harness/cluster.mjs';
import { query } from '../e2e/harness/fenced-steps.js';
import type { Instance } from '../e2e/harness/instance.mjs';
import { type StoreName, testOnStoresAtOnce, type TestStore, withCluster } from '../e2e/harness/stores.js';
import { bundleApp } from '../support/bundle.mjs';
import { oncePerRun } from '../support/once-per-run.mjs';
import { hasReleasedSource } from '../support/released.mjs';
import { runRedis } from '../support/servers.js';
import { waitFor } from '../support/wait.js';

export const SQL_STORES: StoreName[] = ['mysql', 'mariadb', 'postgres', 'sqlite'];
export const STORES: StoreName[] = [...SQL_STORES, 'ioredis'];

export const OLD = { released: '4bf15ea' } as const;
/** An instance with a task has a heartbeat from its boot on. Without one, its first comes some seconds later. */
export const OLD_HOST = { ...OLD, jobs: { idle: {} } };
export const UPGRADER = { fixture: 'test/upgrade/mortal.app.ts' };
export const HOUR_MS = 3_600_000;
export const HELD = { ran: false, reason: 'held' };
export const TICK_MS = 250;
/** Under `catchUp: 'all'`, a tick that falls into the upgrade has to run after it. */
export const TICKING = { report: { options: { everyMs: TICK_MS, catchUp: 'all' } } };

/** One test on all these stores at once, each with a cluster of upgrade.app.ts that has yet to start. */
export function testUpgrade(
  title: string,
  names: StoreName[],
  body: (cluster: Cluster, store: TestStore, name: StoreName) => Promise<void>,
) {
  (hasReleasedSource() ? describe : describe.skip)('with an older release', () => {
    testOnStoresAtOnce(title, names, (name) =>
      withCluster(name, { fixture: 'test/upgrade/upgrade.app.ts' }, (cluster, store) =>
        body(cluster, store, name),
      ),
    );
  });
}

export const redisKey = ({ redis }: TestStore, name: string) => `${redis.prefix}{task-lock}:${name}`;

const LIST_SCHEMA = {
  postgres:
    `SELECT table_name || '.' || column_name AS name FROM information_schema.columns WHERE table_schema = 'public' ` +
    `UNION SELECT indexname FROM pg_indexes WHERE schemaname = 'public'`,
  'better-sqlite3':
    `SELECT t.name || '.' || c.name AS name FROM sqlite_master t, pragma_table_info(t.name) c ` +
    `UNION SELECT name FROM sqlite_master WHERE type = 'index'`,
  mysql:
    `SELECT CONCAT(table_name, '.', column_name) AS name FROM information_schema.columns WHERE table_schema = DATABASE() ` +
    'UNION SELECT index_name FROM information_schema.statistics WHERE table_schema = DATABASE()',
};

/** The versions that the store claims to have, and on SQL the names of all columns and indexes. */
export async function layoutOf(store: TestStore): Promise<{ versions: string[]; names: string[] }> {
  if (store.redis)
    return { versions: [await runRedis(store.url, 'HGET', redisKey(store, 'meta'), 'format')], names: [] };
  const versions = await query(store, 'SELECT version FROM task_format ORDER BY version');
  const names = await query(store, LIST_SCHEMA[store.database.type] ?? LIST_SCHEMA.mysql);
  return {
    versions: versions.map(({ version }) => String(version)),
    names: names.map(({ name }) => name).sort(),
  };
}

/** The arguments that lead the command to the store. */
export function addressOf({ url, database, redis }: TestStore): string[] {
  if (redis) return ['--url', url, '--prefix', redis.prefix];
  return ['--url', database.type === 'better-sqlite3' ? `file:${database.database}` : url];
}

export interface CommandSettings {
  env?: Record<string, string>;
  /** The process gets a SIGKILL once it has printed this. */
  killAt?: string;
}

/** Runs `nestjs-task-lock` in a process of its own. `code` is the exit code or the signal. */
export async function runCommand(args: string[], { env, killAt }: CommandSettings = {}) {
  const file = await oncePerRun('command', () => bundleApp('lib/cli/main.ts', { drivers: ['ioredis'] }));
  // The DATABASE_URL of whoever runs the tests must not be migrated.
  const child = spawn(process.execPath, [file, ...args], {
    env: { ...process.env, DATABASE_URL: '', ...env },
  });
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      printed[name] += text;
      if (killAt && printed[name].includes(killAt)) child.kill('SIGKILL');
    });
  }
  const [code, signal] = await once(child, 'close');
  return { code: code ?? signal, ...printed };
}

export const migrate = (store: TestStore, ...flags: string[]) =>
  runCommand(['migrate', ...addressOf(store), ...flags]);

/** What Nest's logger got from the instances, or from one of them. */
export function logsOf({ ledger }: Cluster, instance?: Instance): string[] {
  return ledger
    .all({ event: 'log', ...(instance && { instance: instance.name }) })
    .map(({ message }) => message);
}

/** Starts a run that goes on whatever its signal says. Resolves to its start in the ledger, or rejects as its claim does. */
export function holdKey({ ledger }: Cluster, instance: Instance, key: string, options: object) {
  let failure: unknown;
  instance.call('runExclusive', key, { options, holdRuns: 1 }).catch((error) => (failure = error));
  return waitFor(() => {
    const [start] = ledger.all({ event: 'start', key });
    if (!start && failure) throw failure;
    return start;
  }, `${key} to start`);
}

/** Resolves to the task's `lastRun`, once that has these fields. */
export function waitForLastRun({ manager }: Instance, key: string, fields: object) {
  return waitFor(
    async () => {
      const run = (await manager.get(key))?.lastRun;
      return run && Object.entries(fields).every(([name, value]) => run[name] === value) && run;
    },
    `a run of ${key} with ${JSON.stringify(fields)}`,
  );
}

/** Has an older instance store more rows and records than one batch takes. */
export async function fillStore(old: Instance) {
  const at = new Date(Date.now() + 24 * HOUR_MS);
  for (let from = 0; from < 520; from += 65) {
    const numbers = Array.from({ length: 65 }, (_, index) => from + index);
    await Promise.all(
      numbers.map((number) =>
        old.manager.schedule(
          `mail:${number}`,
          { handler: 'mail', at, input: { number, to: 'Zoë' } },
          { by: 'ann' },
        ),
      ),
    );
  }
  await old.call('register', 'billing', {
    options: { shards: 3 },
    logs: true,
    failAttempts: 1,
    troubledShards: [1],
  });
  await old.manager.triggerAndWait('billing');
  await old.manager.pause('mail:7', { by: 'bob', reason: 'Wrong address' });
}

export async function listStored({ manager }: Instance) {
  const tasks = [];
  for (let page; page?.length !== 0; tasks.push(...page))
    page = await manager.list({ kind: 'stored', limit: 100, after: tasks.at(-1)?.key });
  return tasks.map(({ key, at, paused, pausedBy, nextRunAt, version }) => ({
    key,
    at,
    paused,
    pausedBy,
    nextRunAt,
    version,
  }));
}

/** What `fillStore` stored, as either release shows it. */
export async function readFilled(instance: Instance) {
  const { manager } = instance;
  const tasks = await listStored(instance);
  const changes = [];
  for (const { key } of tasks) changes.push(...(await manager.changes(key)));
  const [run] = await manager.history('billing');
  const shards = await manager.getShards(run.id);
  const logs = await Promise.all(shards.map(({ id }) => manager.getRunLog(id)));
  const brief = ({ id, status, startedAt, finishedAt, error, shard }) => ({
    id,
    status,
    startedAt,
    finishedAt,
    error,
    shard,
  });
  return { tasks, changes, runs: [run, ...shards].map(brief), lines: logs.flatMap(({ lines }) => lines) };
}
