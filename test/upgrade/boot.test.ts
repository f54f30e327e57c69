import { expect } from '@jest/globals';
import { expectEveryTickRan, expectNoOverlap } from '../e2e/harness/expectations.js';
import { query } from '../e2e/harness/fenced-steps.js';
import { runRedis } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import {
  HELD,
  holdKey,
  HOUR_MS,
  layoutOf,
  logsOf,
  OLD,
  redisKey,
  SQL_STORES,
  STORES,
  testUpgrade,
  TICK_MS,
  TICKING,
  waitForLastRun,
} from './steps.js';

/** A boot waits for older instances for as long as its own lease. */
const IMPATIENT = { options: { leaseMs: 1000 } };
const PATIENT = { options: { leaseMs: 120_000 } };

const isWaiting = (message: string) => message.startsWith('Waiting up to');

testUpgrade(
  'a rolling deploy stalls with nothing changed, and goes on once the older release has stopped',
  STORES,
  async (cluster, store) => {
    const { ledger } = cluster;
    const jobs = TICKING;
    const old = await cluster.start({ ...OLD, jobs });
    const before = await layoutOf(store);

    await expect(cluster.start({ ...IMPATIENT, jobs })).rejects.toThrow(
      /Live instances: "released-1"\..* Nothing has been changed\. Stop the older instances .*migrate --url <database> --force/,
    );
    expect(logsOf(cluster).filter(isWaiting)).toHaveLength(1);
    expect(await layoutOf(store)).toEqual(before);
    await old.call('bootAgain');
    await ledger.waitForMore({ event: 'end', instance: old.name }, 2);

    const booting = cluster.startAll([1, 2, 3].map(() => ({ ...PATIENT, jobs })));
    await waitFor(() => logsOf(cluster).filter(isWaiting).length === 4, 'all three to wait');
    await old.terminate();
    await booting;
    await ledger.waitForMore({ event: 'end' }, 8);

    expect((await layoutOf(store)).versions).toEqual(['2']);
    expect(logsOf(cluster)).toContainEqual(expect.stringContaining('The tasks are now kept in format 2.'));
    await expectEveryTickRan(cluster, 'report', TICK_MS);
    expectNoOverlap(cluster, 'report');
  },
);

testUpgrade(
  'a boot outwaits an older instance that was killed, and frees its key',
  STORES,
  async (cluster) => {
    const old = await cluster.start({ ...OLD, options: { leaseMs: 6000 } });
    const killed = await holdKey(cluster, old, 'export', { timeoutMs: HOUR_MS });
    await old.kill();

    const app = await cluster.start(PATIENT);
    expect(await app.call('runExclusive', 'export')).toMatchObject({ ran: true });
    expect(await app.manager.getRun(killed.runId)).toMatchObject({ status: 'lost' });
    expect(cluster.ledger.all({ event: 'start' })[1].token).toBeGreaterThan(killed.token);
  },
);

testUpgrade(
  'a live lease stops a boot also where its instance has no heartbeat',
  STORES,
  async (cluster, store) => {
    const old = await cluster.start({ ...OLD, options: { leaseMs: 2000 } });
    await holdKey(cluster, old, 'export', { leaseMs: HOUR_MS, timeoutMs: HOUR_MS });
    await old.kill();

    await expect(cluster.start({ options: { leaseMs: 2000 } })).rejects.toThrow(
      'is still using them. Keys that a run holds: "export".',
    );
    expect((await layoutOf(store)).versions).toEqual(['1']);
  },
);

