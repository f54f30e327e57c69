import { refuseFence, requiredTokens } from '../../../core/fences.js';
import { TaskLockError } from '../../../core/task-lock.error.js';
import type { Fence } from '../../../core/task-store.js';
import { quote } from '../../../core/text.js';
import { LONGEST_TIMER_MS } from '../../../core/values.js';
import type { Database } from '../database/database.js';
import type { Layout } from '../rows/layout.js';
import { ask, integer, type SqlRow } from '../script.js';

/** A server's idle timeout has the same limit as a Node timer. */
export function leaseOf(fence: Fence): number {
  return Math.min(fence.leaseMs, LONGEST_TIMER_MS);
}

/** The fences, in SQL that means the same on any connection, whatever the job has done to its session. */
export class FenceTable {
  private constructor(
    private readonly layout: Layout,
    /** With its schema or database. */
    private readonly path: string,
  ) {}

  /** Asks the server where the table is, once, when a job first needs it. */
  static finder(layout: Layout, database: Database): () => Promise<FenceTable> {
    const { dialect, tables } = layout;
    const find = async (): Promise<FenceTable> => {
      const { schemaOf, identifier } = dialect.fence;
      const schema = schemaOf
        ? String((await database.run(() => ask(schemaOf(tables.fence)))).rows[0]!.name)
        : 'main';
      return new FenceTable(layout, `${identifier(schema)}.${identifier(tables.fence.name)}`);
    };
    let found: Promise<FenceTable> | undefined;
    return () =>
      (found ??= find().catch((error: unknown) => {
        found = undefined;
        throw error;
      }));
  }

  /**
   * Once this has passed in a transaction, nobody can move the fence until that ends. `readOwn` is on the store's
   * connection, and tells a row that is gone from one that the transaction may not see.
   */
  pass(fence: Fence, query: (sql: string) => Promise<unknown>, readOwn?: ReadRows): Promise<void> {
    return this.compare(fence, async (name) => {
      const rows = (await query(this.lock(name))) as SqlRow[];
      if (rows.length > 0 || !readOwn) return rows;
      await this.assertStillHeld(fence, (sql) => readOwn(sql).catch(() => []));
      throw new TaskLockError(
        'UNSUPPORTED',
        `A run.transaction of task ${quote(fence.key)} cannot see its row in ${this.layout.tables.fence.name}, so ` +
          'it was rolled back. If that table has row-level security, give the role a policy for SELECT and UPDATE.',
      );
    });
  }

  /** `pass` as one statement, which fails where that would reject. */
  statement(fence: Fence, mark: string): string {
    const conditions = requiredTokens(fence).map(
      ([name, token]) => `(${this.lock(name)}) = ${integer(token)}`,
    );
    const check = { table: this.path, holds: conditions.join(' AND '), idleMs: leaseOf(fence), mark };
    return this.layout.dialect.fence.statement(check);
  }

  /** Rejects if the holder or the store knows that the key is lost. `read` gives nothing if it cannot tell. */
  async assertStillHeld(fence: Fence, read: ReadRows, cause?: unknown): Promise<void> {
    fence.assertHeld();
    await this.compare(fence, (name) => read(this.select(name)), cause);
  }

  private select(name: string): string {
    // Without a LIMIT of its own, a session's sql_select_limit would apply.
    return `SELECT token FROM ${this.path} WHERE name = ${this.layout.dialect.fence.literal(name)} LIMIT 1`;
  }

  private lock(name: string): string {
    return `${this.select(name)} ${this.layout.dialect.shareLock}`;
  }

  private async compare(fence: Fence, rowsOf: ReadRows, cause?: unknown): Promise<void> {
    // One at a time, since MySQL may answer a list of names with a scan, and lock other tasks' fences on the way.
    for (const [name, token] of requiredTokens(fence)) {
      const rows = await rowsOf(name);
      if (!rows || (token !== 0 && Number(rows[0]?.token) === token)) continue;
      throw refuseFence(fence, cause);
    }
  }
}

export type ReadRows = (sql: string) => Promise<SqlRow[] | undefined>;
