// Checks the transaction that users pass to `inTransaction` or `run.checkpoint`. It may hold a connection's password, so
// no message shows it.
import type { EntityManager } from 'typeorm';
import { TaskLockError } from '../core/task-lock.error.js';

const WITHOUT_TRANSACTION = {
  inTransaction: 'make the call on TaskManager itself',
  'run.checkpoint': 'leave the second argument out',
};

export type Caller = keyof typeof WITHOUT_TRANSACTION;

export function notATransaction(caller: Caller): TaskLockError {
  return new TaskLockError(
    'INVALID_OPTION',
    `${caller} takes the manager of a TypeORM transaction, or a function that sends SQL through another library's ` +
      'transaction, such as (sql) => tx.$executeRawUnsafe(sql).',
  );
}

/** Whether it is one of TypeORM's managers. Throws for one that has no open transaction. */
export function isManagerInTransaction(caller: Caller, value: unknown): value is EntityManager {
  // TypeORM tells its classes by this field itself, since an app can load two copies of it.
  if ((value as Partial<EntityManager> | undefined)?.['@instanceof'] !== Symbol.for('EntityManager'))
    return false;
  if ((value as EntityManager).queryRunner?.isTransactionActive) return true;
  throw new TaskLockError(
    'INVALID_OPTION',
    `The manager given to ${caller} has no open transaction, so no rollback could undo the call. Pass the one ` +
      'that dataSource.transaction gives to its work, and await the call there. Without a transaction, ' +
      `${WITHOUT_TRANSACTION[caller]}.`,
  );
}
