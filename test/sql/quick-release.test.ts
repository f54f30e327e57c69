// The release in one round trip. What holds on every store is in test/conformance/releases.rules.ts.
import { expect, jest, test } from '@jest/globals';
import type { StoreConnection } from '../../lib/core/store/task-store.js';
import { QUICK_RELEASE_LAG_MS } from '../../lib/core/store/quick-release.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { range } from '../conformance/harness.js';
import { openEngine } from '../conformance/open-engine.js';
import { type Claim, claim, statusesOf } from '../conformance/releases.rules.js';
import { describeOn, type SqlServerName, startPgBouncer } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { JavaScheduler, javaTable } from './java-scheduler.js';
import { failure, later, rowOf, Scene, SERVERS, tripsOf } from './scene.js';

/** A release that is slow to arrive is refused whatever else holds, so one try could pass for the wrong reason. */
const TRIES = range(5);

/** For the same reason, a slow machine may need several tries to show one round trip. */
async function releaseInOneTrip(server: SqlServerName, store: StoreConnection, parts?: () => Claim) {
  return waitFor(async () => {
    const run = await claim(store, parts);
    const trips = await tripsOf(server, run.release);
    return trips.length === 1 && run;
  }, 'a release in one round trip');
}

/** MySQL's literals are hexadecimal. */
const decoded = (trip: string[]) =>
  trip.join().replace(/X'(\w*)'/g, (_, hex: string) => Buffer.from(hex, 'hex').toString());

const clockOf = async (store: StoreConnection) => (await store.read('no such key')).now;

