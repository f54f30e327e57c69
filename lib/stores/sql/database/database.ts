import type { DataSource } from 'typeorm';
import { withoutRequest } from '../../../core/store/driver-error.js';
import { isTaskLockError, TaskLockError } from '../../../core/task-lock.error.js';
import { cut, toRunError } from '../../../core/text.js';
import type { Script } from '../script.js';

/** In the order in which they get a connection. `background` is for reads and tidying, which may take long. */
export const PRIORITIES = ['renewal', 'normal', 'background'] as const;
export type Priority = (typeof PRIORITIES)[number];

/** For statements that may look through every row. No lease waits for them, so a short one need not cut them off. */
export const SCAN_DEADLINE_MS = 10_000;

/** After this long the server ends a statement. We have given up on it by then, and such statements would pile up. */
export function statementLimitMs(deadlineMs: number): number {
  return Math.ceil(Math.max(deadlineMs, SCAN_DEADLINE_MS));
}

export interface CallOptions {
  /** Default: `background` with a longer deadline than the store's, and otherwise `normal`. */
  priority?: Priority;
  /** How long the server waits for us inside a transaction, if that should be longer than the store's deadline. */
  lockMs?: number;
  /** Lifts `statementLimitMs` inside the script's transactions, for DDL and the like. */
  isSlow?: boolean;
  /** Is given the driver's connection to a server before the script starts on it. */
  onConnection?: (raw: unknown) => void;
}

/** `locked`: the statement gave up waiting for someone else's lock. */
export type Refusal = 'locked' | 'deadlock' | 'read-only';

/** The store's own way to the database, apart from the app's connections. */
export interface Database {
  /** For building SQL text. */
  readonly dataSource: DataSource;
  /**
   * Runs a script on one connection. The deadline bounds the wait for that, and each round trip. On a failure the
   * open transaction is rolled back and the script is not resumed. `start` may be called again after a try that
   * found the database locked.
   */
  run<T>(start: () => Script<T>, deadlineMs?: number, options?: CallOptions): Promise<T>;
  /** Why `run` failed, if it is one of the reasons that need an answer of their own. */
  refusal(error: unknown): Refusal | undefined;
  close(): Promise<void>;
}

/** @param advice Whole sentences, to follow the reason. */
export function unavailable(cause: unknown, advice?: string): TaskLockError {
  if (isTaskLockError(cause)) return cause;
  // A refused connection to a host with several addresses has a code and no message.
  const { message, code } = (cause ?? {}) as { message?: string; code?: string };
  const reason = cut(message || code || toRunError(cause).message, 500);
  const text = `The task store's database is unavailable: ${reason}${advice ? `. ${advice}` : ''}`;
  return new TaskLockError('STORE_UNAVAILABLE', text, { cause: withoutRequest(cause) });
}

/** The driver's own error behind a failure of `run`. */
export function driverError(error: unknown): { code?: string; errno?: number; message?: string } {
  return (error as Error | undefined)?.cause ?? {};
}
