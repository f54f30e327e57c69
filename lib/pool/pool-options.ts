import { statSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import {
  invalidOption,
  LONGEST_TIMER_MS,
  readChoice,
  readDuration,
  readFields,
  readInteger,
} from '../core/options/values.js';

export interface PoolOptions {
  /** How much work runs at once. Default: 5. */
  concurrency?: number;
  /** Reached only while the queue is full. Default: `concurrency`. */
  maxConcurrency?: number;
  /** How much work waits before the pool counts as full. Default: 1000. */
  queueCapacity?: number;
  /** What `run` does on a full pool. `forEach` always waits. Default: `'wait'`. */
  whenFull?: 'wait' | 'caller-runs' | 'reject';
}

export interface ThreadPoolOptions {
  /** The path or `file:` URL of a JavaScript module whose default export does the work. */
  filename: string;
  /** Threads that stay when idle. Default: 0. */
  minThreads?: number;
  /** Default: the number of cores, or `minThreads` if that is more. */
  maxThreads?: number;
  /** How long a thread beyond `minThreads` stays when idle. Default: 60 seconds. */
  idleTimeoutMs?: number;
  /** How much work may wait for a thread. More is rejected. Default: no limit. */
  queueCapacity?: number;
}

/** Checks a user's `PoolOptions`, and fills in the defaults. */
export function resolvePoolOptions(options: unknown): Required<PoolOptions> {
  const {
    concurrency: typed = 5,
    maxConcurrency = typed,
    queueCapacity = 1000,
    whenFull = 'wait',
  } = readFields('the pool options', options, ['concurrency', 'maxConcurrency', 'queueCapacity', 'whenFull']);
  const concurrency = readInteger('concurrency', typed, 1);
  return {
    concurrency,
    maxConcurrency: readUpperBound('maxConcurrency', maxConcurrency, 'concurrency', concurrency),
    queueCapacity: readCapacity(queueCapacity),
    whenFull: readChoice('whenFull', whenFull, ['wait', 'caller-runs', 'reject']),
  };
}

/** Checks a user's `ThreadPoolOptions`, and fills in the defaults. */
export function resolveThreadPoolOptions(options: unknown): Required<ThreadPoolOptions> {
  const {
    filename,
    minThreads: typed = 0,
    maxThreads,
    idleTimeoutMs = 60_000,
    queueCapacity = Infinity,
  } = readFields('the thread pool options', options, [
    'filename',
    'minThreads',
    'maxThreads',
    'idleTimeoutMs',
    'queueCapacity',
  ]);
  const minThreads = readInteger('minThreads', typed, 0);
  return {
    filename: readFilename(filename),
    minThreads,
    maxThreads:
      maxThreads === undefined
        ? Math.max(availableParallelism(), minThreads)
        : readUpperBound('maxThreads', maxThreads, 'minThreads', minThreads),
    idleTimeoutMs: Math.min(readDuration('idleTimeoutMs', idleTimeoutMs, 0), LONGEST_TIMER_MS),
    queueCapacity: readCapacity(queueCapacity),
  };
}

function readUpperBound(name: string, value: unknown, lowerName: string, lower: number): number {
  const bound = readInteger(name, value, 1);
  if (bound < lower) throw invalidOption(name, value, `at least ${lowerName}, which is ${lower}`);
  return bound;
}

function readCapacity(value: unknown): number {
  return value === Infinity ? Infinity : readInteger('queueCapacity', value, 0);
}

function readFilename(value: unknown): string {
  const rule = "the path of a compiled file that exists, such as join(__dirname, 'resize.worker.js')";
  try {
    const text = String(value);
    const path = text.startsWith('file:') ? fileURLToPath(text) : resolve(text);
    if (statSync(path).isFile()) return path;
  } catch (cause) {
    throw Object.assign(invalidOption('filename', value, rule), { cause });
  }
  throw invalidOption('filename', value, rule);
}
