// `run.fenced` has the store look from its own connection whether the fence has taken its lock. Behind a pooler whose
// server connections are all in such transactions, each would wait for that look, and the look for one of them. So
// when the look is late, the transaction is asked to show the lock itself.
import { randomInt } from 'node:crypto';
import type { Fence } from '../../../core/task-store.js';
import type { PooledFence } from '../dialects/dialect.js';
import type { SqlRow } from '../script.js';
import { settlesWithin } from './settles-within.js';

/** To take a slow answer for a full pooler costs only one more statement. */
const LATE_AFTER_MS = 100;
/** The answer is a number of rows, since that is all that some libraries tell. No other statement gives it by habit. */
const ROWS = { from: 17, below: 64 };

/** What the store may fall back on during one `run.fenced`. */
export interface StandIn {
  /** Gives what `look` finds, unless that is late and the transaction confirms that it holds the mark's lock. */
  lookOrConfirm(look: () => Promise<boolean>, mark: string, send: Send): Promise<boolean>;
  /** If the check is late, the transaction may roll back first, and `run.fenced` then waits for the rest. */
  waitBriefly(check: Promise<void>): Promise<void>;
}

type Send = (sql: string) => Promise<unknown>;

export class StandIns {
  /** Read anew for each run, since it changes when the server restarts. */
  private readonly places = new WeakMap<Fence, Promise<string | undefined>>();
  private lateLooks = 0;

  constructor(
    private readonly sql: PooledFence,
    private readonly read: (sql: string) => Promise<SqlRow[]>,
  ) {}

  async around<T>(fence: Fence, work: (standIn: StandIn) => Promise<T>): Promise<T> {
    // Before the work, which may take the pooler's last connection.
    const place = await this.placeFor(fence);
    const lateChecks: Promise<void>[] = [];
    try {
      return await work({
        lookOrConfirm: (look, mark, send) => this.lookOrConfirm(look, () => this.confirm(mark, place, send)),
        async waitBriefly(check) {
          if (await settlesWithin(check, LATE_AFTER_MS)) await check;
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
    // Another look would only queue up behind those.
    if (this.lateLooks > 0) return (await confirm()) || look();
    const looking = look();
    if (await settlesWithin(looking, LATE_AFTER_MS)) return looking;
    this.lateLooks++;
    void looking.catch(() => {}).finally(() => this.lateLooks--);
    return (await confirm()) || looking;
  }

  /** The lock ends with its transaction, and a statement that fails keeps none. So the fence has passed in this one. */
  private async confirm(mark: string, place: string | undefined, send: Send): Promise<boolean> {
    if (place === undefined) return false;
    const rows = randomInt(ROWS.from, ROWS.below);
    return countRows(await send(this.sql.confirm({ mark, place, rows }))) === rows;
  }

  private placeFor(fence: Fence): Promise<string | undefined> {
    if (!this.places.has(fence)) {
      const reading = this.read(this.sql.place).then(
        ([row]) => String(row!.place),
        () => void this.places.delete(fence),
      );
      this.places.set(fence, reading);
    }
    return this.places.get(fence)!;
  }
}

/** Prisma gives a count, TypeORM and postgres.js a list, and pg, Kysely and Drizzle an object with `rows`. */
function countRows(result: unknown): unknown {
  const rows = (result as { rows?: unknown } | undefined)?.rows ?? result;
  return Array.isArray(rows) ? rows.length : rows;
}
