// `keepRunning` and `broadcast`, each against the default poll.
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../support/wait-for.mjs';
import { sized } from '../harness/arguments.mjs';
import { range } from '../harness/stats.mjs';
import { createStore, STORES } from '../harness/stores.mjs';
import { startApp, stopAll } from '../harness/subject.mjs';
import { ratioRow } from '../harness/table.mjs';
import { POLL_MS } from '../harness/tick.mjs';

const HAND_OVERS = sized(7, 2);
const BROADCASTS = sized(9, 2);
const INSTANCES = 5;

/** Spreads the rounds over the period of the poll. */
const offset = (round) => sleep((round * 0.618 * POLL_MS) % POLL_MS);
const againstPoll = (values) => [values, values.map(() => POLL_MS)];

/** Only the successor has the task beside the holder, as in a deploy of one instance at a time. */
export async function* handOver() {
  for (const name of STORES) {
    const store = await createStore(name);
    const startOne = async () => {
      const app = await startApp(store);
      return { app, pid: await app.call('keepRunning') };
    };
    const keptSince = ({ app }) => waitFor(() => app.call('keptSince'), 'the task to start');
    let holder = await startOne();
    await keptSince(holder);
    const delays = [];
    for (const round of range(HAND_OVERS)) {
      const successor = await startOne();
      await offset(round);
      const signalledAt = performance.timeOrigin + performance.now();
      process.kill(holder.pid, 'SIGTERM');
      delays.push((await keptSince(successor)) - signalledAt);
      await holder.app.kill();
      holder = successor;
    }
    await holder.app.stop();
    await store.drop();
    yield ratioRow(name, 'delay, against a poll', againstPoll(delays), { unit: ' ms', atMost: 1 });
  }
}

export async function* broadcast() {
  for (const name of STORES) {
    const store = await createStore(name);
    const apps = await Promise.all(
      range(INSTANCES + 1).map((index) => startApp(store, undefined, { hasHandler: index > 0 })),
    );
    const times = [];
    for (const round of range(1 + BROADCASTS)) {
      await offset(round);
      times.push(await apps[0].call('timeBroadcast', INSTANCES));
    }
    await stopAll(apps);
    await store.drop();
    yield ratioRow(name, 'time, against a poll', againstPoll(times.slice(1)), { unit: ' ms', atMost: 2 });
  }
}
