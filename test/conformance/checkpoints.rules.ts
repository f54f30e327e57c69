import { once } from 'node:events';
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import type { TaskRun } from '../../lib/engine/run/task-run.js';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { waitFor } from '../support/wait.js';
import { entry, Harness, newKey, type StoreFixture, write } from './harness.js';
import { type OpenEngine, openEngine } from './open-engine.js';

/** Checkpoints that are part of no transaction. The others are tested beside the stores that have them. */
export function checkpointRules(createFixture: () => StoreFixture | Promise<StoreFixture>) {
  const harness = new Harness();
  const engines: OpenEngine[] = [];
  let fixture: StoreFixture;
  beforeAll(async () => harness.open((fixture = await createFixture())));
  afterAll(async () => {
    await Promise.all(engines.map((engine) => engine.close()));
    await harness.close();
  });

  const open = async (options = {}) => {
    engines.push(await openEngine(await fixture.createStore(), systemClock, { pollMs: 50, ...options }));
    return engines.at(-1);
  };
  const stored = (key: string) => harness.other.readEntries({ kind: 'checkpoint', key, limit: 10 });

  it('deletes the checkpoints that a write drops, in its commit, and no other', async () => {
    const key = newKey();
    const [gone, kept] = [1, 2].map((sequence) => entry('checkpoint', key, sequence));
    await harness.put(key, { entries: [gone, kept] });
    const dropping = { ...write(), dropped: [gone.id, 'never-written'] };
    expect(await harness.store.change([{ key, create: false }], () => dropping)).toEqual(['done']);
    expect(await stored(key)).toEqual([kept]);
  });

  it('hands each shard over at a shutdown with its own last checkpoint, and deletes that at its success', async () => {
    const key = newKey();
    const text = `'"\\ \0 ? $1 任务 🙂`.padEnd(16_000, 'x');
    const [leaving, staying] = [await open(), await open({ history: false })];
    const task = { shards: 2, maxPerInstance: 2 };
    let saved = 0;
    await leaving.host(key, task, async ({ shard: { index }, checkpoint, stopping }: TaskRun) => {
      await Promise.all([checkpoint('first'), checkpoint('second'), checkpoint({ index, text })]);
      saved++;
      await once(stopping, 'abort');
    });
    await leaving.control.trigger(key);
    await waitFor(() => saved === 2, 'both shards to have a checkpoint');
    expect(await stored(key)).toHaveLength(2);

    const resumed: unknown[] = [];
    await staying.host(key, task, (run) => void (resumed[run.shard.index] = run.lastCheckpoint));
    await leaving.close();
    await waitFor(async () => (await staying.control.get(key)).lastSuccessAt, 'the run to succeed');
    expect(resumed).toEqual([0, 1].map((index) => ({ index, text })));
    expect(await stored(key)).toEqual([]);
  });
}
