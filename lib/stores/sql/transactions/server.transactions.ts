import type { DataSource, QueryRunner } from 'typeorm';
import { withDeadline } from '../../../core/store/deadline.js';
import { requiredTokens } from '../../../core/row/fences.js';
import { isTaskLockError } from '../../../core/task-lock.error.js';
import type { Fence, PassFence } from '../../../core/store/task-store.js';
import type { Database } from '../database/database.js';
import type { Driver } from '../database/driver.js';
import type { PoolerSigns } from '../database/pooler.js';
import type { Layout } from '../rows/layout.js';
import { ask, type SqlRow } from '../script.js';
import { FenceTable, leaseOf } from './fence-table.js';
import type { FencedTransactions, Work } from './fenced-transactions.js';
import { FirstFence } from './first-fence.js';
import { pinRepositories } from './pin-repositories.js';
import { PooledFences, type PoolerFallback } from './pooled-fence.js';
import { sendFence } from './send-fence.js';
import { SignedRowSweeper } from './signed-row-sweeper.js';
import { StaleSessions } from './stale-sessions.js';
import { endedEarly, WorkGate } from './work-gate.js';

const PINGS_PER_LEASE = 6;

/**
 * A frozen holder's transaction would keep its locks, on the fence and on the app's rows, for ever. So the server is
 * told to end it after a lease of silence, and pings break that silence for as long as the process runs and holds the key.
 */
export class ServerTransactions implements FencedTransactions {
  readonly staleSessions?: StaleSessions;
  private readonly sweeper?: SignedRowSweeper;
  private readonly findTable: () => Promise<FenceTable>;
  private readonly firstFences = new WeakMap<Fence, FirstFence>();
  private readonly pooledFences?: PooledFences;

  constructor(
    private readonly app: DataSource,
    private readonly own: {
      layout: Layout;
      database: Database;
      driver: Driver;
      pooler: PoolerSigns;
      deadlineMs: number;
      warn(message: string): void;
    },
  ) {
    this.findTable = FenceTable.finder(own.layout, own.database);
    const { pooled, sessions } = own.layout.dialect.fence;
    this.pooledFences = pooled && new PooledFences(pooled, (sql) => this.read(sql));
    this.staleSessions = sessions && new StaleSessions(sessions, { ...own, findTable: this.findTable });
    this.sweeper =
      sessions?.signedRows &&
      new SignedRowSweeper(own.database, sessions.signedRows, own.layout.tables.fence);
  }

  close(): void {
    this.sweeper?.close();
  }

  async guard<T>(fence: Fence, work: (pass: PassFence) => Promise<T>): Promise<T> {
    const table = await this.findTable();
    const { findMark } = this.own.layout.dialect.fence;
    const read = (sql: string): Promise<SqlRow[]> => this.read(sql);
    if (findMark) {
      const seesLock = async (mark: string): Promise<boolean> =>
        Number((await read(findMark(mark)))[0]!.found) === 1;
      const guarded = (fallback?: PoolerFallback): Promise<T> =>
        work((send) => sendFence(table, fence, send, { seesLock, read, fallback }));
      return this.own.pooler.isPooled && this.pooledFences
        ? this.pooledFences.around(fence, guarded)
        : guarded();
    }
    const seesLock = (): Promise<boolean> => this.isRowLocked(fence);
    const isInUse = async (): Promise<boolean> => {
      if (!(await seesLock())) return false;
      // The next holder's lock, or a row that is gone, is nothing to wait for.
      await table.assertStillHeld(fence, read);
      return true;
    };
    const first = this.firstFenceOf(fence);
    const pass: PassFence = (send) =>
      first.prove(isInUse, () => sendFence(table, fence, send, { seesLock, read }));
    // One call's work may run many transactions, and commits the last one after its last fence.
    const sweepSoon = (): void => this.sweeper?.sweepSoon();
    return work((send) => pass(send).finally(sweepSoon)).finally(sweepSoon);
  }

