import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { DataSource, QueryRunner } from 'typeorm';
import type { Fence } from '../../../core/task-store.js';
import type { SqliteDatabase, SqliteHandle } from '../database/sqlite.database.js';
import type { Layout } from '../rows/layout.js';
import { BEGIN, COMMIT, type Script } from '../script.js';
import { type FencedTransactions, leaseOf, passFence, type Work } from './fenced-transactions.js';
import { pinRepositories } from './pin-repositories.js';
import { WorkGate } from './work-gate.js';

const PRIVATE_MEMBERS = new Set<string | symbol>(['manager', 'query', 'startTransaction']);

/** The app has one connection and the file has one write lock, so these transactions take turns. */
export class SqliteTransactions implements FencedTransactions {
  private last: Promise<unknown> = Promise.resolve();
  private readonly enclosing = new AsyncLocalStorage<{ isOpen: boolean }>();

  constructor(
    private readonly app: DataSource,
    private readonly own: { layout: Layout; database: SqliteDatabase },
  ) {}

  run<T>(fence: Fence, work: Work<T>): Promise<T> {
    // One inside another would wait for itself. It becomes a savepoint instead.
    if (this.enclosing.getStore()?.isOpen) return this.transact(fence, work);
    const turn = this.last.then(() => this.takeTurn(fence, work));
    this.last = turn.catch(() => {});
    return turn;
  }

  private async takeTurn<T>(fence: Fence, work: Work<T>): Promise<T> {
    const { database } = this.own;
    // Renewals go first, or transactions that follow each other without a pause would starve them.
    database.wakePaused();
    await nextTurn();
    const handle = (await this.app.createQueryRunner().connect()) as SqliteHandle;
    await database.runOn(handle, touchWriteLock, leaseOf(fence));
    const scope = { isOpen: true };
    try {
      return await this.enclosing.run(scope, () => this.transact(fence, work));
    } finally {
      scope.isOpen = false;
    }
  }

  private transact<T>(fence: Fence, work: Work<T>): Promise<T> {
    const { layout } = this.own;
    const runner = this.app.createQueryRunner();
    return runner.manager.transaction(async () => {
      // Takes the write lock now. A transaction that reads first fails if anyone writes before it does.
      await runner.query(`UPDATE ${layout.tables.fence.sql} SET token = token WHERE 1 = 0`);
      // First, as nobody can move the fence from now on. A transaction that the app opens meanwhile nests in this
      // one, and would commit what a stale holder had written.
      await passFence(layout, runner, fence);
      fence.assertHeld();
      const view = privateView(this.app, runner);
      const gate = new WorkGate(view, fence);
      let result: T;
      try {
        result = await work(pinRepositories(view.manager));
      } finally {
        gate.close();
      }
      if (gate.misuse) throw gate.misuse;
      fence.assertHeld();
      return result;
    });
  }
}

/** The whole app shares one runner. The view has its state, but a manager of its own and room for a gate. */
function privateView(app: DataSource, shared: QueryRunner): QueryRunner {
  const own = {};
  const view = new Proxy(shared, {
    get: (_, name): unknown => Reflect.get(Object.hasOwn(own, name) ? own : shared, name),
    set: (_, name, value): boolean => Reflect.set(PRIVATE_MEMBERS.has(name) ? own : shared, name, value),
  });
  return Object.assign(view, { manager: app.createEntityManager(view) });
}

function* touchWriteLock(): Script<void> {
  yield [BEGIN, COMMIT];
}
