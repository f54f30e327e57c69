import { readFileSync } from 'node:fs';
import { afterEach, expect } from '@jest/globals';
import type { Redis } from 'ioredis';
import type { StoreConnection } from '../../lib/core/store/task-store.js';
import { RedisTaskStore } from '../../lib/stores/redis/index.js';
import { creating, record, storeSettings, write } from '../conformance/harness.js';
import { waitFor } from '../support/wait.js';

type Client = ConstructorParameters<typeof RedisTaskStore>[0];

export const UNAVAILABLE = { name: 'TaskLockError', code: 'STORE_UNAVAILABLE' };

/** Gives a function that registers a step for the end of the current test. Steps run last first. */
export function useCleanUp() {
  const steps: (() => unknown)[] = [];
  afterEach(async () => {
    for (const step of steps.splice(0).reverse()) await step();
  });
  return (step: () => unknown) => void steps.push(step);
}

/** `settings.deadlineMs` is long unless a test waits for it. */
export async function connect(client: Client, prefix: string, deadlineMs = 20_000) {
  const warnings: string[] = [];
  const settings = storeSettings({ deadlineMs, warn: (text) => void warnings.push(text) });
  const store = await new RedisTaskStore(client, { prefix }).connect(settings);
  return Object.assign(store, { warnings });
}

/** For a step that has to get through, under a deadline so short that a busy machine can miss it. */
export async function eventually<T>(step: () => Promise<T>): Promise<T> {
  const attempt = async () => {
    try {
      return { value: await step() };
    } catch (error) {
      expect(error).toMatchObject(UNAVAILABLE);
    }
  };
  return (await waitFor(attempt, 'Redis to answer')).value;
}

/** Writes all that a run would: the row, its wake times and a record. */
export function count(store: StoreConnection, key = 'job') {
  return store.change(creating([key]), ({ state }) => {
    const sequence = (state.sequence ?? 0) + 1;
    return write({ state: { sequence }, records: [record(key, sequence)], wakeAt: 1, tidyAt: 2 });
  });
}

export async function countOf(store: StoreConnection, key = 'job') {
  return (await store.read(key)).rows[0]?.state.sequence ?? 0;
}

/** Puts the keys that a release has left under the prefix. */
export async function loadDump(client: Redis, prefix: string, release: string) {
  const lines = readFileSync(`test/compat/formats/dumps/${release}/redis.jsonl`, 'utf8').trim().split('\n');
  const commands = lines.map((line) => JSON.parse(line));
  await Promise.all(
    commands.map(([command, name, ...values]) => client.call(command, prefix + name, ...values)),
  );
}
