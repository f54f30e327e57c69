// Checks what users pass to `enqueue`.
import type { StoredDefinition } from '../row/task-row.js';
import { TaskLockError } from '../task-lock.error.js';
import {
  copyStoredFields,
  readStoredDefinition,
  STORED_FIELDS,
  type StoredFields,
  WHEN_FIELDS,
} from './stored-options.js';
import { readDuration, readFields, readKey } from './values.js';

const NOT_FOR_ENQUEUE: readonly string[] = ['handler', 'input', 'catchUp', ...WHEN_FIELDS];
const ENQUEUE_FIELDS = ['key', 'delayMs', ...STORED_FIELDS.filter((it) => !NOT_FOR_ENQUEUE.includes(it))];

export interface EnqueueCall {
  key?: string;
  delayMs: number;
  fields: StoredFields;
}

/** A copy that no later change to the user's objects can reach. `readEnqueued` checks the rest. */
export function copyEnqueueCall(handler: unknown, input: unknown, options: unknown = {}): EnqueueCall {
  const when = WHEN_FIELDS.find((name) => Object.hasOwn(options ?? {}, name));
  if (when) {
    throw new TaskLockError(
      'INVALID_OPTION',
      `enqueue() takes no ${when}, since its task is due now or after delayMs. Use that, or call schedule().`,
    );
  }
  const { key, delayMs, ...rest } = readFields("enqueue's options", options, ENQUEUE_FIELDS);
  return {
    key: key === undefined ? undefined : readKey(key),
    delayMs: delayMs === undefined ? 0 : readDuration('delayMs', delayMs, 0),
    fields: copyStoredFields({ ...rest, handler, input }),
  };
}

/** The options are checked as those of a task with `at`. The store's clock gives the true one later. */
export function readEnqueued(fields: StoredFields, defaultLeaseMs: number): StoredDefinition {
  return { ...readStoredDefinition({ ...fields, at: new Date(0) }, defaultLeaseMs), at: undefined };
}
