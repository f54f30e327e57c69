// From the scheduled instant to the job's first line.
import { setTimeout as sleep } from 'node:timers/promises';
import { sized } from '../harness/arguments.mjs';
import { atMost, median, show, summarize } from '../harness/stats.mjs';
import { createStore, STORES, TITLES } from '../harness/stores.mjs';
import { startApp, startRival, stopAll } from '../harness/subject.mjs';

// All tick side by side. Prime periods seldom meet, and go through every phase of a server's own timers.
const PERIODS_MS = { mysql: 397, postgres: 401, redis: 409, bullmq: 419 };
const WARM_UPS = 5;
const TICKS = sized(41, 5);

export async function* delay() {
  const stores = [];
  const apps = [];
  for (const name of STORES) {
    stores.push(await createStore(name));
    apps.push(await startApp(stores.at(-1), { count: 1 }));
  }
  const queueStore = await createStore('redis');
  const bullmq = await startRival('bullmq', queueStore);

  await bullmq.call('schedule', PERIODS_MS.bullmq);
  for (const [index, name] of STORES.entries())
    await apps[index].call('reschedule', { everyMs: PERIODS_MS[name] });
  await sleep((WARM_UPS + TICKS + 1) * PERIODS_MS.bullmq);

  const measured = (delays) => delays.slice(WARM_UPS, WARM_UPS + TICKS);
  const theirs = measured(await bullmq.call('delays'));
  for (const [index, name] of STORES.entries()) {
    const ours = measured(Object.values(await apps[index].call('ticks')).map((tick) => tick.lastDelayMs));
    const ratio = median(ours) / median(theirs);
    yield {
      store: TITLES[name],
      ours: summarize(ours, ' ms'),
      'BullMQ on Redis': summarize(theirs, ' ms'),
      'ratio of medians': show(ratio),
      target: atMost(0.25, ratio),
    };
  }
  await stopAll([...apps, bullmq]);
  for (const store of [...stores, queueStore]) await store.drop();
}
