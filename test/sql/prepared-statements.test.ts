import { expect, jest, test } from '@jest/globals';
import type { StoreConnection } from '../../lib/core/store/task-store.js';
import { USES_BEFORE_PREPARING } from '../../lib/stores/sql/database/prepared-statements.js';
import { historyOf, range, record } from '../conformance/harness.js';
import { claim, statusesOf } from '../conformance/releases.rules.js';
import { describeOn, startPgBouncer } from '../support/servers.js';
import { javaTable } from './java-scheduler.js';
import { heldBy, later, put, rowOf, Scene, tripsOf } from './scene.js';

const AWKWARD = `it's \\ $1 $& "é" ; --`;

const sentBy = async (action: () => Promise<unknown>) => (await tripsOf('postgres', action)).flat();

/** Stops the clock by which a connection forgets, and changes rows until it has prepared every statement for that. */
async function warmUp(store: StoreConnection) {
  const stoppedAt = performance.now();
  const monotonic = jest.spyOn(performance, 'now').mockReturnValue(stoppedAt);
  for (const round of range(2 * USES_BEFORE_PREPARING + 2)) {
    await put(store, 'job', heldBy(round + 1), { records: [record('job', round)] });
    await (await claim(store)).release();
  }
  return monotonic;
}

describeOn(['postgres'], () => {
  test.each(['our own', "the Java scheduler's"])('a busy connection prepares, in %s table', async (table) => {
    const scene = await Scene.on('postgres');
    if (table !== 'our own') await scene.sql(javaTable('postgres'));
    const store = await scene.connect({ legacyTimeZone: 'UTC' });
    await put(store, AWKWARD, { sequence: 1 });
    await warmUp(store);

    const state = heldBy(2, { instanceId: AWKWARD });
    const written = record(AWKWARD, 2, { instanceId: AWKWARD });
    const sent = await sentBy(() => put(store, AWKWARD, state, { records: [written] }));
    expect(sent.map((statement) => statement.split(' ')[0]).join(' ')).toBe(
      'BEGIN EXECUTE EXECUTE EXECUTE EXECUTE COMMIT',
    );
    expect((await rowOf(store, AWKWARD)).state).toEqual(state);
    expect(await historyOf(store, AWKWARD, 10)).toEqual([written]);

    const run = await claim(store);
    expect((await sentBy(run.release))[1]).toMatch(/^EXECUTE/);
    expect(await statusesOf(store, run.key)).toEqual(['succeeded']);
  });

  test('it keeps no plan for long, and prepares again', async () => {
    const store = await (await Scene.on('postgres')).connect();
    (await warmUp(store)).mockReturnValue(performance.now() + 60_000);
    const change = async () => (await sentBy(() => put(store, 'job', { sequence: 1 }))).join();
    expect(await change()).not.toContain('EXECUTE');
    for (const _ of range(2 * USES_BEFORE_PREPARING + 2)) await change();
    expect(await change()).toContain('EXECUTE');
  });

  test('a column that is altered under a prepared statement costs one try', async () => {
    const scene = await Scene.on('postgres');
    await scene.sql(javaTable('postgres'));
    const store = await scene.connect({ legacyTimeZone: 'UTC' });
    await warmUp(store);
    await scene.sql('ALTER TABLE task_config ALTER name TYPE varchar(191)');
    await expect(put(store, 'job')).rejects.toThrow(/cached plan/);
    expect(await put(store, 'job')).toBe('done');
  });

  test('a NUL in a value is refused, and is not taken for the end of the value', async () => {
    const store = await (await Scene.on('postgres')).connect();
    await warmUp(store);
    const controls = { paused: false, cronOverride: 'a\0b\0c' };
    await expect(put(store, 'job', {}, { controls })).rejects.toThrow(/0x00/);
  });
});

describeOn(['pgbouncer'], () => {
  test('nothing is prepared behind a pooler', async () => {
    const scene = await Scene.on('postgres');
    const bouncer = await startPgBouncer(scene.database);
    later(() => bouncer.stop());
    const store = await scene.connect({ source: { port: bouncer.port } });
    expect((await sentBy(() => warmUp(store))).join()).not.toMatch(/PREPARE|EXECUTE/);
  });
});
