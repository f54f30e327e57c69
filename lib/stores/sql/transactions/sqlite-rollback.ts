// SQLite can roll a transaction back by itself, as for INSERT OR ROLLBACK or a full disk. TypeORM does not notice, and
// the app has no other connection to go on with.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { DataSource, QueryRunner } from 'typeorm';
import { SerialQueue } from '../serial-queue.js';
import { privateView } from './private-view.js';

type Query = (sql: string, ...rest: unknown[]) => Promise<never>;

const sending = new AsyncLocalStorage<QueryRunner>();

/**
 * Sends a statement only once the one before it has been answered and `check` has passed. One that was already on its
 * way when SQLite rolled back would commit by itself.
 */
export function checkBetweenStatements(view: QueryRunner, check: () => void): void {
  const query = view.query.bind(view) as Query;
  const queue = new SerialQueue();
  view.query = async (sql: string, ...rest: unknown[]): Promise<never> => {
    const send = (): Promise<never> => {
      check();
      return sending.run(view, () => query(sql, ...rest));
    };
    // A statement waits for the app's TypeORM subscribers. If one of those sends a statement of its own, that must skip
    // the queue, or each would wait for the other.
    return sending.getStore() === view ? send() : queue.add(send);
  };
}

/**
 * Rolls back this many levels of nesting. TypeORM counts a level as ended only if its ROLLBACK succeeds, and that fails
 * where the transaction or the savepoint is gone. The app's next transaction would then be taken for a nested one, and
 * never be committed.
 */
export async function rollBack(app: DataSource, levels: number): Promise<void> {
  const view = privateView(app, app.createQueryRunner());
  const query = view.query.bind(view) as Query;
  view.query = (sql: string, ...rest: unknown[]): Promise<never> => {
    const answer = query(sql, ...rest);
    return /^ROLLBACK\b/i.test(sql) ? answer.catch(() => [] as never) : answer;
  };
  for (let left = levels; left > 0 && view.isTransactionActive; left--) await view.rollbackTransaction();
}
