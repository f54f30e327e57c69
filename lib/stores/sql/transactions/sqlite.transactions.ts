import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { DataSource } from 'typeorm';
import type { Fence, PassFence } from '../../../core/store/task-store.js';
import { busy, type SqliteDatabase, type SqliteHandle } from '../database/sqlite.database.js';
import type { Layout } from '../rows/layout.js';
import { ask, BEGIN, COMMIT, type Script } from '../script.js';
import { SerialQueue } from '../serial-queue.js';
import { FenceTable, leaseOf } from './fence-table.js';
import type { FencedTransactions, Work } from './fenced-transactions.js';
import { pinRepositories } from './pin-repositories.js';
import { privateView } from './private-view.js';
import { type Onlooker, sendFence } from './send-fence.js';
import { type Reservation, SharedRunner } from './shared-runner.js';
import { checkBetweenStatements, rollBack } from './sqlite-rollback.js';
import { endedEarly, nestedLeftOpen, WorkGate } from './work-gate.js';

/** The app has one connection and the file has one write lock, so these transactions take turns. */
export class SqliteTransactions implements FencedTransactions {
  private readonly turns = new SerialQueue();
  private readonly enclosing = new AsyncLocalStorage<{ isOpen: boolean; turns: SerialQueue }>();
  private readonly findTable: () => Promise<FenceTable>;

  constructor(
    private readonly app: DataSource,
    private readonly own: { layout: Layout; database: SqliteDatabase },
  ) {
    this.findTable = FenceTable.finder(own.layout, own.database);
    // From now on it counts the app's queries, so that the first transaction knows of those under way.
    SharedRunner.of(app);
  }

  run<T>(fence: Fence, work: Work<T>): Promise<T> {
    return this.inTurn(async (isNested) => {
      // Inside another transaction, this one becomes a savepoint.
      if (isNested && this.app.createQueryRunner().isTransactionActive) return this.transact(fence, work);
      const handle = await handleOf(this.app);
      const letStoreIn = (): void => this.own.database.wakePaused();
      const terms = { key: fence.key, leaseMs: leaseOf(fence), handle, letStoreIn };
      const reservation = await this.onceFree(fence, handle, () => SharedRunner.of(this.app).reserve(terms));
      return reservation.use(() => this.transact(fence, work, reservation));
    });
  }

  guard<T>(fence: Fence, work: (pass: PassFence) => Promise<T>): Promise<T> {
    const { database } = this.own;
    return this.inTurn(async (isNested) => {
      const handle = await handleOf(database.dataSource);
      if (!isNested) await this.onceFree(fence, handle, () => {});
      const table = await this.findTable();
      return work((send) => sendFence(table, fence, send, onlooker(database, handle)));
    });
  }

  /** One inside another would wait for itself, so it takes turns only with its siblings. */
  private inTurn<T>(transact: (isNested: boolean) => Promise<T>): Promise<T> {
    const outer = this.enclosing.getStore();
    return (outer?.isOpen ? outer.turns : this.turns).add(async () => {
      const scope = { isOpen: true, turns: new SerialQueue() };
      try {
        return await this.enclosing.run(scope, transact, outer?.isOpen ?? false);
      } finally {
        scope.isOpen = false;
      }
    });
  }

  /** Calls `take` at a moment when the file is free, `handle` is in no transaction, and the app has no query under way. */
  private async onceFree<T>(fence: Fence, handle: SqliteHandle, take: () => T): Promise<T> {
    const { database } = this.own;
    const shared = SharedRunner.of(this.app);
    // Renewals go first, or transactions that follow each other without a pause would starve them.
    database.wakePaused();
    await nextTurn();
    function* attempt(): Script<T> {
      if (!shared.isIdle) throw busy("the app's queries keep SQLite's one connection busy");
      yield* touchWriteLock();
      return take();
    }
    return database.runOn(handle, attempt, leaseOf(fence));
  }

  private async transact<T>(fence: Fence, work: Work<T>, reservation?: Reservation): Promise<T> {
    const shared = SharedRunner.of(this.app);
    const { runner, depth: outerDepth } = shared;
    try {
      await runner.startTransaction();
      // Takes the write lock now. A transaction that reads first fails if anyone writes before it does.
      await runner.query(`UPDATE ${this.own.layout.tables.fence.sql} SET token = token WHERE 1 = 0`);
      // The fence can be checked before the work, as nobody can move it from now on.
      await (await this.findTable()).pass(fence, (sql) => runner.query(sql));
      fence.assertHeld();
      const view = privateView(this.app, runner);
      const handle = await handleOf(this.app);
      const assertOpen = (): void => {
        // SQLite has given up the write lock, and would commit each further statement by itself.
        if (!handle.inTransaction || reservation?.hasEnded) throw endedEarly(fence.key, 'INSERT OR ROLLBACK');
      };
      checkBetweenStatements(view, assertOpen);
      const gate = new WorkGate(view, fence);
      let result: T;
      try {
        result = await work(pinRepositories(view.manager));
      } finally {
        gate.close();
        await gate.settled();
        // The work may have begun a transaction through the app, as by an event's listener, and not awaited it. Our
        // COMMIT or ROLLBACK would end that one in place of ours.
        while (handle.inTransaction && shared.isBusyBeyond(outerDepth + 1 + gate.depth)) {
          fence.assertHeld();
          await sleep(1);
        }
      }
      if (gate.misuse) throw gate.misuse;
      if (gate.depth > 0) throw nestedLeftOpen();
      fence.assertHeld();
      assertOpen();
      await runner.commitTransaction();
      return result;
    } catch (error) {
      // Besides our own transaction, roll back each nested one that the work left open. Otherwise the file would stay
      // locked, and the app's later writes would never be committed. An error of the rollback would hide the real one.
      const levels = Math.max(1, shared.depth - outerDepth);
      if (!reservation?.hasEnded) await rollBack(this.app, levels).catch(() => {});
      throw error;
    }
  }
}

function handleOf(source: DataSource): Promise<SqliteHandle> {
  return source.createQueryRunner().connect() as Promise<SqliteHandle>;
}

/** It never waits, because the lock that it would wait for is the caller's. */
function onlooker(database: SqliteDatabase, handle: SqliteHandle): Onlooker {
  const unlessLocked = <T>(start: () => Script<T>): Promise<{ value: T } | undefined> =>
    database.runOn(handle, start, 0).then(
      (value) => ({ value }),
      (error: unknown) => (database.refusal(error) ? undefined : Promise.reject(error as Error)),
    );
  return {
    seesLock: async () => !(await unlessLocked(touchWriteLock)),
    // In memory, the caller's connection is ours too.
    read: async (sql) =>
      handle.inTransaction ? handle.prepare(sql).all() : (await unlessLocked(() => ask(sql)))?.value.rows,
  };
}

function* touchWriteLock(): Script<void> {
  yield [BEGIN, COMMIT];
}
