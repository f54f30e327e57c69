import type { CancelTimer } from '../../core/clock.js';
import { KEYS_PER_READ } from '../../core/store/task-store.js';
import { asDamage } from '../../core/row/damage.js';
import { OneTaskError, TaskLockError } from '../../core/task-lock.error.js';
import type { DueRows } from '../../core/store/task-store.js';
import { quote } from '../../core/text.js';
import { closedError, type Runtime } from '../runtime/runtime.js';
import type { Answered, Batch, Decision, KeyOutcome, Request } from './batch.js';
import type { DamagedRows } from './damaged-rows.js';
import type { EventLoopWatch } from './event-loop-watch.js';

export type Reply<Answer> = Answered<Answer> | 'missing' | 'busy';

interface Waiting extends Request<unknown> {
  giveUpAt: number;
  failures: number;
  tries: number;
  /** An earlier try failed in a way that leaves open whether its write was committed. */
  mayHaveLanded: boolean;
  resolve(reply: Reply<unknown>): void;
  reject(error: unknown): void;
}

/** Puts a request for a row into the very change that has found the row. */
export type Submit = <Answer>(request: Request<Answer>) => Promise<Reply<Answer>>;

/** Wants due rows of a queue, whichever they are. It is asked how many only when its change is about to be sent. */
export type DueRequest = () => DueSearch;

export interface DueSearch extends Omit<DueRows, 'onFound'> {
  /** As `DueRows.onFound`. It must `submit` at once. Not called if the store fails first. */
  onFound(keys: string[], submit: Submit, hasMore: boolean, nextAt: number | undefined): void;
  /** The change has ended, and the requests for its rows are about to be answered. No `outcomes` if it has failed. */
  onEnd(outcomes?: ReadonlyMap<string, KeyOutcome>): void;
}

export interface QueueParts {
  runtime: Runtime;
  eventLoop: EventLoopWatch;
  damagedRows: DamagedRows;
  isForRenewals?: boolean;
  newBatch(requests: ReadonlyMap<string, Request<unknown>[]>): Batch;
  /** The key's requests stay here until `sendNow` is called for it. */
  isHeldBack?(key: string): boolean;
  onDecision(key: string, decision: Decision): void;
  /** No request for the key is on its way to the store, or pausing, any more. */
  onKeyFree(key: string): void;
  onFailure?(error: TaskLockError): void;
}

/** How many calls to the store may be under way at once. */
const LANES = 4;
const FAILURES_BEFORE_GIVING_UP = 3;
/** Jobs end one by one, and a change for each would cost the store several times as much as one for ten. */
const LINGER_MS = 5;

/**
 * Sends requests that come together in one call, and sends again those whose row was busy or whose outcome is
 * unknown. The requests for one key keep their order. Each is answered or refused in bounded time.
 */
export class RequestQueue {
  private readonly runtime: Runtime;
  private readonly waiting = new Map<string, Waiting[]>();
  /** Keys that have waiting requests and may be sent. */
  private readonly urgentKeys = new Set<string>();
  private readonly otherKeys = new Set<string>();
  /** Keys whose requests may not be sent now, because earlier ones are in flight, or are pausing before another try. */
  private readonly sentKeys = new Set<string>();
  private readonly pausingKeys = new Set<string>();
  private readonly dueRequests = new Map<string, DueRequest>();
  private lanesInUse = 0;
  private flushPending = false;
  private cancelLinger?: CancelTimer;

  constructor(private readonly parts: QueueParts) {
    this.runtime = parts.runtime;
  }

  get isEmpty(): boolean {
    return this.waiting.size + this.lanesInUse + this.dueRequests.size === 0;
  }

  has(key: string): boolean {
    return this.waiting.has(key) || this.sentKeys.has(key);
  }

  submit<Answer>(request: Request<Answer>): Promise<Reply<Answer>> {
    if (this.runtime.closed) return Promise.reject(closedError());
    return this.toWaiting(request, (entry) => {
      const queue = this.waiting.get(request.key);
      if (queue) queue.push(entry);
      else this.waiting.set(request.key, [entry]);
      this.offer(request.key, request.urgent, request.mayLinger);
    });
  }

  /** It goes with the next change, such as the one that releases the runs which have just ended. */
  submitDue(queue: string, request: DueRequest): void {
    this.dueRequests.set(queue, request);
    this.flushAfterLingering();
  }

  /** Call after the runtime has closed. */
  refuseWaiting(): void {
    this.refuse(() => true, closedError());
  }

