import { hostname } from 'node:os';
import { currentRun } from 'nestjs-task-lock';
import { report } from '../settings.js';

/** Tells the test of every entry into a job's body, also of one that has no tick or no run. */
export function enter(key: string): void {
  let run;
  try {
    run = currentRun();
  } finally {
    report('entered', {
      key,
      tick: run?.scheduledAt?.getTime(),
      runId: run?.id,
      attempt: run?.attempt,
      instance: `${hostname()}:${process.pid}`,
    });
  }
}
