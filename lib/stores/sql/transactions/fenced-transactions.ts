import type { EntityManager } from 'typeorm';
import type { Fence, PassFence } from '../../../core/store/task-store.js';
import type { StaleSessions } from './stale-sessions.js';

export type Work<T> = (manager: EntityManager) => Promise<T>;

/** Transactions that commit only while their run holds the key. */
export interface FencedTransactions {
  /** Ours, on the app's DataSource. */
  run<T>(fence: Fence, work: Work<T>): Promise<T>;
  /** The caller's own, on a connection that we never see. */
  guard<T>(fence: Fence, work: (pass: PassFence) => Promise<T>): Promise<T>;
  /** Absent where no session can end another. */
  readonly staleSessions?: StaleSessions;
  /** Call it right before the database closes. */
  close?(): void;
}
