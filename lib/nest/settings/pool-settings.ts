import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import { inContext, invalidOption } from '../../core/options/values.js';
import {
  type PoolOptions,
  resolvePoolOptions,
  resolveThreadPoolOptions,
  type ThreadPoolOptions,
} from '../../pool/pool-options.js';

export const POOL_OPTIONS = ['pool', 'pools', 'threadPools'] as const;
export const DEFAULT_POOL = 'default';

/** By name. `workers` includes the default pool. */
export interface PoolSettings {
  workers: Map<string, Required<PoolOptions>>;
  threads: Map<string, Required<ThreadPoolOptions>>;
}

/** Checks the module options that concern pools, and fills in the defaults. Ignores the others. */
export function resolvePoolSettings(
  options: Partial<Record<(typeof POOL_OPTIONS)[number], unknown>>,
): PoolSettings {
  const { pool = {}, pools = {}, threadPools = {} } = options;
  const named = readByName('pools', pools, resolvePoolOptions);
  const threads = readByName('threadPools', threadPools, resolveThreadPoolOptions);
  const taken =
    named.has(DEFAULT_POOL) || threads.has(DEFAULT_POOL)
      ? DEFAULT_POOL
      : [...named.keys()].find((name) => threads.has(name));
  if (taken !== undefined) {
    throw new TaskLockError(
      'INVALID_OPTION',
      `Two pools have the name ${quote(taken)}. Give each its own; the one called "default" is set by the pool option.`,
    );
  }
  return {
    workers: new Map([[DEFAULT_POOL, inContext('pool', () => resolvePoolOptions(pool))], ...named]),
    threads,
  };
}

function readByName<T>(option: string, value: unknown, resolve: (options: unknown) => T): Map<string, T> {
  if (Object.prototype.toString.call(value) !== '[object Object]') {
    throw invalidOption(option, value, 'an object of options by name');
  }
  return new Map(
    Object.entries(value as object).map(([name, options]) => [
      name,
      inContext(`${option}[${quote(name)}]`, () => resolve(options)),
    ]),
  );
}