  async run<T>(fence: Fence, work: Work<T>): Promise<T> {
    const { dialect } = this.own.layout;
    const table = await this.findTable();
    const runner = this.app.createQueryRunner('master');
    const raw: unknown = await runner.connect();
    const endQueue = this.own.driver.queueQueries?.(raw);
    const gate = new WorkGate(runner, fence, this.app.options.type !== 'postgres');
    const stopWatching = this.watch(runner, raw, fence);
    const sendAll = async (statements: string[]): Promise<void> => {
      for (const sql of statements) await runner.query(sql);
    };
    let restore: string[] = [];
    try {
      // The wait for a connection can be long.
      fence.assertHeld();
      await gate.pass(async () => {
        await runner.startTransaction();
        const limit = await dialect.limitIdleTime!(leaseOf(fence), (sql) => runner.query(sql));
        restore = limit.restore;
        await sendAll(limit.set);
        if (dialect.marker) await runner.query(dialect.marker.set);
      });
      const result = await this.workUpToCommit(runner, gate, table, fence, work);
      await gate.commit(() => this.assertWhole(runner, fence));
      return result;
    } finally {
      stopWatching();
      this.sweeper?.sweepSoon();
      // The app's pool must never get back an open transaction, our settings, or a ping that is under way.
      const cleanUp = (): Promise<void> => sendAll(restore).then(endQueue);
      const isClean = !runner.isTransactionActive && (await this.succeeds(gate.pass(cleanUp)));
      if (!isClean && !runner.isReleased) this.own.driver.destroy(raw);
      await runner.release();
    }
  }

  private async workUpToCommit<T>(
    runner: QueryRunner,
    gate: WorkGate,
    table: FenceTable,
    fence: Fence,
    work: Work<T>,
  ): Promise<T> {
    let hasWorked = false;
    try {
      const result = await work(pinRepositories(runner.manager));
      gate.close();
      hasWorked = true;
      await gate.pass(async () => {
        await gate.afterFailure(() => this.assertWhole(runner, fence));
        const query = (sql: string): Promise<unknown> => runner.query(sql);
        await this.firstFenceOf(fence).keepApart(() => table.pass(fence, query, (sql) => this.read(sql)));
      });
      await gate.settled();
      if (gate.misuse) throw gate.misuse;
      fence.assertHeld();
      return result;
    } catch (error) {
      gate.close();
      const rollBack = (): Promise<void> => gate.settled().then(() => runner.rollbackTransaction());
      const isConnected = await this.succeeds(gate.pass(rollBack));
      // A lost key can also show as a connection that the server has ended or, above READ COMMITTED, as a conflict
      // on the fence.
      if (!isTaskLockError(error) && (hasWorked || !isConnected)) {
        await table.assertStillHeld(fence, (sql) => this.read(sql).catch(() => undefined));
      }
      throw error;
    }
  }

  /** Work that caught a deadlock and went on would otherwise commit only what came after it. */
  private async assertWhole(runner: QueryRunner, { key }: Fence): Promise<void> {
    const { marker } = this.own.layout.dialect;
    // MySQL's marker is a savepoint from the start of the transaction, which is gone if the server has rolled back.
    // PostgreSQL needs none, since it refuses every statement in a transaction that has failed.
    await runner.query(marker?.check ?? 'SELECT 1').catch((cause: unknown) => {
      throw endedEarly(key, marker ? 'a deadlock' : 'any failed statement', cause);
    });
    // The check has released that savepoint. Set it anew, since a subscriber's error before the COMMIT repeats the check.
    if (marker) await runner.query(marker.set);
  }

  private async read(sql: string): Promise<SqlRow[]> {
    return (await this.own.database.run(() => ask(sql))).rows;
  }

  /** Whether anyone has locked the run's own fence. A shard shares the key's with its siblings. */
  private async isRowLocked(fence: Fence): Promise<boolean> {
    const [name] = requiredTokens(fence).at(-1)!;
    return (await this.read(this.own.layout.lockFences([name]))).length === 0;
  }

  private firstFenceOf(fence: Fence): FirstFence {
    if (!this.firstFences.has(fence)) this.firstFences.set(fence, new FirstFence(fence));
    return this.firstFences.get(fence)!;
  }

  /** Pings while the key is held. A lease after that it hangs up, since a statement may never get its answer. */
  private watch(runner: QueryRunner, raw: unknown, fence: Fence): () => void {
    let isPinging = false;
    let staleRounds = 0;
    const round = async (): Promise<void> => {
      try {
        fence.assertHeld();
      } catch {
        if (++staleRounds === PINGS_PER_LEASE && !runner.isReleased) this.own.driver.destroy(raw);
        return;
      }
      if (isPinging) return;
      isPinging = true;
      await this.own.driver.ping(raw).finally(() => (isPinging = false));
    };
    const timer = setInterval(() => void round().catch(() => {}), leaseOf(fence) / PINGS_PER_LEASE).unref();
    return () => clearInterval(timer);
  }

  private succeeds(step: Promise<unknown>): Promise<boolean> {
    return withDeadline(step, this.own.deadlineMs).then(
      () => true,
      () => false,
    );
  }
}
