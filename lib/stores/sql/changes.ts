import { TaskLockError } from '../../core/task-lock.error.js';
import type { ChangeOptions, ChangeStatus, ChangeTarget, Decide } from '../../core/store/task-store.js';
import type { Database } from './database/database.js';
import { changeRows, type ChangeRowsOptions, type HistoryUse } from './rows/change-rows.js';
import type { Layout } from './rows/layout.js';
import type { Table } from './tables.js';
import type { StaleSessions } from './transactions/stale-sessions.js';

/** How long after a failed write to the history each change tries that table first. */
const DOUBT_MS = 30_000;

/** Runs the scripts that change rows, and says what their failures mean. */
export class Changes {
  private doubtHistoryUntil = 0;

  constructor(
    private readonly database: Database,
    private readonly layout: Layout,
    private readonly staleSessions?: StaleSessions,
  ) {}

  async change(
    targets: ChangeTarget[],
    decide: Decide,
    options: ChangeOptions = {},
  ): Promise<ChangeStatus[]> {
    const { database, layout } = this;
    const history: HistoryUse = { inDoubt: performance.now() < this.doubtHistoryUntil };
    const staleKeys: string[] = [];
    const watching: ChangeRowsOptions = { ...options, onStaleFence: (key) => staleKeys.push(key) };
    // The script adds the due rows that it finds. If it is started again, it goes on with those.
    const all = [...targets];
    try {
      return await database.run(() => changeRows(layout, all, decide, history, watching), undefined, {
        priority: options.renewal ? 'renewal' : 'normal',
        lockMs: options.lockMs,
      });
    } catch (error) {
      // Only a race for a row is busy. Nobody hears of that, so a wait for a table must not pass for one.
      const refusal = database.refusal(error);
      if (refusal === 'deadlock' || (refusal === 'locked' && !layout.dialect.hasRowLocks))
        return all.map(() => 'busy');
      throw this.explain(error, history);
    } finally {
      this.staleSessions?.freeSoon(staleKeys);
    }
  }

  private explain(error: unknown, { stage, entries = [] }: HistoryUse): unknown {
    if (stage) this.doubtHistoryUntil = performance.now() + DOUBT_MS;
    if (this.database.refusal(error) !== 'locked') return error;
    const { tables } = this.layout;
    if (!stage) return tableLocked([tables.config, tables.fence, tables.inbox], error);
    const written = [...new Set(entries.map(({ kind }) => tables[kind]))];
    return tableLocked(stage === 'trying' ? written : [...written, tables.config], error);
  }
}

export function tableLocked(suspects: Table[], refusal: unknown): TaskLockError {
  const what = `the table ${suspects.map(({ name }) => name).join(' or ')}`;
  return new TaskLockError(
    'STORE_UNAVAILABLE',
    `The task store gave up waiting, because another session keeps ${what} locked. Look for a migration, a ` +
      'backup or a transaction that was left open.',
    { cause: (refusal as Error).cause },
  );
}
