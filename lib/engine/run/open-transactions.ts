import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';

/** A `run.transaction` or `run.fenced` whose work is under way. */
export interface OpenTransaction {
  /** Absent for `run.fenced`, whose transaction is the caller's own. `null` until the work starts. */
  manager?: unknown;
  hasCheckpoint?: boolean;
}

/**
 * Finds the fenced transaction that `given` can be part of. With any other, a stale holder's writes would commit although
 * its checkpoint does not count, and the next attempt would repeat them.
 */
export function findTransaction(
  key: string,
  open: Iterable<OpenTransaction>,
  given: unknown,
): OpenTransaction {
  const all = [...open];
  const found =
    all.find(({ manager }) => manager !== null && manager === given) ??
    all.findLast(({ manager }) => manager === undefined || typeof given === 'function');
  if (found) return found;
  throw new TaskLockError(
    'INVALID_OPTION',
    `The second argument of run.checkpoint is not a fenced transaction of this run of task ${quote(key)}. Pass the ` +
      'manager that run.transaction gives to its work or, inside run.fenced, a function that sends SQL through your ' +
      'transaction, and await the call there. With no second argument, the checkpoint is stored by itself.',
  );
}
