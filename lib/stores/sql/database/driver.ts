import type { Duplex } from 'node:stream';
import type { DataSource } from 'typeorm';
import type { Reply } from '../script.js';
import type { CallOptions, Refusal } from './database.js';
import type { PoolerSigns } from './pooler.js';

/** Ends only a handshake whose socket we cannot reach. Our own deadline ends the others. */
export const LAST_RESORT_CONNECT_MS = 300_000;

/** What a connection needs around a script's statements so that a frozen client holds no lock for long. */
export interface Guards {
  beforeTrip?: string[];
  afterBegin?: string[];
  afterEnd?: string[];
}

/** What `setUp` made of a connection. */
export interface Session {
  /** How long the server lets a statement wait for a lock. */
  lockWaitMs: number;
  guards(options?: CallOptions): Guards;
}

/** The part of the app's DataSource options that goes to the driver as it is. */
export interface AppOptions {
  extra?: Record<string, unknown>;
  flags?: string | string[];
}

/** One driver's raw connection, which unlike a TypeORM query runner takes several statements a round trip. */
export interface Driver<Raw = unknown> {
  /** What to change in the app's DataSource options for the store's own pool. */
  poolOptions(app: AppOptions, size: number, connectTimeoutMs: number): object;
  /** Keeps a connection that breaks in the app's pool, where `run.transaction` runs, from ending the process. */
  shieldAppPool?(app: DataSource): void;
  /** Whether TypeORM keeps the driver's pool where the next three look for it. */
  hasPool(own: DataSource): boolean;
  connectTimeout(own: DataSource): unknown;
  /** The pool's own connect timeout also counts the time in which the event loop was blocked. */
  liftConnectTimeout(own: DataSource): void;
  /** Each connection of the pool with its socket. No public API gives those that are still connecting. */
  sockets(own: DataSource): [Raw, Duplex | undefined][];
  /** Readies a new connection of the store's own pool. */
  setUp(raw: Raw, deadlineMs: number, pooler: PoolerSigns): Promise<Session>;
  send(raw: Raw, statements: string[]): Promise<Reply[]>;
  /** Undoes whatever a script that failed has left open. */
  reset: string[];
  /** For a driver that must not be given a query while one is under way. Call the result before the release. */
  queueQueries?(raw: Raw): () => Promise<void>;
  /** Restarts the server's idle timer, and does nothing else. */
  ping(raw: Raw): Promise<unknown>;
  onClose(raw: Raw, listener: () => void): void;
  /** Closes the socket at once, even in the middle of a statement. Its pool will not hand it out again. */
  destroy(raw: Raw): void;
  refusal(error: { code?: string; errno?: number }): Refusal | undefined;
}
