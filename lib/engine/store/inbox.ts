import type { Liveness } from '../../core/machine/ticks/liveness.js';
import { type Step, transition } from '../../core/machine/transition.js';
import { DamagedRowError } from '../../core/row/damage.js';
import type { InboxEntry, NewInboxEntry } from '../../core/row/entries.js';
import { INBOX_ENTRIES_PER_CHANGE, toRefused } from '../../core/row/inbox.js';
import { newRow, type TaskRow } from '../../core/row/task-row.js';
import { KEYS_PER_READ, type RowsAt } from '../../core/store/task-store.js';
import { isTaskLockError, TaskLockError } from '../../core/task-lock.error.js';
import type { CancelTimer } from '../../core/clock.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Batcher } from './batcher.js';
import type { DamagedRows } from './damaged-rows.js';

/** A transaction mostly commits within this time of its last call. A shorter wait would make the batches smaller. */
const FIRST_LOOK_MS = 50;
const MAX_STUCK_KEYS = 100;

export interface InboxParts {
  runtime: Runtime;
  batcher: Batcher;
  damagedRows: DamagedRows;
  readLiveness(): Promise<Liveness | undefined>;
}

/**
 * Gets the entries in the inbox applied. Any change of a row applies that row's entries, so this only has to find their
 * keys and ask for an empty change. Every instance does so, whether or not it has the handlers.
 */
export class Inbox {
  /** Some keys whose row was locked at each try from `since` to `until`, each with the id of one of its entries. */
  readonly stuck = new Map<string, { id: string; since: number; until: number }>();
  private isApplying = false;
  private mustStartOver = false;
  private isStopped = false;
  private nextLook?: { afterMs: number; cancel: CancelTimer };

  constructor(private readonly parts: InboxParts) {}

  get exists(): boolean {
    return this.parts.runtime.store.addToInbox !== undefined;
  }

  async add(transaction: unknown, entry: NewInboxEntry): Promise<void> {
    const { store } = this.parts.runtime;
    if (!store.addToInbox) {
      throw new TaskLockError(
        'UNSUPPORTED',
        "inTransaction needs the SQL store, since this store cannot take part in the app's transaction. Make the " +
          'call on TaskManager itself, after the commit.',
      );
    }
    await store.addToInbox(transaction, entry, () => this.applyAll());
    if (this.nextLook?.afterMs !== FIRST_LOOK_MS) this.lookAfter(FIRST_LOOK_MS);
  }

  onPoll(hasEntries = false): void {
    if (hasEntries) this.applyAll();
    else this.stuck.clear();
  }

  stop(): void {
    this.isStopped = true;
    this.nextLook?.cancel();
  }

  /** The key's row as it will be once its entries are applied. That is worked out here, so it needs no write or lock. */
  async readRow(key: string, liveness?: Liveness): Promise<RowsAt<TaskRow>> {
    const { store, actor } = this.parts.runtime;
    // The entries come first. In the other order, one that is applied between the two reads would be in neither.
    let entries = this.exists ? await this.readEntries(key) : [];
    if (entries.length === INBOX_ENTRIES_PER_CHANGE) {
      await this.parts.batcher.submit({ key, step: () => undefined });
      entries = [];
    }
    const found = await store.read(key);
    if (entries.length === 0) return found;
    const { now, rows } = found;
    const row = rows[0] ?? newRow(key);
    try {
      const inbox = { entries, hasMore: false };
      const { write } = transition({ ...row, inbox }, [hasWaitingEntries(liveness)], now, actor);
      if (typeof write !== 'object') return found;
      return {
        now,
        rows: [{ ...row, controls: write.controls, applied: write.controls, state: write.state }],
      };
    } catch {
      // The row is damaged, which its reader finds out too.
      return found;
    }
  }

