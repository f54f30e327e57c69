// `run.transaction` and `run.fenced` with no SQL store. The test says how a transaction is opened, if at all, and the kit
// checks the run where the SQL store would pass its fence.
import type { EntityManager } from 'typeorm';
import { TaskLockError } from '../core/task-lock.error.js';
import { invalidOption } from '../core/options/values.js';
import type { TaskRun } from '../engine/run/task-run.js';

export type OpenTransaction = TaskRun['transaction'];

/** The names of the methods of TypeORM's `EntityManager` start with these. */
const MANAGER_METHOD =
  /^(query|sql|transaction|create|merge|preload|save|remove|soft|recover|restore|insert|upsert|update|delete|exists|count|sum|average|minimum|maximum|find|clear|increment|decrement|get|with)/;

/** Work that only hands its manager on, to a service that is mocked, needs no real one. */
const NO_MANAGER = new Proxy({} as EntityManager, {
  get(target, name): unknown {
    if (typeof name !== 'string' || !MANAGER_METHOD.test(name)) return Reflect.get(target, name);
    return (): never => {
      throw new TaskLockError(
        'UNSUPPORTED',
        `manager.${name}() was called in run.transaction, and this test has no database. Give MemoryTaskStore, ` +
          'withoutLock or withRun the option transaction: (work) => dataSource.transaction(work), or one that ' +
          'hands work a mock.',
      );
    };
  },
});

export function readTransaction(transaction: unknown): OpenTransaction {
  if (transaction === undefined) return async (work) => work(NO_MANAGER);
  if (typeof transaction === 'function') return transaction as OpenTransaction;
  throw invalidOption(
    'transaction',
    transaction,
    'a function, such as (work) => dataSource.transaction(work)',
  );
}

/** `passFence` is the last step inside the transaction, so that its error rolls a real one back. */
export function transact<T>(
  open: OpenTransaction,
  work: (manager: EntityManager) => Promise<T>,
  passFence: () => void,
): Promise<T> {
  return open(async (manager) => {
    const result = await work(manager);
    passFence();
    return result;
  });
}
