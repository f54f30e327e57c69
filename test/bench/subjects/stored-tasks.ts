// The part of app.ts that makes and runs stored tasks.
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
// The first release has no `TaskHandler`, so a named import would keep the app from being built with it.
import * as library from 'nestjs-task-lock';
import { config, countJobs, heapMiB, preciseNow, timeEach } from '../harness/serve.mjs';
import { range } from '../harness/stats.mjs';

const [emptyJob, jobs] = countJobs();
const runs: { claimedAt: number; from: number; to?: number }[] = [];
let onStart: (() => void) | undefined;

/** In place of the empty job, under `keepsRuns`. A token is the store's time of the claim, in microseconds. */
async function keptJob({ fencingToken, input }: library.TaskRun<{ stays?: boolean }>) {
  const run = runs[runs.push({ claimedAt: Math.floor(fencingToken / 1000), from: preciseNow() }) - 1];
  onStart?.();
  await emptyJob();
  if (input.stays) await new Promise(() => {});
  if (config.handlerMs) await sleep(config.handlerMs);
  run.to = preciseNow();
}

/** The provider of the handler `empty`. Its job waits for `handlerMs`, if the app was given that. */
export function emptyHandler() {
  const { maxPerInstance, handlerMs, limits, keepsRuns } = config;
  class EmptyHandler {
    @library.TaskHandler('empty', { maxPerInstance, ...limits })
    run(run: library.TaskRun<object>) {
      if (keepsRuns) return keptJob(run);
      return handlerMs ? emptyJob().then(() => sleep(handlerMs)) : emptyJob();
    }
  }
  return EmptyHandler;
}

export function storedCommands(manager: library.TaskManager) {
  /** A one-time task that is due already. */
  const add = (id: number) =>
    manager.schedule(`job-${id}`, { handler: 'empty', at: new Date(), input: { id } });
  return {
    /** Gives the time of the call. */
    async addJob(id: number) {
      const calledAt = preciseNow();
      await add(id);
      return calledAt;
    },
    addJobs: (count: number) => timeEach(count, () => Promise.all(range(count).map(add))),
    async flood(count: number) {
      const results = await Promise.allSettled(range(count).map(add));
      const refusals = results.filter((result) => result.status === 'rejected');
      return { refused: refusals.length, firstRefusal: refusals[0]?.reason.message };
    },
    /** The bytes of live heap for each call that waits. The calls are left under way. */
    async weighFlood(count: number) {
      let waiting = count;
      const onSettled = () => waiting--;
      const before = heapMiB();
      for (let id = 0; id < count; id++) add(id).then(onSettled, onSettled);
      await setImmediate();
      return ((heapMiB() - before) * 2 ** 20) / waiting;
    },
    /** The tasks go to `groups` groups in turn, or with 0 to none. */
    async addToGroups({ count, groups, inMs = 0, stays }) {
      const at = new Date(Date.now() + inMs);
      const group = (id: number) => (groups ? `tenant-${id % groups}` : undefined);
      await Promise.all(
        range(count).map((id) =>
          manager.schedule(`job-${id}`, { handler: 'empty', at, group: group(id), input: { stays } }),
        ),
      );
    },
    async timeQuietTask() {
      const started = new Promise<void>((resolve) => (onStart = resolve));
      const calledAt = preciseNow();
      await manager.schedule(`quiet-${runs.length}`, {
        handler: 'empty',
        at: new Date(),
        group: 'quiet',
        input: {},
      });
      const storedAt = preciseNow();
      await started;
      const { from } = runs.at(-1);
      // Its release must not hold up the next.
      await sleep(10);
      return { delayMs: from - calledAt, claimMs: from - storedAt };
    },
    runs: () => runs,
    jobs,
  };
}