  /**
   * After a failure of the store, rejects the requests that have waited or failed too much. While the store is merely
   * slow, a request keeps its place in the queue.
   */
  refuseOverdue(error: TaskLockError): void {
    const hasFailedTooOften = (entry: Waiting): boolean =>
      !entry.mayHaveLanded && entry.failures >= FAILURES_BEFORE_GIVING_UP;
    this.refuse((entry) => this.parts.eventLoop.isOver(entry.giveUpAt) || hasFailedTooOften(entry), error);
  }

  /** Sends the key's waiting requests without further pause. */
  sendNow(key: string): void {
    this.pausingKeys.delete(key);
    const queue = this.waiting.get(key);
    if (queue)
      this.offer(
        key,
        queue.some((entry) => entry.urgent),
      );
  }

  private toWaiting<Answer>(
    request: Request<Answer>,
    keep: (entry: Waiting) => void,
  ): Promise<Reply<Answer>> {
    const giveUpAt = this.parts.eventLoop.startWait();
    return new Promise((resolve, reject) => {
      keep({
        giveUpAt,
        failures: 0,
        tries: 0,
        mayHaveLanded: false,
        resolve: resolve as Waiting['resolve'],
        reject,
        // Last, because V8 is many times slower to add fields to an object that began as a spread.
        ...request,
      });
    });
  }

  private offer(key: string, urgent?: boolean, mayLinger?: boolean): void {
    if (this.sentKeys.has(key) || this.pausingKeys.has(key)) return;
    (urgent ? this.urgentKeys : this.otherKeys).add(key);
    if (mayLinger) this.flushAfterLingering();
    else this.flushSoon();
  }

  private unblock(key: string): void {
    this.sendNow(key);
    this.parts.onKeyFree(key);
  }

  /** While a change is under way, waits for its end or for `LINGER_MS`, whichever is first. */
  private flushAfterLingering(): void {
    if (this.lanesInUse === 0) this.flushSoon();
    else this.cancelLinger ??= this.runtime.setTimer(LINGER_MS, () => this.flushSoon());
  }

  private flushSoon(): void {
    if (this.flushPending) return;
    this.flushPending = true;
    void Promise.resolve().then(() => this.runtime.detached(() => this.flush()));
  }

  private flush(): void {
    this.flushPending = false;
    this.cancelLinger?.();
    this.cancelLinger = undefined;
    while (this.lanesInUse < LANES) {
      const requests = new Map<string, Waiting[]>();
      this.take(this.urgentKeys, requests);
      // The last lane is kept for urgent requests.
      const isForAll = this.lanesInUse < LANES - 1;
      if (isForAll) this.take(this.otherKeys, requests);
      const due = isForAll ? this.takeDue() : [];
      if (requests.size + due.length === 0) return;
      void this.send(requests, due);
    }
  }

  private take(keys: Set<string>, requests: Map<string, Waiting[]>): void {
    for (const key of keys) {
      if (requests.size === KEYS_PER_READ) return;
      this.urgentKeys.delete(key);
      this.otherKeys.delete(key);
      const queue = this.waiting.get(key);
      if (!queue || this.sentKeys.has(key) || this.parts.isHeldBack?.(key)) continue;
      this.waiting.delete(key);
      this.sentKeys.add(key);
      requests.set(key, queue);
    }
  }

  private takeDue(): DueSearch[] {
    const requests = [...this.dueRequests.values()];
    this.dueRequests.clear();
    return requests.map((request) => request());
  }

  private async send(requests: Map<string, Waiting[]>, due: DueSearch[]): Promise<void> {
    const submit: Submit = (request) => {
      this.sentKeys.add(request.key);
      return this.toWaiting(request, (entry) => requests.set(request.key, [entry]));
    };
    // A key that has requests of its own is left out, so that each key's requests keep their order.
    const dueRows = due.map((each): DueRows => ({
      ...each,
      onFound: (keys, ...rest) =>
        each.onFound(
          keys.filter((key) => !this.has(key)),
          submit,
          ...rest,
        ),
    }));
    const batch = this.parts.newBatch(requests);
    const sentAt = this.runtime.clock.monotonic();
    this.lanesInUse++;
    const sent = await batch.send(dueRows).then(
      (outcomes) => ({ outcomes }),
      (cause: unknown) => ({ error: this.runtime.reportStoreError(cause) }),
    );
    this.lanesInUse--;
    for (const each of due) each.onEnd('outcomes' in sent ? sent.outcomes : undefined);
    for (const key of requests.keys()) this.sentKeys.delete(key);
    if ('error' in sent) this.afterFailure(batch, requests, sent.error);
    else this.afterAnswer(requests, sent.outcomes, sentAt);
    if (this.runtime.closed) this.refuseWaiting();
    else if (this.urgentKeys.size + this.otherKeys.size + this.dueRequests.size > 0) this.flushSoon();
  }

