/** Later releases may add codes. */
export type TaskLockErrorCode =
  | 'LOCK_LOST'
  | 'TIMED_OUT'
  | 'CANCELLED'
  | 'SHUTTING_DOWN'
  | 'STORE_UNAVAILABLE'
  | 'HELD'
  | 'PAUSED'
  | 'INVALID_KEY'
  | 'INVALID_OPTION'
  | 'INVALID_SCHEDULE'
  | 'INPUT_TOO_LARGE'
  | 'INPUT_GONE'
  | 'UNKNOWN_TASK'
  | 'NO_INSTANCE'
  | 'TRIGGER_PENDING'
  | 'VERSION_CONFLICT'
  | 'NO_RUN'
  | 'NOT_WIRED'
  | 'BAD_SCHEMA'
  | 'UNSUPPORTED'
  | 'QUEUE_FULL'
  | 'ITEMS_FAILED';

/** Every error that this library raises. Tell them apart by `code`. */
export class TaskLockError extends Error {
  override readonly name: string = 'TaskLockError';

  constructor(
    readonly code: TaskLockErrorCode,
    message: string,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

/** The store did not serve one task, and may be working for all others. */
export class OneTaskError extends TaskLockError {
  constructor(message: string) {
    super('STORE_UNAVAILABLE', message);
  }
}

/** Goes by name, because an app can load both the ESM and the CJS copy of the class. */
export function isTaskLockError(error: unknown, code?: TaskLockErrorCode): error is TaskLockError {
  const candidate = error as Partial<TaskLockError> | null | undefined;
  return candidate?.name === 'TaskLockError' && (code === undefined || candidate.code === code);
}
