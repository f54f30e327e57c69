import type { DataSource, QueryRunner } from 'typeorm';
import { isTaskLockError } from '../../../core/task-lock.error.js';
import type { Fence } from '../../../core/task-store.js';
import type { Database } from '../database/database.js';
import { withDeadline } from '../database/deadline.js';
import type { Wire } from '../database/wire.js';
import type { Layout } from '../rows/layout.js';
import { ask } from '../script.js';
import {
  assertToken,
  type FencedTransactions,
  leaseOf,
  passFence,
  selectFence,
  type Work,
} from './fenced-transactions.js';

const PINGS_PER_LEASE = 6;

/**
 * A frozen holder's transaction would keep its locks, on the fence and on the app's rows, for ever. So the server is
 * told to end it after a lease of silence, and pings break that silence for as long as the process runs and holds the key.
 */
export class ServerTransactions implements FencedTransactions {
  constructor(
    private readonly app: DataSource,
    private readonly own: { layout: Layout; database: Database; wire: Wire; deadlineMs: number },
  ) {}

  async run<T>(fence: Fence, work: Work<T>): Promise<T> {
    const leaseMs = leaseOf(fence);
    const limit = this.own.layout.dialect.limitIdleTime!(leaseMs);
    const runner = this.app.createQueryRunner('master');
    const raw: unknown = await runner.connect();
    const stopPinging = this.keepAlive(raw, fence, leaseMs / PINGS_PER_LEASE);
    let restore: string | undefined;
    try {
      await runner.startTransaction();
      await runner.query(limit.set);
      restore = limit.restore;
      const result = await this.workUpToCommit(runner, fence, work);
      await this.commit(runner);
      return result;
    } finally {
      stopPinging();
      // The app's pool must never get back an open transaction or our settings.
      const isClean =
        !runner.isTransactionActive && (!restore || (await this.succeeds(runner.query(restore))));
      if (!isClean && !runner.isReleased) this.own.wire.destroy(raw);
      await runner.release();
    }
  }

  private async workUpToCommit<T>(runner: QueryRunner, fence: Fence, work: Work<T>): Promise<T> {
    let hasWorked = false;
    try {
      const result = await work(runner.manager);
      hasWorked = true;
      await passFence(this.own.layout, runner, fence);
      fence.assertHeld();
      return result;
    } catch (error) {
      const isConnected = !runner.isTransactionActive || (await this.succeeds(runner.rollbackTransaction()));
      // A lost key can also show as a connection that the server has ended or, above READ COMMITTED, as a conflict
      // on the fence.
      if (!isTaskLockError(error) && (hasWorked || !isConnected)) await this.assertStillHeld(fence);
      throw error;
    }
  }

  private async commit(runner: QueryRunner): Promise<void> {
    await runner.commitTransaction();
    // TypeORM has then only released a savepoint.
    if (runner.isTransactionActive) {
      throw new Error(
        'The work of run.transaction left a nested transaction open, so nothing was committed.',
      );
    }
  }

  private async assertStillHeld(fence: Fence): Promise<void> {
    const { layout, database } = this.own;
    fence.assertHeld();
    const current = await database.run(() => ask(selectFence(layout, fence))).catch(() => undefined);
    if (current) assertToken(fence, current.rows);
  }

  private keepAlive(raw: unknown, fence: Fence, everyMs: number): () => void {
    let isPinging = false;
    const ping = async (): Promise<void> => {
      if (isPinging) return;
      isPinging = true;
      fence.assertHeld();
      await this.own.wire.ping(raw);
      isPinging = false;
    };
    const timer = setInterval(() => void ping().catch(() => clearInterval(timer)), everyMs).unref();
    return () => clearInterval(timer);
  }

  private succeeds(step: Promise<unknown>): Promise<boolean> {
    return withDeadline(step, this.own.deadlineMs).then(
      () => true,
      () => false,
    );
  }
}
