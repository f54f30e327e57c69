import { randomUUID } from 'node:crypto';
import { expect, it } from '@jest/globals';
import { readAll } from '../support/read-all.js';
import { waitFor } from '../support/wait.js';
import { type Harness, instance } from './harness.js';

const HOUR = 3_600_000;

export function livenessRules(harness: Harness) {
  const live = async () => (await harness.other.liveInstances()).rows.map(({ id }) => id);

  async function letLapse(bootId: string) {
    await harness.store.heartbeat(instance(bootId), 1);
    const beat = await harness.now();
    await waitFor(async () => (await harness.now()) > beat + 1, 'the heartbeat to lapse');
  }

  it('tells an instance whether it was live until this heartbeat', async () => {
    const bootId = randomUUID();
    expect(await live()).not.toContain(bootId);
    expect(await harness.store.heartbeat(instance(bootId), HOUR)).toBe(false);
    expect(await harness.store.heartbeat(instance(bootId), HOUR)).toBe(true);
    expect((await live()).filter((id) => id === bootId)).toEqual([bootId]);
  });

  it('counts an instance as live only for as long as its last heartbeat said', async () => {
    const bootId = randomUUID();
    await harness.store.heartbeat(instance(bootId), HOUR);
    await letLapse(bootId);
    expect(await live()).not.toContain(bootId);
    expect(await harness.store.heartbeat(instance(bootId), HOUR)).toBe(false);
    expect(await live()).toContain(bootId);
  });

  it('forgets an instance that leaves, and no other that is live', async () => {
    const [leaving, staying, lapsed] = [randomUUID(), randomUUID(), randomUUID()];
    await harness.store.heartbeat(instance(leaving), HOUR);
    await harness.other.heartbeat(instance(staying), HOUR);
    await letLapse(lapsed);
    await harness.store.leave(leaving);
    await harness.store.leave(randomUUID());

    expect((await live()).filter((id) => [leaving, staying, lapsed].includes(id as never))).toEqual([
      staying,
    ]);
    expect(await harness.store.heartbeat(instance(leaving), HOUR)).toBe(false);
  });

  it('gives back all that the last heartbeat said of an instance', async () => {
    const first = instance();
    const handlers = [`报告 %_!'[a-z],`, 'report'];
    const second = instance(first.id, { name: `'"\\ 任务 🙂`, handlers, hasOnFailure: true });
    for (const each of [first, second]) {
      await harness.store.heartbeat(each, HOUR);
      const { rows } = await harness.other.liveInstances();
      expect(rows.filter(({ id }) => id === first.id)).toEqual([each]);
    }
  });

  it('keeps every live instance when it is only asked to forget the dead', async () => {
    const staying = instance();
    await harness.store.heartbeat(staying, HOUR);
    await letLapse(randomUUID());
    await harness.store.leave();
    expect(await harness.store.heartbeat(staying, HOUR)).toBe(true);
  });

  it('does not show an instance as a task', async () => {
    const before = (await readAll(harness.other)).rows.length;
    await harness.store.heartbeat(instance(), HOUR);
    expect((await readAll(harness.other)).rows).toHaveLength(before);
  });
}