testUpgrade(
  'neither a mark of the Java scheduler nor a sharded run with no running shard stops a boot',
  STORES,
  async (cluster, store) => {
    const options = { shards: 3, retries: 1, retryDelayMs: HOUR_MS, timeoutMs: 2 * HOUR_MS };
    const jobs = { billing: { options, failAttempts: 1, troubledShards: [1] } };
    const midway = { succeeded: 2, waiting: 1 };
    const old = await cluster.start({ ...OLD, jobs });
    const { id } = await old.manager.trigger('billing');
    await cluster.ledger.waitFor({ event: 'start' }, 3);
    await old.call('runExclusive', 'shared');
    await old.terminate();
    const readJavas = () =>
      query(store, `SELECT name, value, time, yn FROM task_config WHERE name <> 'billing' ORDER BY name`);
    if (store.database) {
      const now = new Date().toISOString().slice(0, 19).replace('T', ' ');
      await query(store, `INSERT INTO task_config (name, value, time) VALUES ('java-only', '1', '${now}')`);
      await query(store, `UPDATE task_config SET value = '1', time = '${now}' WHERE name = 'shared'`);
    }
    const javas = store.database && (await readJavas());

    const app = await cluster.start({ jobs });
    expect(logsOf(cluster).filter(isWaiting)).toEqual([]);
    expect((await app.manager.get('billing')).running).toMatchObject({ id, shards: midway });
    if (!store.database) return;
    expect(await readJavas()).toEqual(javas);
    expect(
      await query(store, 'SELECT name FROM task_config WHERE lock_data IS NULL AND lock_kind IS NULL'),
    ).toEqual([{ name: 'java-only' }]);
    expect(await app.call('runExclusive', 'shared')).toEqual(HELD);
    await query(store, `UPDATE task_config SET value = '0' WHERE name = 'shared'`);
    expect(await app.call('runExclusive', 'shared')).toMatchObject({ ran: true });
  },
);

testUpgrade(
  'a damaged row stops no upgrade, and stays as damaged as it was',
  SQL_STORES,
  async (cluster, store) => {
    const old = await cluster.start(OLD);
    const at = new Date(Date.now() + HOUR_MS);
    for (const key of ['sound', 'cut-short', 'no-text'])
      await old.manager.schedule(key, { handler: 'mail', at, input: 7 });
    await old.terminate();
    await query(
      store,
      `UPDATE task_config SET lock_state = SUBSTR(lock_state, 1, 30) WHERE name = 'cut-short'`,
    );
    await query(
      store,
      `UPDATE task_config SET lock_state = REPLACE(lock_state, '"input":"7"', '"input":7') WHERE name = 'no-text'`,
    );

    const app = await cluster.start({ handlers: { mail: {} } });
    for (const key of ['cut-short', 'no-text'])
      await expect(app.manager.trigger(key)).rejects.toThrow('is damaged');
    await query(
      store,
      `UPDATE task_config SET lock_data = REPLACE(lock_data, '"input":7', '"input":"7"') WHERE name = 'no-text'`,
    );
    for (const key of ['sound', 'no-text']) {
      await app.manager.trigger(key);
      expect(await cluster.ledger.waitFor({ event: 'end', key })).toMatchObject({ input: 7 });
    }
  },
);

testUpgrade(
  'an instance that finds another version stops claiming, and says why',
  STORES,
  async (cluster, store) => {
    const setVersion = (version: number) =>
      store.redis
        ? runRedis(store.url, 'HSET', redisKey(store, 'meta'), 'format', version)
        : query(store, `UPDATE task_format SET version = ${version}`);
    const app = await cluster.start({ jobs: TICKING, options: { leaseMs: 3000 } });
    await waitForLastRun(app, 'report', { status: 'succeeded' });

    for (const version of [3, 1]) {
      const why = new RegExp(`in format "?${version}"?, and this release`);
      await setVersion(version);
      await waitFor(
        () =>
          app.call('runExclusive', 'probe').then(
            () => false,
            (error) => why.test(error.message),
          ),
        'a refusal',
      );
      await waitFor(
        () => logsOf(cluster).some((message) => /in format "?[13]"?, and this release/.test(message)),
        'the cause to be logged',
      );
      await expect(app.call('runExclusive', 'export')).rejects.toThrow(why);
    }
    expect(cluster.ledger.all({ key: 'export' })).toEqual([]);

    await setVersion(2);
    await cluster.ledger.waitForMore({ event: 'end', key: 'report' }, 2);
  },
);
