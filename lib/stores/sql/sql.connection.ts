import type { StoredRecord, TaskRow } from '../../core/task-row.js';
import type {
  ChangeStatus,
  ChangeTarget,
  Decide,
  Fence,
  RowsAt,
  StoreConnection,
  WakeTimes,
} from '../../core/task-store.js';
import type { Database } from './database/database.js';
import { findRecord, pruneHistory, readHistory, trimHistory } from './history.js';
import { heartbeat, leave, liveInstances } from './instances.js';
import { changeRows } from './rows/change-rows.js';
import { findEditedRows, pollRows, readRows } from './rows/find-rows.js';
import type { Layout } from './rows/layout.js';
import type { FencedTransactions, Work } from './transactions/fenced-transactions.js';

/** Runs the script of each call on the store's own connections. */
export class SqlConnection implements StoreConnection {
  private readonly warned = new Set<string>();

  constructor(
    private readonly database: Database,
    private readonly layout: Layout,
    private readonly transactions: FencedTransactions,
    private readonly warn: (message: string) => void,
  ) {}

  async change(targets: ChangeTarget[], decide: Decide): Promise<ChangeStatus[]> {
    try {
      return await this.database.run(() => changeRows(this.layout, targets, decide));
    } catch (error) {
      if (this.database.isContention(error)) return targets.map(() => 'busy');
      throw error;
    }
  }

  poll(withinMs: number): Promise<RowsAt<WakeTimes & { key: string }>> {
    return this.database.run(() => pollRows(this.layout, withinMs));
  }

  findEdited(): Promise<string[]> {
    return this.database.run(() => findEditedRows(this.layout));
  }

  read(key?: string): Promise<RowsAt<TaskRow>> {
    return this.database.run(() => readRows(this.layout, key, ({ message }) => this.warnOnce(message)));
  }

  history(key: string, limit: number, beforeSequence?: number): Promise<StoredRecord[]> {
    return this.database.run(() => readHistory(this.layout, key, limit, beforeSequence));
  }

  findRecord(id: string): Promise<StoredRecord | undefined> {
    return this.database.run(() => findRecord(this.layout, id));
  }

  trimHistory(key: string, keep: number, limit: number): Promise<number> {
    return this.database.run(() => trimHistory(this.layout, key, keep, limit));
  }

  pruneHistory(time: number, limit: number): Promise<number> {
    return this.database.run(() => pruneHistory(this.layout, time, limit));
  }

  heartbeat(bootId: string, forMs: number): Promise<boolean> {
    return this.database.run(() => heartbeat(this.layout, bootId, forMs));
  }

  leave(bootId: string): Promise<void> {
    return this.database.run(() => leave(this.layout, bootId));
  }

  liveInstances(): Promise<RowsAt<string>> {
    return this.database.run(() => liveInstances(this.layout));
  }

  transaction<T>(fence: Fence, work: Work<T>): Promise<T> {
    return this.transactions.run(fence, work);
  }

  close(): Promise<void> {
    return this.database.close();
  }

  private warnOnce(message: string): void {
    if (!this.warned.has(message)) this.warn(message);
    this.warned.add(message);
  }
}
