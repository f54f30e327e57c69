import { isObject } from '../row/damage.js';

/** Where TypeORM, mysql2, pg and ioredis put the request that failed, or the row that the server refused. */
const REQUEST_FIELDS = ['query', 'parameters', 'sql', 'detail', 'where', 'internalQuery', 'command'];
/** Where TypeORM and ioredis put further errors. */
const INNER_FIELDS = ['cause', 'driverError', 'lastNodeError'];

/**
 * Takes the request out of a driver's error, before that becomes the `cause` of one of ours. A write has the task's
 * input in it, and our errors reach events and the app's logger, which prints every field of a cause.
 */
export function withoutRequest<T>(error: T): T {
  const errors = new Set<unknown>([error]);
  for (const each of errors) {
    if (!isObject(each)) continue;
    for (const field of REQUEST_FIELDS) Reflect.deleteProperty(each, field);
    for (const field of INNER_FIELDS) errors.add(each[field]);
  }
  return error;
}
