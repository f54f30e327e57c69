import type { CancelTimer } from '../../core/clock.js';
import type { TaskRow } from '../../core/row/task-row.js';
import { KEYS_PER_READ } from '../../core/store/task-store.js';
import type { Runtime } from '../runtime/runtime.js';

const MAX_READ_PAUSE_MS = 250;

export interface Watch {
  key: string;
  /** Whether the wait is over. What it throws, the wait rejects with. */
  isMet(row: TaskRow | undefined, now: number): boolean;
  /**
   * The caller wants to take the key, which only one can. So of such waits for one key, only the oldest ends at each
   * read.
   */
  competes?: boolean;
  timeoutMs?: number;
  /** The wait rejects with its reason. */
  signal?: AbortSignal;
}

export type WatchEnd = 'met' | 'timeout' | 'shutdown';

interface Watcher extends Watch {
  resolve(end: WatchEnd): void;
  reject(error: unknown): void;
}

/** Waits for something to be true of a row. All waits share their reads, and hold no connection between them. */
export class RowWatch {
  private readonly watchers = new Map<string, Set<Watcher>>();
  private readonly toRead = new Set<string>();
  private isReading = false;
  private cancelTimer?: CancelTimer;
  private isStopped = false;

  constructor(private readonly runtime: Runtime) {}

  get stopped(): boolean {
    return this.isStopped;
  }

  /** Waits until `isMet` is true of the row. Only reads that start after this call count. */
  async until(watch: Watch): Promise<WatchEnd> {
    const { key, timeoutMs, signal } = watch;
    signal?.throwIfAborted();
    if (this.isStopped) return 'shutdown';
    let watcher!: Watcher;
    const ended = new Promise<WatchEnd>((resolve, reject) => (watcher = { resolve, reject, ...watch }));
    const onAbort = (): void => watcher.reject(signal?.reason);
    const cancelTimeout =
      timeoutMs === undefined
        ? undefined
        : this.runtime.setTimer(timeoutMs, () => watcher.resolve('timeout'));
    const ofKey = this.watchers.get(key) ?? new Set();
    this.watchers.set(key, ofKey.add(watcher));
    signal?.addEventListener('abort', onAbort);
    this.lookAt(key);
    try {
      return await ended;
    } finally {
      cancelTimeout?.();
      signal?.removeEventListener('abort', onAbort);
      if (ofKey.delete(watcher) && ofKey.size === 0) this.watchers.delete(key);
    }
  }

  /** Reads the row soon, if anyone waits for it. */
  lookAt(key: string): void {
    if (!this.watchers.has(key)) return;
    this.toRead.add(key);
    if (!this.isReading) void this.runtime.detached(() => this.readAll());
  }

  stop(): void {
    this.isStopped = true;
    this.cancelTimer?.();
    for (const ofKey of this.watchers.values()) for (const watcher of ofKey) watcher.resolve('shutdown');
  }

  private async readAll(): Promise<void> {
    const { runtime } = this;
    this.isReading = true;
    // Lets the waits that start together share the first read.
    await Promise.resolve();
    while (this.toRead.size > 0 && !this.isStopped) {
      const keys = [...this.toRead].slice(0, KEYS_PER_READ);
      for (const key of keys) this.toRead.delete(key);
      await this.read(keys).catch((error: unknown) => runtime.reportStoreError(error));
      // The timer is set after each read and not after the loop, which never ends if this instance keeps changing a
      // watched key.
      this.lookAtAllSoon();
    }
    this.isReading = false;
  }

  private lookAtAllSoon(): void {
    const { runtime } = this;
    if (this.cancelTimer || this.isStopped) return;
    const lookAtAll = (): void => {
      this.cancelTimer = undefined;
      for (const key of this.watchers.keys()) this.lookAt(key);
    };
    this.cancelTimer = runtime.setTimer(
      Math.min(runtime.settings.pollMs, MAX_READ_PAUSE_MS),
      lookAtAll,
      'routine',
    );
  }

  private async read(keys: string[]): Promise<void> {
    const waiting = keys.map((key) => ({ key, watchers: [...(this.watchers.get(key) ?? [])] }));
    const { now, rows } = await this.runtime.store.read(keys);
    const byKey = new Map(rows.map((row) => [row.key, row]));
    for (const { key, watchers } of waiting) {
      const stillWaiting = watchers.filter((watcher) => this.watchers.get(key)?.has(watcher));
      const first = stillWaiting.find(({ competes }) => competes);
      for (const watcher of stillWaiting) {
        try {
          if ((!watcher.competes || watcher === first) && watcher.isMet(byKey.get(key), now))
            watcher.resolve('met');
        } catch (error) {
          watcher.reject(error);
        }
      }
    }
  }
}
