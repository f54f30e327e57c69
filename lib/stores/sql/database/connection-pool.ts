import { DeadlineError, withDeadline } from '../../../core/store/deadline.js';
import { Backoff } from './backoff.js';
import type { Connection, Connector, ConnectorSettings } from './connector.js';
import { PRIORITIES, type Priority } from './database.js';

/** One for renewals and one for the rest. A handshake takes more turns of the event loop than a lease can spare. */
export const ALWAYS_OPEN = 2;
/** What reads and tidying leave to renewals and claims. */
const KEPT_FROM_BACKGROUND = 3;
const CLOSE_AFTER_IDLE_MS = 30_000;
/** The spare connection is used this often, so that no server or firewall ends it as idle. */
const USE_SPARE_AFTER_MS = 500;
const FIRST_PAUSE_MS = 100;
/** The longest pauses between tries to connect: with no connection at all, and while some work. */
const LONGEST_PAUSE_MS = { cutOff: 2000, working: 10_000 };

export class NoConnectionError extends Error {
  constructor(waitMs: number) {
    super(`no connection was ready within ${waitMs} ms`);
  }
}

interface Waiter {
  resolve(connection: Connection): void;
  reject(error: unknown): void;
}

/** Hands out connections by priority. A call takes the first that comes free, and never waits for a given handshake. */
export class ConnectionPool {
  /** Longest idle first. */
  private idle: { connection: Connection; since: number }[] = [];
  private readonly inUse = new Map<Connection, Priority>();
  /** Each is yet to answer. Oldest first. */
  private readonly inDoubt = new Set<Connection>();
  private readonly outdated = new WeakSet<Connection>();
  private readonly waiters: Record<Priority, Set<Waiter>> = {
    renewal: new Set(),
    normal: new Set(),
    background: new Set(),
  };
  private readonly backoff = new Backoff(FIRST_PAUSE_MS);
  private opening = 0;
  private retryTimer?: NodeJS.Timeout;
  private isClosed = false;

  constructor(
    private readonly connector: Connector,
    private readonly settings: ConnectorSettings,
  ) {}

  /** Rejects only if no connection can be opened. */
  async fill(): Promise<void> {
    await Promise.all(Array.from({ length: ALWAYS_OPEN }, () => this.open()));
    if (this.working === 0) throw this.backoff.failure?.cause ?? new Error('the server ended the connection');
  }

  /** Follow it with `release` or `discard`. */
  acquire(priority: Priority, waitMs: number): Connection | Promise<Connection> {
    // Whoever could have had a connection has one, so this jumps no queue.
    const connection = this.take(priority);
    if (!connection) return this.wait(priority, waitMs);
    this.grow();
    return connection;
  }

  release(connection: Connection): void {
    if (this.outdated.has(connection)) return this.discard(connection);
    if (this.inUse.delete(connection) || this.inDoubt.delete(connection)) this.add(connection);
  }

  discard(connection: Connection): void {
    this.inUse.delete(connection);
    this.inDoubt.delete(connection);
    this.idle = this.idle.filter((each) => each.connection !== connection);
    this.connector.destroy(connection.raw);
    this.serve();
  }

  /** What ended or silenced one connection may have silenced the idle ones too. Each is used again once it answers. */
  doubt(silent: Connection, answered: Promise<unknown>): void {
    this.inUse.delete(silent);
    this.setAside(silent, answered);
    for (const { connection } of this.idle.splice(0))
      this.setAside(connection, this.connector.answers(connection));
    this.serve();
  }

  /** For when the server's address may now lead to another server. Calls under way go on. */
  replaceAll(): void {
    for (const connection of [...this.inUse.keys(), ...this.inDoubt]) this.outdated.add(connection);
    for (const { connection } of this.idle.splice(0)) this.connector.destroy(connection.raw);
  }

