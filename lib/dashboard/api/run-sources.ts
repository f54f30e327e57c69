import type { RunRecord } from '../../core/run.types.js';
import type { TaskManager } from '../../nest/services/task-manager.service.js';

/**
 * Traces where the data of some runs came from, for one answer. A result often repeats the input, a follower gets that
 * result as its input, and a retry inherits one. So a stored task's data can be in the runs of a declared task.
 */
export class RunSources {
  private readonly runs: Map<string, RunRecord | undefined>;
  private readonly declaredKeys = new Map<string, boolean>();
  private readonly verdicts = new Map<string, boolean>();

  /** @param known Records that need not be read again. */
  constructor(
    private readonly tasks: TaskManager,
    known: RunRecord[],
  ) {
    this.runs = new Map(known.map((run) => [run.id, run]));
  }

  mayHaveStoredData(run: RunRecord): Promise<boolean> {
    return once(this.verdicts, run.id, async () => {
      if (run.handler !== undefined || !(await this.isDeclared(run.key))) return true;
      if (run.shardOf !== undefined) return this.mayHavePassedOn(run.shardOf);
      if (run.causedBy !== undefined || run.origin === 'follow') return this.mayHavePassedOn(run.causedBy);
      // Only a stored task gives its ticks an input. This tells its records from before they had `handler`.
      if (run.origin !== 'trigger') return run.input !== undefined;
      return run.retryOf !== undefined && this.mayHavePassedOn(run.retryOf);
    });
  }

  /** A run whose record has been pruned may have been a stored task's. */
  private async mayHavePassedOn(id: string | undefined): Promise<boolean> {
    const source = id && (await once(this.runs, id, () => this.tasks.getRun(id)));
    return !source || this.mayHaveStoredData(source);
  }

  private isDeclared(key: string): Promise<boolean> {
    return once(this.declaredKeys, key, async () => (await this.tasks.get(key))?.kind === 'declared');
  }
}

async function once<T>(known: Map<string, T>, key: string, read: () => Promise<T>): Promise<T> {
  if (!known.has(key)) known.set(key, await read());
  return known.get(key) as T;
}
