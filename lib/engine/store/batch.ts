import { renewal, type Step, type Transition, transition } from '../../core/machine/transition.js';
import { QUICK_RELEASE_LAG_MS } from '../../core/store/quick-release.js';
import type { TaskRow } from '../../core/row/task-row.js';
import type { ChangeOptions, ChangeStatus, DueRows, RowWrite } from '../../core/store/task-store.js';
import type { Runtime } from '../runtime/runtime.js';

/**
 * Deciding can be slow, as when the ticks of a long gap are counted. After this long, a batch leaves its other keys to
 * a later one.
 */
const MAX_DECIDING_MS = 25;

export interface Request<Answer> {
  key: string;
  /** Must be safe to apply twice: it is sent again when its outcome is unknown. */
  step: Step<Answer>;
  /** Makes the row if it is missing. */
  create?: boolean;
  /** The step only renews a lease. It waits behind no other request, and the row is not settled for it. */
  renewal?: boolean;
  /**
   * The step only ends this instance's run, and starts no delay that counts from the store's time. The store may then
   * skip reading its clock.
   */
  release?: boolean;
  /** A run is waiting for the answer, so the request goes before all others except renewals. */
  urgent?: boolean;
  /** Nobody waits for the answer, so it may wait a moment to share a change with others. */
  mayLinger?: boolean;
  /** Answers `'busy'` rather than trying a locked row again. */
  yieldIfBusy?: boolean;
}

/** `now` is the store's time, which it read after `sentAt` on the monotonic clock. */
export interface Answered<Answer> {
  answer: Answer;
  now: number;
  sentAt: number;
}

export interface Decision extends Transition {
  now: number;
  sentAt: number;
}

/** `'deferred'`: there was no time to decide. `thrown`: the state machine could not read the row. */
export type KeyOutcome = Decision | Exclude<ChangeStatus, 'done'> | 'deferred' | { thrown: unknown };

/** One call to the store's `change`, with all the requests for each of its keys. */
export class Batch {
  /** By key, what the last call of `decide` came to. */
  private readonly outcomes = new Map<string, KeyOutcome>();
  private readonly written = new Set<string>();
  private decidingMs = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly requests: ReadonlyMap<string, Request<unknown>[]>,
    private readonly options: ChangeOptions,
  ) {}

  /** The requests for rows that `due` finds must be added to `requests` before they are decided. */
  async send(due: DueRows[]): Promise<Map<string, KeyOutcome>> {
    const targets = Array.from(this.requests, ([key, requests]) => ({
      key,
      create: requests.some((request) => request.create),
    }));
    const keys = targets.map(({ key }) => key);
    const watched = due.map((each): DueRows => ({
      ...each,
      onFound(found, ...rest) {
        keys.push(...found);
        each.onFound(found, ...rest);
      },
    }));
    const { clock, store } = this.runtime;
    const release = due.length === 0 && this.isOneRelease();
    // For a release the store may pass an estimate of its time, which can lag by up to `QUICK_RELEASE_LAG_MS`.
    let sentAt = clock.monotonic() - (release ? QUICK_RELEASE_LAG_MS : 0);
    const statuses = await store.change(targets, (row, now) => this.decide(row, now, sentAt), {
      // A lease counts from `sentAt`. Moving that up keeps the wait for a connection, or for a new row, from shortening
      // it.
      beforeClockRead: () => (sentAt = clock.monotonic()),
      release,
      due: watched,
      ...this.options,
    });
    keys.forEach((key, index) => {
      const status = statuses[index] ?? 'busy';
      if (status !== 'done') this.outcomes.set(key, status);
    });
    return this.outcomes;
  }

  /** After `send` has failed: whether a write for the key may have landed all the same. */
  mayHaveWritten(key: string): boolean {
    return this.written.has(key);
  }

  /**
   * Only a lone release takes the store's quick path, because a batch of several keys already shares its round trips.
   */
  private isOneRelease(): boolean {
    const [requests] = this.requests.values();
    return this.requests.size === 1 && requests!.every((request) => request.release);
  }

  private decide(row: TaskRow, now: number, sentAt: number): RowWrite | 'delete' | undefined {
    const { clock, actor } = this.runtime;
    const requests = this.requests.get(row.key);
    if (!requests) return undefined;
    // A row with `committed` has been decided once, and to defer it now would undo the whole batch.
    if (this.decidingMs > MAX_DECIDING_MS && !this.options.renewal && !row.committed) {
      this.outcomes.set(row.key, 'deferred');
      return undefined;
    }
    const startedAt = clock.monotonic();
    try {
      const steps = requests.map((request) => request.step);
      const decided = (this.options.renewal ? renewal : transition)(row, steps, now, actor);
      this.outcomes.set(row.key, { now, sentAt, ...decided });
      if (decided.write) this.written.add(row.key);
      return decided.write;
    } catch (thrown) {
      this.outcomes.set(row.key, { thrown });
      return undefined;
    } finally {
      this.decidingMs += clock.monotonic() - startedAt;
    }
  }
}
