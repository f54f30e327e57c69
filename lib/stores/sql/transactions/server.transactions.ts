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
  passFence,
  selectFence,
  type Work,
} from './fenced-transactions.js';

/** A transaction may be silent for this many deadlines, which is about a lease. */
const IDLE_DEADLINES = 6;
const PINGS_PER_IDLE_LIMIT = 6;

/**
 * A frozen holder's transaction would keep its locks, on the fence and on the app's rows, for ever. So the server is
 * told to end it after a silence, and pings break that silence for as long as the process runs and holds the key.
 */
export class ServerTransactions implements FencedTransactions {
  constructor(
    private readonly app: DataSource,
    private readonly own: { layout: Layout; database: Database; wire: Wire; deadlineMs: number },
  ) {}

  async run<T>(fence: Fence, work: Work<T>): Promise<T> {
    const idleMs = this.own.deadlineMs * IDLE_DEADLINES;
    const limit = this.own.layout.dialect.limitIdleTime!(idleMs);
    const runner = this.app.createQueryRunner('master');
    const raw: unknown = await runner.connect();
    const stopPinging = this.keepAlive(raw, fence, idleMs / PINGS_PER_IDLE_LIMIT);
    let restore: string | undefined;
    try {
      await runner.startTransaction();
      await runner.query(limit.set);
      restore = limit.restore;
      const result = await work(runner.manager);
      await this.passFence(runner, fence);
      fence.assertHeld();
      await runner.commitTransaction();
      if (runner.isTransactionActive)
        throw new Error('The work of run.transaction left a nested transaction open.');
      return result;
    } catch (error) {
      if (runner.isTransactionActive) await this.attempt(runner.rollbackTransaction());
      throw error;
    } finally {
      stopPinging();
      const isClean =
        !runner.isTransactionActive && (!restore || (await this.attempt(runner.query(restore))));
      // The app's pool must never get back an open transaction or our settings.
      if (!isClean && !runner.isReleased) this.own.wire.destroy(raw);
      await runner.release();
    }
  }

  private async passFence(runner: QueryRunner, fence: Fence): Promise<void> {
    const { layout, database } = this.own;
    try {
      await passFence(layout, runner, fence);
    } catch (error) {
      if (isTaskLockError(error)) throw error;
      // A takeover also shows as a connection that the server has ended, or above READ COMMITTED as a conflict.
      const current = await database.run(() => ask(selectFence(layout, fence))).catch(() => undefined);
      if (current) assertToken(fence, current.rows);
      throw error;
    }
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

  private attempt(step: Promise<unknown>): Promise<boolean> {
    return withDeadline(step, this.own.deadlineMs).then(
      () => true,
      () => false,
    );
  }
}
