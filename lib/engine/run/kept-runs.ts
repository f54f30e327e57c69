import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import type { DeclaredTask } from './declared-task.js';
import { type Job, Run } from './run.js';

/**
 * This instance's runs of tasks with `keepRunning`. Other runs are left to end when the instance stops claiming their
 * task. These never would, so they are told to stop, and another instance takes over.
 */
export class KeptRuns {
  private readonly runs = new Map<Run, DeclaredTask>();
  private isShuttingDown = false;

  /** @param hosted The task that this instance has under the key now. */
  constructor(private readonly hosted: (key: string) => DeclaredTask | undefined) {}

  jobOf(task: DeclaredTask): Job {
    return async (view) => {
      const run = Run.around()[0]!;
      this.runs.set(run, task);
      try {
        // The reason may have come while the claim was on its way. A job that waits for the event `abort` would miss it.
        this.review();
        if (!this.isWanted(task)) throw run.stopReason();
        return await task.job(view);
      } finally {
        this.runs.delete(run);
      }
    };
  }

  onShutdown(): void {
    this.isShuttingDown = true;
    this.review();
  }

  /** Call it when a task has been replaced or taken away. */
  review(): void {
    for (const [run, task] of this.runs) if (!this.isWanted(task)) run.stop(this.reasonFor(task));
  }

  private isWanted(task: DeclaredTask): boolean {
    return !this.isShuttingDown && this.hosted(task.key) === task;
  }

  private reasonFor({ key }: DeclaredTask): TaskLockError {
    return this.isShuttingDown
      ? new TaskLockError('SHUTTING_DOWN', `The app is shutting down, and hands task ${quote(key)} over.`)
      : new TaskLockError('CANCELLED', `Task ${quote(key)} was unregistered or replaced on this instance.`);
  }
}