  close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.retryTimer);
    return this.connector.close();
  }

  private get working(): number {
    return this.idle.length + this.inUse.size;
  }

  private get backgroundLimit(): number {
    return Math.max(1, this.settings.size - KEPT_FROM_BACKGROUND);
  }

  private used(priority: Priority): number {
    let count = 0;
    for (const each of this.inUse.values()) if (each === priority) count++;
    return count;
  }

  private mayTake(priority: Priority): boolean {
    if (this.idle.length === 0) return false;
    if (priority === 'renewal') return true;
    if (priority === 'background' && this.used(priority) >= this.backgroundLimit) return false;
    const leavesOneForRenewals = this.idle.length > 1 || this.used('renewal') > 0;
    // While the server gives us no more, short calls share what there is, with one call that may take long.
    const mayShare = !!this.backoff.failure && (priority === 'normal' || this.used('background') === 0);
    return leavesOneForRenewals || this.working === 1 || mayShare;
  }

  private take(priority: Priority): Connection | undefined {
    if (!this.mayTake(priority)) return undefined;
    const { idle } = this;
    const now = performance.now();
    while (idle.length > ALWAYS_OPEN && now - idle[0]!.since > CLOSE_AFTER_IDLE_MS)
      this.connector.destroy(idle.shift()!.connection.raw);
    const isSpareDue = now - (idle.at(-2)?.since ?? now) > USE_SPARE_AFTER_MS;
    const { connection } = idle.splice(isSpareDue ? -2 : -1, 1)[0]!;
    this.inUse.set(connection, priority);
    return connection;
  }

  private async wait(priority: Priority, waitMs: number): Promise<Connection> {
    let waiter!: Waiter;
    const served = new Promise<Connection>((resolve, reject) => (waiter = { resolve, reject }));
    this.waiters[priority].add(waiter);
    this.grow();
    try {
      return await withDeadline(served, waitMs);
    } catch (error) {
      if (!(error instanceof DeadlineError)) throw error;
      if (!this.waiters[priority].delete(waiter)) return served;
      throw this.backoff.failure?.cause ?? new NoConnectionError(waitMs);
    }
  }

  private add(connection: Connection): void {
    this.idle.push({ connection, since: performance.now() });
    this.serve();
  }

  private serve(): void {
    for (const priority of PRIORITIES) {
      for (const waiter of this.waiters[priority]) {
        const connection = this.take(priority);
        if (!connection) break;
        this.waiters[priority].delete(waiter);
        waiter.resolve(connection);
      }
    }
    if (PRIORITIES.some((priority) => this.waiters[priority].size > 0)) this.grow();
  }

  /** Opens what the calls need, beside one for renewals. After a failure it tries one at a time, with pauses. */
  private grow(): void {
    const { size, deadlineMs } = this.settings;
    const calls = (priority: Priority): number => this.used(priority) + this.waiters[priority].size;
    const needed =
      Math.max(1, calls('renewal')) +
      Math.max(1, calls('normal') + Math.min(calls('background'), this.backgroundLimit));
    this.makeRoom();
    const missing = Math.min(needed, size - this.inDoubt.size) - this.working - this.opening;
    if (missing <= 0 || this.isClosed) return;
    if (!this.backoff.failure) {
      for (let count = 0; count < missing; count++) void this.open();
    } else if (this.opening === 0) {
      const { cutOff, working } = LONGEST_PAUSE_MS;
      const pauseMs = this.backoff.leftMs(this.working === 0 ? Math.min(cutOff, deadlineMs) : working);
      clearTimeout(this.retryTimer);
      if (pauseMs === 0) void this.open();
      else this.retryTimer = setTimeout(() => this.serve(), Math.ceil(pauseMs));
    }
  }

  /**
   * Those in doubt count against the pool's size, so that a slow server gets no more sessions. But leases need one
   * that no other call is using.
   */
  private makeRoom(): void {
    const [oldest] = this.inDoubt;
    const wanted = this.inUse.size > this.used('renewal') ? ALWAYS_OPEN : 1;
    if (!oldest || this.settings.size - this.inDoubt.size >= wanted) return;
    this.inDoubt.delete(oldest);
    this.connector.destroy(oldest.raw);
  }

  private setAside(connection: Connection, answered: Promise<unknown>): void {
    this.inDoubt.add(connection);
    answered.then(
      () => this.release(connection),
      () => this.discard(connection),
    );
  }

  private async open(): Promise<void> {
    this.opening++;
    try {
      const connection = await this.connector.open((ended) => this.discard(ended));
      this.opening--;
      this.backoff.reset();
      this.add(connection);
    } catch (cause) {
      this.opening--;
      this.backoff.fail(cause);
      if (this.working + this.inDoubt.size + this.opening === 0) this.refuseWaiters(cause);
      this.serve();
    }
  }

  private refuseWaiters(cause: unknown): void {
    for (const waiters of Object.values(this.waiters)) {
      for (const waiter of waiters) waiter.reject(cause);
      waiters.clear();
    }
  }
}
