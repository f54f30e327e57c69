import type { RunRecord } from '../../core/run.types.js';
import { MAX_PAGE_SIZE } from '../../core/options/task-filter.js';
import { isTaskLockError } from '../../core/task-lock.error.js';
import type { TaskManager } from '../../nest/services/task-manager.service.js';

const FIRST_READ = 32;
/** Ten times what a history keeps by default. */
const MAX_RECORDS = 10_000;

/** A task's records from the newest back, read no further than one answer needs them. `history` pages only that way. */
export class HistoryWalk {
  readonly records: RunRecord[] = [];
  /** The oldest record has been read. */
  isWhole = false;

  constructor(
    private readonly tasks: TaskManager,
    private readonly key: string,
  ) {}

  /** The index of the first record that passes, or -1. */
  async find(test: (run: RunRecord, index: number) => boolean): Promise<number> {
    for (let index = 0; index < this.records.length || (await this.readMore()); index++) {
      if (test(this.records[index]!, index)) return index;
    }
    return -1;
  }

  private async readMore(): Promise<boolean> {
    const { records } = this;
    if (this.isWhole || records.length >= MAX_RECORDS) return false;
    const limit = Math.min(Math.max(FIRST_READ, records.length * 3), MAX_PAGE_SIZE);
    const before = records.at(-1)?.id;
    const page = await this.tasks.history(this.key, { limit, before }).catch((error: unknown) => {
      // A task that has been removed still has its changes to show.
      if (isTaskLockError(error, 'UNKNOWN_TASK')) return [];
      throw error;
    });
    records.push(...page);
    this.isWhole = page.length < limit;
    return page.length > 0;
  }
}
