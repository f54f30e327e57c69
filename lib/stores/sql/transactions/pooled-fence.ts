// `run.fenced` has the store look from its own connection whether the fence has taken its lock. Behind a pooler whose
// server connections are all in such transactions, each would wait for that look, and the look for one of them. So
// when the look is late, the transaction is asked to confirm by itself that the fence has passed in it.
import { randomInt } from 'node:crypto';
import { withDeadline } from '../../../core/store/deadline.js';
import type { Fence } from '../../../core/store/task-store.js';
import type { PooledFenceSql } from '../dialects/dialect.js';
import type { SqlRow } from '../script.js';

/** To take a slow answer for a full pooler costs only one more statement. */
const LATE_AFTER_MS = 100;
/** A transaction confirms by giving a number of rows that we choose, since a count is all that some libraries return. */
const ROWS = { from: 17, below: 64 };

/** The fence's statement, once the caller has sent it. */
export interface SentFence {
  /** The random number that the statement keeps in a setting of its transaction. */
  mark: string;
  /** What the caller's function gave for it. */
  result: unknown;
  /** Sends a further statement the same way. */
  send(sql: string): Promise<unknown>;
}

/** What one `run.fenced` does while the store gets no connection. */
export interface PoolerFallback {
  /** Gives what `look` finds, unless that is late and the transaction confirms. */
  lookOrConfirm(look: () => Promise<boolean>, sent: SentFence): Promise<boolean>;
  /**
   * For the store's check of whether a statement failed because the key is lost. If that is late, the transaction may
   * roll back first. `run.fenced` then waits for the check, whose error takes the place of the work's.
   */
  waitBriefly(check: Promise<void>): Promise<void>;
}

export class PooledFences {
  /** Read anew for each run and after a confirmation that failed, since it changes when the server restarts. */
  private readonly databaseIds = new WeakMap<Fence, Promise<string | undefined>>();
  private lateLooks = 0;

  constructor(
    private readonly sql: PooledFenceSql,
    private readonly read: (sql: string) => Promise<SqlRow[]>,
  ) {}

  async around<T>(fence: Fence, work: (fallback: PoolerFallback) => Promise<T>): Promise<T> {
    // Before the work, which may take the pooler's last connection.
    const databaseId = await this.databaseIdFor(fence);
    const lateChecks: Promise<void>[] = [];
    try {
      return await work({
        lookOrConfirm: (look, sent) =>
          this.lookOrConfirm(look, async () => {
            const isConfirmed = await this.confirm(sent, databaseId);
            if (!isConfirmed) this.databaseIds.delete(fence);
            return isConfirmed;
          }),
        async waitBriefly(check) {
          if (await isInTime(check)) await check;
          else lateChecks.push(check);
        },
      });
    } catch (error) {
      await Promise.all(lateChecks);
      throw error;
    }
  }

  private async lookOrConfirm(
    look: () => Promise<boolean>,
    confirm: () => Promise<boolean>,
  ): Promise<boolean> {
    // Another look would only queue up behind those that are late.
    if (this.lateLooks > 0) return (await confirm()) || look();
    const looking = look();
    if (await isInTime(looking)) return looking;
    this.lateLooks++;
    void looking.catch(() => {}).finally(() => this.lateLooks--);
    return (await confirm()) || looking;
  }

  /** The mark ends with its transaction, as the fence's lock does, and a statement that fails leaves neither. */
  private async confirm(sent: SentFence, databaseId: string | undefined): Promise<boolean> {
    // The fence's statement gives one row. A function that ignores our SQL cannot give that count and then ours.
    if (databaseId === undefined || countRows(sent.result) !== 1) return false;
    const rows = randomInt(ROWS.from, ROWS.below);
    return countRows(await sent.send(this.sql.confirm({ mark: sent.mark, databaseId, rows }))) === rows;
  }

  private databaseIdFor(fence: Fence): Promise<string | undefined> {
    if (!this.databaseIds.has(fence)) {
      const reading = this.read(this.sql.databaseId).then(
        ([row]) => String(row!.id),
        () => void this.databaseIds.delete(fence),
      );
      this.databaseIds.set(fence, reading);
    }
    return this.databaseIds.get(fence)!;
  }
}

/** Whether the call resolves or rejects before it counts as late. It goes on either way. */
function isInTime(call: Promise<unknown>): Promise<boolean> {
  return withDeadline(Promise.allSettled([call]), LATE_AFTER_MS).then(
    () => true,
    () => false,
  );
}

/** Prisma gives a count, TypeORM and postgres.js a list, and pg, Kysely and Drizzle an object with `rows`. */
function countRows(result: unknown): unknown {
  const rows = (result as { rows?: unknown } | undefined)?.rows ?? result;
  return Array.isArray(rows) ? rows.length : rows;
}
