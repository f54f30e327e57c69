import { refuseFence, requiredTokens } from '../../../core/row/fences.js';
import { TaskLockError } from '../../../core/task-lock.error.js';
import type { Fence } from '../../../core/store/task-store.js';
import { quote } from '../../../core/text.js';
import { LONGEST_TIMER_MS } from '../../../core/options/values.js';
import type { Database } from '../database/database.js';
import type { Signing } from '../dialects/dialect.js';
import type { Layout } from '../rows/layout.js';
import { integer, type SqlRow } from '../script.js';
import { findTablePath } from '../table-path.js';
import { randomMark, signatureOf } from './signature.js';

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
    const find = async (): Promise<FenceTable> =>
      new FenceTable(layout, await findTablePath(layout, database, layout.tables.fence));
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
  async pass(fence: Fence, query: Query, readOwn?: ReadRows): Promise<void> {
    if (await this.passWithSignedRow(fence, query)) return;
    const signed = this.layout.dialect.fence.sessions?.signedColumn?.(this.ownSignature(fence));
    return this.compare(fence, async (name) => {
      const rows = (await query(this.lock(name, signed))) as SqlRow[];
      if (rows.length > 0 || !readOwn) return rows;
      await this.assertStillHeld(fence, (sql) => readOwn(sql).catch(() => []));
      throw new TaskLockError(
        'UNSUPPORTED',
        `A run.transaction of task ${quote(fence.key)} cannot see its row in ${this.layout.tables.fence.name}, so ` +
          'it was rolled back. If that table has row-level security, give the role a policy for SELECT and UPDATE.',
      );
    });
  }

  /** Sends `pass` as one statement, which fails where that would reject. Gives what `send` gave. */
  async sendStatement(fence: Fence, mark: string, send: (sql: string) => unknown): Promise<unknown> {
    const sql = this.layout.dialect.fence;
    const check = { ...this.signing(fence, mark), holds: this.holds(fence), idleMs: leaseOf(fence) };
    try {
      return await send(sql.statement(check));
    } catch (error) {
      if (!sql.unsignedStatement || !sql.sessions?.signedRows?.isForbidden(error)) throw error;
      return send(sql.unsignedStatement(check));
    }
  }

  signature(name: string, token: number): string {
    return signatureOf(this.path, name, token);
  }

  /** Rejects if the holder or the store knows that the key is lost. `read` gives nothing if it cannot tell. */
  async assertStillHeld(fence: Fence, read: ReadRows, cause?: unknown): Promise<void> {
    fence.assertHeld();
    await this.compare(fence, (name) => read(this.select(name)), cause);
  }

  /**
   * Where signing takes a row, one INSERT both checks and signs. If it adds no row, or the transaction may not add one,
   * the plain check has to decide.
   */
  private async passWithSignedRow(fence: Fence, query: Query): Promise<boolean> {
    const rows = this.layout.dialect.fence.sessions?.signedRows;
    if (!rows || requiredTokens(fence).some(([, token]) => token === 0)) return false;
    try {
      const result = await query(rows.insert(this.signing(fence, randomMark()), this.holds(fence)));
      return (result as { affectedRows?: number }).affectedRows === 1;
    } catch (error) {
      if (rows.isForbidden(error)) return false;
      throw error;
    }
  }

  /** A condition that locks the fences. It is false or NULL for a stale holder. */
  private holds(fence: Fence): string {
    return requiredTokens(fence)
      .map(([name, token]) => `(${this.lock(name)}) = ${integer(token)}`)
      .join(' AND ');
  }

  /** A shard signs for its own lease, so that the end of one shard's costs its siblings nothing. */
  private ownSignature(fence: Fence): string {
    return this.signature(...requiredTokens(fence).at(-1)!);
  }

  private signing(fence: Fence, mark: string): Signing {
    return { table: this.path, signature: this.ownSignature(fence), mark };
  }

  private select(name: string, otherColumn?: string): string {
    const columns = otherColumn ? `token, ${otherColumn}` : 'token';
    // Without a LIMIT of its own, a session's sql_select_limit would apply.
    return `SELECT ${columns} FROM ${this.path} WHERE name = ${this.layout.dialect.fence.literal(name)} LIMIT 1`;
  }

  private lock(name: string, otherColumn?: string): string {
    return `${this.select(name, otherColumn)} ${this.layout.dialect.shareLock}`;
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

type Query = (sql: string) => Promise<unknown>;

export type ReadRows = (sql: string) => Promise<SqlRow[] | undefined>;
