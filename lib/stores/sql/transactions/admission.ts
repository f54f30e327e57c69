// Behind a pooler the store's renewals need one of the server connections that `run.transaction` keeps for as long as
// its work takes. No client can ask a pooler how many it has. So a transaction begins, and starts its work only if the
// store still gets an answer. The one that has taken the last connection, on whichever instance, gives it back.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { QueryRunner } from 'typeorm';
import type { Fence } from '../../../core/task-store.js';
import type { PooledFence } from '../dialects/dialect.js';
import type { SqlRow } from '../script.js';
import type { FenceTable } from './fence-table.js';
import { settlesWithin } from './settles-within.js';

/** The pooler is full for this long at each try that fails, so it must be short beside a lease. */
const PATIENCE_MS = 250;
/** With no other `run.transaction` to wait for. Several instances may have begun, and given way, together. */
const TRIES_ALONE = 3;
const REMEMBER_MS = 60_000;

const enclosing = new AsyncLocalStorage<{ isOpen: boolean }>();

export class Admission {
  /** Transactions that begin together would fill the pooler again, so until then they take turns at it. */
  private takeTurnsUntil = 0;
  /** Until then the pooler has shown that it cannot spare a connection, as with a pool of one. */
  private waveThroughUntil = 0;
  private lastTurn: Promise<unknown> = Promise.resolve();
  private probing?: Promise<boolean>;
  private quickestReadMs?: number;
  private onEnd?: () => void;

  constructor(
    private readonly sql: PooledFence,
    private readonly readOwn: (sql: string) => Promise<SqlRow[]>,
    private readonly deadlineMs: number,
  ) {}

  /** Resolves with the runner in a transaction. `begin` is called again after each one that had to be rolled back. */
  async enter(
    runner: QueryRunner,
    table: FenceTable,
    fence: Fence,
    begin: () => Promise<void>,
  ): Promise<void> {
    const attempt = async (): Promise<boolean> => {
      fence.assertHeld();
      await begin();
      const [hasRoom] = await Promise.all([this.leavesRoom(), runner.query(this.sql.admit(table.path))]);
      if (hasRoom) return true;
      this.takeTurnsUntil = performance.now() + REMEMBER_MS;
      await runner.rollbackTransaction();
      return false;
    };
    // One inside another would wait for a connection that only its own end sets free.
    if (enclosing.getStore()?.isOpen) return begin();
    if (performance.now() >= this.takeTurnsUntil && (await attempt())) return;
    const turn = this.lastTurn.then(() => this.keepTrying(table, attempt));
    this.lastTurn = turn.catch(() => {});
    return turn;
  }

  /** Runs the work of a transaction that has entered. */
  async inside<T>(work: () => Promise<T>): Promise<T> {
    const scope = { isOpen: true };
    try {
      return await enclosing.run(scope, work);
    } finally {
      scope.isOpen = false;
      this.onEnd?.();
    }
  }

  private async keepTrying(table: FenceTable, attempt: () => Promise<boolean>): Promise<void> {
    for (let triesAlone = 0; !(await attempt());) {
      const ended = new Promise<void>((resolve) => (this.onEnd = resolve));
      const [others] = await this.read(this.sql.countAdmitted(table.path));
      const isAlone = !Number(others?.count);
      triesAlone = isAlone ? triesAlone + 1 : 0;
      if (triesAlone === TRIES_ALONE) this.waveThroughUntil = performance.now() + REMEMBER_MS;
      // Random, so that instances do not keep meeting. The end of another instance's transaction wakes nobody.
      else
        await settlesWithin(ended, this.patienceMs * (isAlone ? 2 * Math.random() : 3 + 2 * Math.random()));
    }
  }

  /** A distant server is not a full pooler. */
  private get patienceMs(): number {
    const wantedMs = Math.max(Math.min(PATIENCE_MS, this.deadlineMs / 4), 3 * (this.quickestReadMs ?? 0));
    return Math.min(wantedMs, this.deadlineMs / 2);
  }

  /** Gives no rows if it fails. A store that fails for a reason of its own is no reason to hold the work up. */
  private async read(sql: string): Promise<SqlRow[]> {
    const sentAt = performance.now();
    try {
      const rows = await this.readOwn(sql);
      this.quickestReadMs = Math.min(this.quickestReadMs ?? Infinity, performance.now() - sentAt);
      return rows;
    } catch {
      return [];
    }
  }

  /** Whether a call of the store that is sent from now on is answered in time. Those who ask together share one. */
  private async leavesRoom(): Promise<boolean> {
    if (performance.now() < this.waveThroughUntil) return true;
    if (this.probing && !(await this.probing)) return false;
    return (this.probing ??= this.probe());
  }

  private async probe(): Promise<boolean> {
    const answered = this.read('SELECT 1');
    const isInTime = await settlesWithin(answered, this.patienceMs);
    // A late one goes on refusing until it is answered, since the pooler is full for that long.
    if (isInTime) this.probing = undefined;
    else void answered.then(() => (this.probing = undefined));
    return isInTime;
  }
}
