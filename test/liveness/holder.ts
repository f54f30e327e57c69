// An engine in this process that holds a key, for tests that then make trouble for the store.
import { expect } from '@jest/globals';
import { DataSource } from 'typeorm';
import type { TaskStore } from '../../lib/core/store/task-store.js';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { type OpenEngine, openEngine } from '../conformance/open-engine.js';
import { later, type Scene } from '../sql/scene.js';
import { gate } from '../support/gate.js';
import { waitFor } from '../support/wait.js';

/** So the deadline of each call is one second. */
export const LEASE_MS = 3000;

export const sqlStore = (scene: Scene, source: object = {}) =>
  new SqlTaskStore(new DataSource({ ...scene.database.options, ...source } as any));

export async function engineOn(store: TaskStore, options: object = {}) {
  const engine = await openEngine(store, systemClock, { leaseMs: LEASE_MS, pollMs: 200, ...options });
  later(engine.close);
  return engine;
}

export const storeErrors = ({ events }: OpenEngine) =>
  events.flatMap((event) => (event.type === 'store-error' ? [event.error.message] : []));

/** Hosts a task whose first run lasts until the test ends, while its further ticks pass and want recording. */
export async function holdKey(engine: OpenEngine, key = 'held') {
  const end = gate();
  later(end.open);
  let signal: AbortSignal;
  await engine.host(key, { everyMs: 300 }, (run) => {
    signal ??= run.signal;
    return end.opened;
  });
  await waitFor(() => signal, 'the run to start');
  return {
    /** Without renewals from now on, the run would have been aborted by then. */
    async expectToOutlastLease() {
      const until = performance.now() + 1.5 * LEASE_MS;
      await waitFor(() => signal.aborted || performance.now() > until, 'more than a lease to pass');
      expect(signal.reason).toBeUndefined();
    },
  };
}

/** Hosts a task. Gives a wait for that many more of its runs. */
export async function keepTicking(engine: OpenEngine, key = 'ticking') {
  let runs = 0;
  await engine.host(key, { everyMs: 250 }, () => {
    runs++;
  });
  return (count: number) => {
    const wanted = runs + count;
    return waitFor(() => runs >= wanted, `${count} more runs`, { timeoutMs: 30_000 });
  };
}

/** Keeps `count` calls under way until the test ends, whatever becomes of them. */
export function keepCalling(count: number, call: () => Promise<unknown>) {
  let isOver = false;
  const again = (): unknown => isOver || call().then(again, again);
  for (let index = 0; index < count; index++) again();
  later(() => (isOver = true));
}