  private afterAnswer(
    requests: Map<string, Waiting[]>,
    outcomes: Map<string, KeyOutcome>,
    sentAt: number,
  ): void {
    const again = new Map<string, Waiting[]>();
    for (const [key, queue] of requests) {
      const left = this.deliver(key, queue, outcomes.get(key) ?? 'busy');
      if (left.length > 0) again.set(key, left);
      else this.unblock(key);
    }
    // A timer would cost a renewal one more turn of an event loop that may be slow. So for renewals the time spent
    // waiting for this answer counts as the pause before the next try.
    this.resend(again, 1, 50, this.parts.isForRenewals ? this.runtime.clock.monotonic() - sentAt : 0);
  }

  /** Returns the requests that must be sent again. */
  private deliver(key: string, queue: Waiting[], outcome: KeyOutcome): Waiting[] {
    if (outcome === 'deferred') return queue;
    if (outcome === 'busy') return queue.filter((entry) => this.waitsForRow(entry));
    if (outcome === 'missing') {
      for (const entry of queue) entry.resolve(outcome);
    } else if ('answers' in outcome) {
      const { answers, now, sentAt } = outcome;
      this.parts.onDecision(key, outcome);
      if (outcome.isBehind) return queue.filter((entry) => !entry.yieldIfBusy || this.waitsForRow(entry));
      queue.forEach((entry, index) => entry.resolve({ answer: answers[index], now, sentAt }));
    } else {
      const error = 'thrown' in outcome ? asDamage(key, outcome.thrown) : outcome;
      if ('thrown' in outcome) this.parts.damagedRows.note(key, error);
      for (const entry of queue) entry.reject(error);
    }
    return [];
  }

  private waitsForRow(entry: Waiting): boolean {
    if (entry.yieldIfBusy && !entry.mayHaveLanded) entry.resolve('busy');
    else if (!this.parts.eventLoop.isOver(entry.giveUpAt)) return true;
    else entry.reject(this.runtime.reportStoreError(stayedLocked(this.runtime, entry.key)));
    return false;
  }

  private afterFailure(batch: Batch, requests: Map<string, Waiting[]>, error: TaskLockError): void {
    for (const [key, queue] of requests) {
      for (const entry of queue) {
        entry.failures++;
        entry.mayHaveLanded ||= batch.mayHaveWritten(key);
      }
    }
    this.resend(requests, 10, this.runtime.settings.deadlineMs / 10);
    this.refuseOverdue(error);
    this.parts.onFailure?.(error);
  }

  private resend(
    requests: Map<string, Waiting[]>,
    firstPauseMs: number,
    longestPauseMs: number,
    waitedMs = 0,
  ): void {
    if (requests.size === 0) return;
    let tries = Infinity;
    for (const [key, queue] of requests) {
      for (const entry of queue) tries = Math.min(tries, ++entry.tries);
      this.waiting.set(key, [...queue, ...(this.waiting.get(key) ?? [])]);
      this.pausingKeys.add(key);
      this.urgentKeys.delete(key);
      this.otherKeys.delete(key);
    }
    const pauseMs =
      Math.min(firstPauseMs * 2 ** tries, longestPauseMs) * (0.5 + this.runtime.random.fraction() / 2);
    const unblock = (): void => requests.forEach((_, key) => this.unblock(key));
    if (waitedMs >= pauseMs) unblock();
    else this.runtime.setTimer(pauseMs, unblock);
  }

  private refuse(isOver: (entry: Waiting) => boolean, error: TaskLockError): void {
    for (const [key, queue] of this.waiting) {
      for (const entry of queue) if (isOver(entry)) entry.reject(error);
      const left = queue.filter((entry) => !isOver(entry));
      if (left.length > 0) this.waiting.set(key, left);
      else this.waiting.delete(key);
    }
  }
}

export function stayedLocked({ store }: Runtime, key: string): TaskLockError {
  return new OneTaskError(
    store.whyLocked?.(key) ??
      `The row of task ${quote(key)} stayed locked. Look for a transaction that was left open on it or its fence.`,
  );
}

export function keepsBeingDeleted(key: string): TaskLockError {
  return new TaskLockError('STORE_UNAVAILABLE', `The row of task ${quote(key)} keeps being deleted.`);
}
