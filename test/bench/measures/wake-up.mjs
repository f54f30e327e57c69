// From the call of `schedule` on one instance to the job's first line on another, against a tick's delay there.
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../support/wait-for.mjs';
import { sized } from '../harness/arguments.mjs';
import { median, range } from '../harness/stats.mjs';
import { createStore, STORES } from '../harness/stores.mjs';
import { startApp, stopAll } from '../harness/subject.mjs';
import { ratioRow } from '../harness/table.mjs';
import { delaysUntil, POLL_MS, TICKING } from '../harness/tick.mjs';

const WARM_UPS = sized(5, 1);
const TASKS = sized(41, 5);

export async function* wakeUp() {
  for (const name of STORES) {
    const store = await createStore(name);
    const [producer, worker] = [await startApp(store), await startApp(store, TICKING, { hasHandler: true })];
    const delays = [];
    for (const index of range(WARM_UPS + TASKS)) {
      // A task that a poll has found would otherwise put the next one at the start of a poll's period.
      await sleep((index * 0.618 * POLL_MS) % POLL_MS);
      const calledAt = await producer.call('addJob', index);
      const started = async () => {
        const { count, lastAt } = await worker.call('jobs');
        return count > index && lastAt;
      };
      delays.push((await waitFor(started, 'the task to start', { intervalMs: 100 })) - calledAt);
    }
    const tickDelays = (await delaysUntil(worker, Date.now())).slice(WARM_UPS);
    await stopAll([producer, worker]);
    await store.drop();
    const values = [delays.slice(WARM_UPS), range(TASKS).map(() => median(tickDelays))];
    // MySQL cannot tell a client of anything, so there the poll finds the task.
    const atMost = name === 'mysql' ? undefined : 3;
    yield ratioRow(name, "delay, against a tick's median", values, { unit: ' ms', atMost });
  }
}
