// A takeover must move the fence, and so waits for each transaction that has passed it. The holder of such a
// transaction may be frozen or cut off, or may never end it. Once its lease is over, the store ends its session.
import { damageOf } from '../../../core/row/damage.js';
import { type StaleFence, staleFences } from '../../../core/row/fences.js';
import type { LockedFence } from '../../../core/store/task-store.js';
import { quote, toRunError } from '../../../core/text.js';
import type { Database } from '../database/database.js';
import type { FenceSessions } from '../dialects/dialect.js';
import type { Layout } from '../rows/layout.js';
import { lockRows } from '../rows/lock-rows.js';
import { lockFences } from '../rows/move-fences.js';
import { readRow } from '../rows/read-row.js';
import { BEGIN, ROLLBACK, type Script } from '../script.js';
import type { FenceTable } from './fence-table.js';

/** A change that finds a fence locked is sent again every few milliseconds. */
const TRY_EVERY_MS = 500;
/** For how long the outcome of a try explains a busy row. */
const REMEMBER_MS = 5000;

interface Try {
  at: number;
  found?: LockedFence;
}

export class StaleSessions {
  /** The last for each key, oldest first. */
  private readonly tries = new Map<string, Try>();
  private readonly keysUnderWay = new Set<string>();

  constructor(
    private readonly sessions: FenceSessions,
    private readonly own: {
      layout: Layout;
      database: Database;
      findTable(): Promise<FenceTable>;
      warn(message: string): void;
    },
  ) {}

  /** `free` in the background, so that the other keys of a change do not wait for it. */
  freeSoon(keys: string[]): void {
    const due = keys.filter((key) => !this.keysUnderWay.has(key) && !this.lastTry(key, TRY_EVERY_MS));
    if (due.length === 0) return;
    for (const key of due) this.keysUnderWay.add(key);
    // The change is sent again, and brings on another try.
    void this.free(due)
      .catch(() => {})
      .finally(() => due.forEach((key) => this.keysUnderWay.delete(key)));
  }

  async free(keys: string[]): Promise<Map<string, LockedFence>> {
    const locked = await this.own.database.run(() => findLocked(this.own.layout, keys));
    const found = new Map<string, LockedFence>();
    for (const [key, fences] of locked) found.set(key, await this.endSessions(key, fences));
    for (const key of keys) this.remember(key, found.get(key));
    return found;
  }

  whyLocked(key: string): string | undefined {
    return this.lastTry(key, REMEMBER_MS)?.found?.message;
  }

  private async endSessions(key: string, fences: StaleFence[]): Promise<LockedFence> {
    const { sessions } = this;
    const { database, layout } = this.own;
    const table = layout.tables.fence;
    const fenceTable = await this.own.findTable();
    const ended: number[] = [];
    const refused = new Map<number, unknown>();
    let isSigned = false;
    for (const { name, token } of fences) {
      const signature = fenceTable.signature(name, token);
      for (const id of await database.run(() => sessions.find(table, signature))) {
        isSigned = true;
        await database
          .run(() => sessions.end(table, signature, id))
          .then(
            (hasEnded) => hasEnded && ended.push(id),
            (error: Error) => refused.set(id, error.cause ?? error),
          );
      }
    }
    const stuck = `Task ${quote(key)} cannot go on, because its fence in ${table.name} is locked`;
    const byRun = `${stuck} by a transaction of a run whose lease is over.`;
    if (ended.length > 0 && !this.lastTry(key, REMEMBER_MS)?.found?.isEnding) {
      this.own.warn(
        `A run of task ${quote(key)} lost its lease between its fence and its commit, so the store ended its ` +
          `database ${listSessions(ended)}. Its process is frozen or cut off, or it left the transaction open.`,
      );
    }
    if (refused.size > 0) {
      const ids = [...refused.keys()];
      const reason = toRunError(refused.get(ids[0]!)).message.replace(/\.$/, '');
      const message =
        `${byRun} The store could not end its database ${listSessions(ids)}: ${reason}. As an administrator, run: ` +
        `${ids.map(sessions.command).join('; ')}. To let the store do that, give it the same database user as the ` +
        `transaction, or ${sessions.right}.`;
      return { isEnding: false, message };
    }
    // The transaction may have ended by itself since the fence was found locked.
    if (isSigned || (await database.run(() => findLocked(layout, [key]))).size === 0) {
      const message = `${byRun} Its session has been told to end. Wait until the server has rolled it back.`;
      return { isEnding: true, message };
    }
    const advice = sessions.signedRows
      ? ` It can end a run's transaction only if its user may INSERT into ${table.name}.`
      : '';
    const message =
      `${stuck}, although the lease of its run is over. End the transaction that was left open on that table. The ` +
      `store cannot tell whose it is.${advice}`;
    return { isEnding: false, message };
  }

  private lastTry(key: string, withinMs: number): Try | undefined {
    const last = this.tries.get(key);
    return last && performance.now() - last.at < withinMs ? last : undefined;
  }

  private remember(key: string, found: LockedFence | undefined): void {
    this.tries.delete(key);
    this.tries.set(key, { at: performance.now(), found });
    for (const oldest of this.tries.keys()) {
      if (this.lastTry(oldest, REMEMBER_MS)) break;
      this.tries.delete(oldest);
    }
  }
}

const listSessions = (ids: number[]): string => `session${ids.length > 1 ? 's' : ''} ${ids.join(', ')}`;

/**
 * By key, the stale fences that someone has locked. The tasks' rows are locked for this, because a plain read could miss
 * a renewal that is about to commit. A lease that is over under that lock can never be renewed.
 */
function* findLocked(layout: Layout, keys: string[]): Script<Map<string, StaleFence[]>> {
  const targets = keys.map((key) => ({ key, create: false }));
  // Every instance keeps trying such a row, so we need a renewal's persistence to get it.
  const { now, rows } = yield* lockRows(layout, targets, new Map(), { renewal: true }, [BEGIN]);
  const stale = [...rows.values()]
    .map((stored) => readRow(layout, stored))
    .filter((row) => !damageOf(row))
    .map((row) => [row.key, staleFences(row, now)] as const);
  const names = stale.flatMap(([, fences]) => fences.map(({ name }) => name));
  const busy = names.length > 0 ? (yield* lockFences(layout, names)).busy : new Set<string>();
  yield [ROLLBACK];
  return new Map(
    stale
      .map(([key, fences]) => [key, fences.filter(({ name }) => busy.has(name))] as const)
      .filter(([, fences]) => fences.length > 0),
  );
}