  /** Nobody tells us of the commit, so we look a few times, ever less often, until the poll is as good. */
  private lookAfter(afterMs: number): void {
    const { runtime } = this.parts;
    this.nextLook?.cancel();
    this.nextLook = undefined;
    if (afterMs >= runtime.settings.pollMs / 2 || this.isStopped) return;
    const look = (): void => {
      this.lookAfter(2 * afterMs);
      this.applyAll();
    };
    this.nextLook = { afterMs, cancel: runtime.setTimer(afterMs, look) };
  }

  private applyAll(): void {
    const { runtime } = this.parts;
    this.mustStartOver = true;
    if (this.isApplying) return;
    this.isApplying = true;
    void runtime.detached(() => this.applyPages());
  }

  /**
   * The place in the inbox only lets a pass get beyond entries that are stuck. Each poll sends it back to the start,
   * because a transaction that has been open for long commits entries with old ids.
   */
  private async applyPages(): Promise<void> {
    const { runtime } = this.parts;
    try {
      for (let afterId: string | undefined; !this.isStopped && (afterId || this.mustStartOver);) {
        if (!afterId) this.mustStartOver = false;
        const page = await runtime.store.listInbox(KEYS_PER_READ, afterId);
        const lastIds = new Map(page.map(({ id, key }) => [key, id]));
        const applied = await Promise.all(Array.from(lastIds, ([key, id]) => this.applyKey(key, id)));
        // Starting over only after progress keeps pages of stuck entries from being all that is ever tried.
        const goesOn = page.length === KEYS_PER_READ && !(this.mustStartOver && applied.includes(true));
        afterId = goesOn ? page.at(-1)!.id : undefined;
      }
    } catch (error) {
      if (!this.isStopped) runtime.reportStoreError(error);
    } finally {
      this.isApplying = false;
    }
  }

  /** Says whether the key has no entries left. Otherwise a later pass tries again. */
  private async applyKey(key: string, id: string): Promise<boolean> {
    const { runtime, damagedRows } = this.parts;
    if (damagedRows.isBackingOff(key)) return false;
    const outcome = await this.submit(key).catch(async (error: unknown) => {
      // The batcher has reported any other error. A damaged row keeps its entries until it is restored or repaired.
      if (!isTaskLockError(error, 'INVALID_KEY') || error instanceof DamagedRowError) return false;
      return this.refuseAll(key, error.message);
    });
    const until = runtime.clock.monotonic();
    if (outcome !== 'busy') this.stuck.delete(key);
    else if (this.stuck.has(key) || this.stuck.size < MAX_STUCK_KEYS)
      this.stuck.set(key, { id, since: until, ...this.stuck.get(key), until });
    return outcome === true;
  }

  private async submit(key: string, liveness?: Liveness): Promise<boolean | 'busy'> {
    const step = hasWaitingEntries(liveness);
    const reply = await this.parts.batcher.submit({ key, step, create: true, yieldIfBusy: true });
    if (typeof reply === 'string') return 'busy';
    if (!reply.answer) return true;
    // Code has declared the key. This is rare, so the live instances are read only now.
    const live = await this.parts.readLiveness();
    return live !== undefined && this.submit(key, live);
  }

  /** For a key that the store can give no row, as when another program has a setting of that name. */
  private async refuseAll(key: string, cause: string): Promise<boolean> {
    const entries = await this.readEntries(key);
    const refused = entries.map((entry) => toRefused(entry, cause));
    await this.parts.runtime.store.putEntries(
      refused,
      entries.map(({ id }) => id),
    );
    return entries.length > 0;
  }

  private readEntries(key: string): Promise<InboxEntry[]> {
    const page = { kind: 'inbox', key, limit: INBOX_ENTRIES_PER_CHANGE, oldestFirst: true } as const;
    return this.parts.runtime.store.readEntries(page);
  }
}

/** A step that changes nothing itself. It answers whether entries had to stay, for want of `liveness`. */
function hasWaitingEntries(liveness?: Liveness): Step<boolean> {
  const step: Step<boolean> = ({ row, state }) => !liveness && !!state.hosts && !!row.inbox?.entries.length;
  return Object.assign(step, { liveness });
}
