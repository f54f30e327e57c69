import { HttpException } from '@nestjs/common';
import { isTaskLockError, type TaskLockErrorCode } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';

const STATUS_BY_CODE: Partial<Record<TaskLockErrorCode, number>> = {
  INVALID_KEY: 400,
  INVALID_OPTION: 400,
  INVALID_SCHEDULE: 400,
  UNKNOWN_TASK: 404,
  TRIGGER_PENDING: 409,
  VERSION_CONFLICT: 409,
  INPUT_TOO_LARGE: 413,
  QUEUE_FULL: 429,
  STORE_UNAVAILABLE: 503,
  SHUTTING_DOWN: 503,
};

/** A request that the dashboard turns down, with the body that its API documents. */
export class Refusal extends HttpException {
  constructor(statusCode: number, code: string, message: string, cause?: unknown) {
    super({ statusCode, code, message }, statusCode, { cause });
  }
}

export function badRequest(message: string): Refusal {
  return new Refusal(400, 'BAD_REQUEST', message);
}

export function unknownTask(key: string): Refusal {
  return new Refusal(404, 'UNKNOWN_TASK', `There is no task ${quote(key)}. Keys are exact, case included.`);
}

export function unknownRun(id: string): Refusal {
  return new Refusal(
    404,
    'UNKNOWN_RUN',
    `There is no record of the run ${quote(id)}. It has not started, or was pruned, or the history is off.`,
  );
}

/** Any other error is a bug, and is left to the app's own exception handling. */
export function asRefusal(error: unknown): unknown {
  if (!isTaskLockError(error)) return error;
  const status = STATUS_BY_CODE[error.code];
  return status ? new Refusal(status, error.code, error.message, error) : error;
}
