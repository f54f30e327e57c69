// The part of app.ts that has jobs with checkpoints.
import { once } from 'node:events';
import type { TaskManager, TaskRun } from 'nestjs-task-lock';
import { preciseNow, timeEach } from '../harness/serve.mjs';

export function longJobCommands(tasks: TaskManager) {
  let [rows, runs] = [0, 0];
  let resumedAt: number | undefined;
  let isSaved = false;

  /** Each transaction inserts one row, so that the checkpoint's share is as large as it can be. */
  async function writeRows(run: TaskRun<{ count: number; saves: boolean }>) {
    const { count, saves } = run.input;
    const time = await timeEach(count, async () => {
      for (let done = 0; done < count; done++) {
        await run.transaction(async (manager) => {
          await manager.query(`INSERT INTO pages (id) VALUES (${++rows})`);
          if (saves) await run.checkpoint(rows, manager);
        });
      }
    });
    run.setResult(time.ms);
  }

  /** Takes no time of its own to stop. */
  async function holdUntilStopping(run: TaskRun) {
    if (run.lastCheckpoint !== undefined) resumedAt = preciseNow();
    await run.checkpoint(++runs);
    isSaved = true;
    if (!run.stopping.aborted) await once(run.stopping, 'abort');
  }

  return {
    async timeTransactions(count: number, saves: boolean) {
      if (rows === 0) await tasks.register('pages', writeRows as (run: TaskRun) => Promise<void>);
      return (await tasks.triggerAndWait('pages', { input: { count, saves } })).result;
    },
    hostLongJob: () => tasks.register('long', holdUntilStopping),
    longJob: () => ({ isSaved, resumedAt }),
  };
}
