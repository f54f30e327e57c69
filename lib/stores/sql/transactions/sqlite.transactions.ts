import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { DataSource } from 'typeorm';
import type { Fence, PassFence } from '../../../core/task-store.js';
import type { SqliteDatabase, SqliteHandle } from '../database/sqlite.database.js';
import type { Layout } from '../rows/layout.js';
import { ask, BEGIN, COMMIT, type Script } from '../script.js';
import { SerialQueue } from '../serial-queue.js';
import { FenceTable, leaseOf } from './fence-table.js';
import type { FencedTransactions, Work } from './fenced-transactions.js';
import { pinRepositories } from './pin-repositories.js';
import { privateView } from './private-view.js';
import { type Onlooker, sendFence } from './send-fence.js';
import { checkBetweenStatements, rollBack } from './sqlite-rollback.js';
import { endedEarly, nestedLeftOpen, WorkGate } from './work-gate.js';

/** The app has one connection and the file has one write lock, so these transactions take turns. */
export class SqliteTransactions implements FencedTransactions {
  private readonly turns = new SerialQueue();
  private readonly enclosing = new AsyncLocalStorage<{ isOpen: boolean }>();
  private readonly findTable: () => Promise<FenceTable>;

  constructor(
    private readonly app: DataSource,
    private readonly own: { layout: Layout; database: SqliteDatabase },
  ) {
    this.findTable = FenceTable.finder(own.layout, own.database);
  }

  run<T>(fence: Fence, work: Work<T>): Promise<T> {
    return this.inTurn(fence, this.app, () => this.transact(fence, work));
  }

  guard<T>(fence: Fence, work: (pass: PassFence) => Promise<T>): Promise<T> {
    const { database } = this.own;
    return this.inTurn(fence, database.dataSource, async () => {
      const table = await this.findTable();
      const own = onlooker(database, await handleOf(database.dataSource));
      return work((send) => sendFence(table, fence, send, own));
    });
  }

  /** Starts once the file is free, and the connection of `source` is in no transaction. */
  private inTurn<T>(fence: Fence, source: DataSource, transact: () => Promise<T>): Promise<T> {
    // One inside another would wait for itself. It becomes a savepoint instead.
    if (this.enclosing.getStore()?.isOpen) return transact();
    return this.turns.add(() => this.takeTurn(fence, source, transact));
  }

  private async takeTurn<T>(fence: Fence, source: DataSource, transact: () => Promise<T>): Promise<T> {
    const { database } = this.own;
    // Renewals go first, or transactions that follow each other without a pause would starve them.
    database.wakePaused();
    await nextTurn();
    await database.runOn(await handleOf(source), touchWriteLock, leaseOf(fence));
    const scope = { isOpen: true };
    try {
      return await this.enclosing.run(scope, transact);
    } finally {
      scope.isOpen = false;
    }
  }

  private async transact<T>(fence: Fence, work: Work<T>): Promise<T> {
    const runner = this.app.createQueryRunner();
    let gate: WorkGate | undefined;
    try {
      await runner.startTransaction();
      // Takes the write lock now. A transaction that reads first fails if anyone writes before it does.
      await runner.query(`UPDATE ${this.own.layout.tables.fence.sql} SET token = token WHERE 1 = 0`);
      // First, as nobody can move the fence from now on. A transaction that the app opens meanwhile nests in this
      // one, and would commit what a stale holder had written.
      await (await this.findTable()).pass(fence, (sql) => runner.query(sql));
      fence.assertHeld();
      const view = privateView(this.app, runner);
      const handle = await handleOf(this.app);
      const assertOpen = (): void => {
        // SQLite has given up the write lock, and would commit each further statement by itself.
        if (!handle.inTransaction) throw endedEarly(fence.key, 'INSERT OR ROLLBACK');
      };
      checkBetweenStatements(view, assertOpen);
      gate = new WorkGate(view, fence);
      let result: T;
      try {
        result = await work(pinRepositories(view.manager));
      } finally {
        gate.close();
        await gate.settled();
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
      await rollBack(this.app, 1 + (gate?.depth ?? 0)).catch(() => {});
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
