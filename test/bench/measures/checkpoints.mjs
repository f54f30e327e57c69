// What checkpoints cost, and how soon work that has one goes on after a deploy.
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../support/wait-for.mjs';
import { sized } from '../harness/arguments.mjs';
import { COUNTING_SERVER, countStatements } from '../harness/statements.mjs';
import { interleave, range } from '../harness/stats.mjs';
import { createStore, runOn, SQL_STORES, STORES } from '../harness/stores.mjs';
import { startApp } from '../harness/subject.mjs';
import { ratioRow, valueRow } from '../harness/table.mjs';
import { POLL_MS } from '../harness/tick.mjs';

const TRANSACTIONS = sized(200, 20);
const PLAN = { warmUps: 2, rounds: sized(9, 1) };
const DEPLOYS = sized(7, 2);

export async function* checkpointCost() {
  for (const name of SQL_STORES) {
    const store = await createStore(name, COUNTING_SERVER[name]);
    await runOn(store, 'CREATE TABLE pages (id int PRIMARY KEY)');
    const app = await startApp(store);
    const round = (saves) => app.call('timeTransactions', TRANSACTIONS, saves);
    // The boot and its first pruning look at every table.
    await round(false);
    const statements = await countStatements(store, '%task_lock_checkpoint%');
    const before = await statements.read();
    for (let run = 0; run < 3; run++) await round(false);
    const calls = (await statements.read()).calls - before.calls;
    const times = await interleave(PLAN, [() => round(true), () => round(false)]);
    await app.stop();
    await store.drop();
    const target = `none: ${calls === 0 ? 'met' : 'MISSED'}`;
    yield { ...valueRow(name, 'statements about checkpoints, of runs that make none', [calls]), target };
    yield ratioRow(name, 'run.transaction with a checkpoint, against none', times, {
      unit: ' ms',
      atMost: 1.3,
    });
  }
}

export async function* checkpointHandOver() {
  for (const name of STORES) {
    const store = await createStore(name);
    const start = async () => {
      const app = await startApp(store, undefined, { isQuiet: true, hasShutdownHooks: true });
      return app.call('hostLongJob').then(() => app);
    };
    const untilSaved = (app) =>
      waitFor(() => app.call('longJob').then((job) => job.isSaved && job), 'a checkpoint', {
        intervalMs: 50,
      });
    let holder = await start();
    await holder.call('manage', 'trigger', 'long');
    await untilSaved(holder);
    const delays = [];
    for (const index of range(DEPLOYS)) {
      const next = await start();
      // Spreads the signals over a poll's period.
      await sleep((index * 0.618 * POLL_MS) % POLL_MS);
      const signalledAt = performance.timeOrigin + performance.now();
      await holder.kill('SIGTERM');
      delays.push((await untilSaved(next)).resumedAt - signalledAt);
      holder = next;
    }
    await holder.kill();
    await store.drop();
    yield valueRow(name, 'delay', delays, { unit: ' ms', atMost: POLL_MS });
    yield valueRow(name, 'the longest', [Math.max(...delays)], { unit: ' ms' });
  }
}