describeOn(SERVERS, (server) => {
  async function setUp(options = {}) {
    const scene = await Scene.on(server);
    return { scene, store: await scene.connect(options) };
  }

  test('one round trip writes the row, its wake times, the mark and the record', async () => {
    const { scene, store } = await setUp();
    const { key } = await releaseInOneTrip(server, store);
    const [stored] = await scene.sql(`SELECT * FROM task_config WHERE name = '${key}'`);
    expect(stored).toMatchObject({ value: '0', lock_time: stored.time, lock_data: '{"sequence":1}' });
    expect([stored.lock_wake_at, stored.lock_tidy_at].map(Number)).toEqual([1, 2]);
    const [recorded] = await scene.sql(`SELECT * FROM task_run WHERE name = '${key}'`);
    expect([recorded.status, Number(recorded.recorded_at)]).toEqual([
      'succeeded',
      JSON.parse(recorded.record).finishedAt,
    ]);
    expect(await statusesOf(store, key)).toEqual(['succeeded']);
  });

  test.each<[string, Claim]>([
    ['with the history off', { history: false }],
    ['of a paused task with an override', { controls: { paused: true, cronOverride: "it's \\ é" } }],
  ])('so does a release %s', async (_, parts) => {
    const { store } = await setUp();
    const { key } = await releaseInOneTrip(server, store, () => parts);
    expect((await rowOf(store, key)).state.holder).toBeUndefined();
  });

  test("so does a release in the Java scheduler's table, with columns named like the history's", async () => {
    const scene = await Scene.on(server);
    await scene.sql(javaTable(server, { more: ', id int, status int, record int' }));
    const store = await scene.connect({ legacyTimeZone: 'UTC' });
    const { key } = await releaseInOneTrip(server, store);
    expect(await statusesOf(store, key)).toEqual(['succeeded']);
  });

  test('the engine sends it for a success, and takes the row lock for a failure', async () => {
    const scene = await Scene.on(server);
    const engine = await openEngine(new SqlTaskStore(await scene.app()), systemClock);
    later(engine.close);
    const commitsOf = async (job: () => void) => {
      const trips = await tripsOf(server, () => engine.call('job', job).catch(() => {}));
      // The engine's chores commit too, but write no record of this key.
      const isOfRun = (trip: string[]) =>
        trip.includes('COMMIT') && /running|failed|succeeded/.test(decoded(trip));
      return trips.filter(isOfRun).length;
    };
    await waitFor(async () => (await commitsOf(() => {})) === 1, 'a run whose claim is its only transaction');
    const fail = () => {
      throw new Error('failed');
    };
    for (const _ of TRIES) expect(await commitsOf(fail)).toBe(2);
  });

  test.each<[string, Claim['controls'], string, object]>([
    ['yn', undefined, 'yn = 0', { controls: { paused: true } }],
    ['yn, back', { paused: true }, 'yn = 1', { controls: { paused: false } }],
    ['the applied yn', undefined, 'lock_paused = 1', { applied: { paused: true } }],
    ['cron_override', undefined, `cron_override = 'b'`, { controls: { cronOverride: 'b' } }],
    [
      'the case of cron_override',
      { paused: false, cronOverride: 'b' },
      `cron_override = 'B'`,
      { controls: { cronOverride: 'B' } },
    ],
    ['the applied cron_override', undefined, `lock_cron = 'b'`, { applied: { cronOverride: 'b' } }],
    ['value', undefined, `value = 'other'`, { damage: { intact: 'state' } }],
  ])('it is decided again after an edit of %s', async (_, controls, edit, seen) => {
    const { scene, store } = await setUp();
    for (const _ of TRIES) {
      const run = await claim(store, () => ({ controls }));
      await scene.sql(`UPDATE task_config SET ${edit} WHERE name = '${run.key}'`);
      expect(await run.release()).toMatchObject({ status: 'done', row: seen });
    }
  });

  test("it leaves the Java scheduler's mark standing", async () => {
    const { scene, store } = await setUp();
    const java = new JavaScheduler(scene.operator, 0);
    java.clockAheadMs = 48 * 3_600_000;
    for (const _ of TRIES) {
      const run = await claim(store);
      expect(await java.start(run.key)).toBe(true);
      await run.release();
      expect((await rowOf(store, run.key)).foreignSince).toBeDefined();
    }
  });

  test.each<[string, number, (time: number) => Claim]>([
    ["the lease's end", 10, (time) => ({ holder: { leaseUntil: time } })],
    ['the next tick', 10, (time) => ({ state: { nextTickAt: time } })],
    ['the most that an estimate may lag', QUICK_RELEASE_LAG_MS, () => ({})],
  ])("it is decided again once the store's clock has reached %s", async (_, afterMs, parts) => {
    const { store } = await setUp();
    // So the estimate stays at the time of the claim.
    jest.spyOn(performance, 'now').mockReturnValue(0);
    for (const _ of TRIES) {
      const run = await claim(store, (now) => parts(now + afterMs));
      const time = run.claimedAt + afterMs;
      await waitFor(async () => (await clockOf(store)) >= time, 'that time', { intervalMs: 1 });
      expect((await run.release()).now).toBeGreaterThanOrEqual(time);
    }
  });

  test("it stores no time that the store's clock has yet to reach", async () => {
    const { store } = await setUp();
    const monotonic = jest.spyOn(performance, 'now').mockReturnValue(0);
    const run = await claim(store);
    monotonic.mockReturnValue(600_000);
    expect((await run.release()).now).toBeLessThanOrEqual(await clockOf(store));
  });

  test('it neither waits for a locked row nor writes its record', async () => {
    const { scene, store } = await setUp({ deadlineMs: 4000 });
    const session = (await scene.app()).createQueryRunner();
    later(() => session.release());
    for (const _ of TRIES) {
      const run = await claim(store);
      await session.startTransaction();
      await session.query(`SELECT name FROM task_config WHERE name = '${run.key}' FOR UPDATE`);
      const outcome = await run.release().catch((error: unknown) => error);
      await session.rollbackTransaction();
      expect(outcome).toMatchObject({ status: 'busy' });
      expect(await statusesOf(store, run.key)).toEqual(['running']);
    }
  });

  test('it writes no row when the record is refused', async () => {
    const { scene, store } = await setUp();
    await scene.sql(`ALTER TABLE task_run ADD CONSTRAINT no_success CHECK (status <> 'succeeded')`);
    const run = await claim(store);
    await expect(run.release()).rejects.toMatchObject(failure('STORE_UNAVAILABLE', /no_success/));
    expect((await rowOf(store, run.key)).state.holder).toBeDefined();
  });

  test('a run that has committed takes the row lock, and moves the fence', async () => {
    const { scene, store } = await setUp();
    for (const _ of TRIES) {
      const run = await claim(store, () => ({ holder: { fenced: true } }));
      await run.release();
      const [{ token }] = await scene.sql(`SELECT token FROM task_fence WHERE name = '${run.key}'`);
      expect(Number(token)).toBe(0);
    }
  });
});

describeOn(['pgbouncer'], () => {
  test('it is one round trip behind a pooler too', async () => {
    const scene = await Scene.on('postgres');
    const bouncer = await startPgBouncer(scene.database);
    later(() => bouncer.stop());
    const store = await scene.connect({ source: { port: bouncer.port } });
    const { key } = await releaseInOneTrip('postgres', store);
    expect(await statusesOf(store, key)).toEqual(['succeeded']);
  });
});
