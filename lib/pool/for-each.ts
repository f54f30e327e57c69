import { performance } from 'node:perf_hooks';
import { setImmediate as nextLoopTurn } from 'node:timers/promises';
import type { ItemCounts } from '../core/run.types.js';
import { invalidOption } from '../core/options/values.js';
import { frames } from '../engine/run/run-context.js';
import type { ItemSource } from './item-source.js';
import { ItemTally } from './item-tally.js';
import type { LogFailure } from './owner.js';
import type { Origin, Semaphore, Permit } from './semaphore.js';
import { countsFor, refuseObservable } from './work.js';

/** Items that never wait for I/O would otherwise keep the event loop, and so the renewals, from running. */
const YIELD_EVERY_MS = 20;
/** Asking the run reads the clock a second time. This is well inside the margin by which a holder stops early. */
const ASK_EVERY_MS = 0.1;

export interface ForEachPlan<T> {
  semaphore: Semaphore;
  origin: Origin;
  source: ItemSource<T>;
  work: (item: T) => unknown;
  concurrency: number;
  signal?: AbortSignal;
  onError?: (error: unknown, item: T) => unknown;
  log: LogFailure;
}

/**
 * One call of `forEach`. It takes an item only when fewer than `concurrency` are running, and holds no slot while
 * it waits for one. Written with callbacks, because under async context a promise costs more than all the rest.
 */
export class ForEach<T> {
  private readonly tally: ItemTally;
  private running = 0;
  /** Waiting for the source, a slot or the event loop. */
  private isPaused = false;
  /** No further item will start. */
  private isOver = false;
  /** Why it is over before the last item. */
  private early?: { reason: unknown };
  private closing?: Promise<void>;
  private stopWaiting?: () => void;
  private yieldAt = performance.now() + YIELD_EVERY_MS;
  private mustYield = false;
  private askAt = 0;
  private onSettled = (): void => {};

  constructor(private readonly plan: ForEachPlan<T>) {
    this.tally = new ItemTally(countsFor(plan.origin));
  }

  async execute(): Promise<ItemCounts> {
    const { origin, signal, log } = this.plan;
    const onStop = (): void => this.onStop();
    const stopListening = origin.owner.onStop(onStop);
    const stopListeningEarly = origin.owner.onStopping?.(onStop);
    signal?.addEventListener('abort', onStop);
    await new Promise<void>((resolve) => {
      this.onSettled = resolve;
      this.onStop();
      this.advance();
    });
    stopListening();
    stopListeningEarly?.();
    signal?.removeEventListener('abort', onStop);
    await this.closing;

    const failure = this.tally.toError();
    if (this.early) {
      if (failure) log(`Before forEach stopped early, ${failure.message}`, failure);
      throw this.early.reason;
    }
    if (failure) throw failure;
    return this.tally.counts;
  }

  private get mayPull(): boolean {
    return !this.isOver && !this.isPaused;
  }

  private advance(): void {
    while (this.mayPull && this.running < this.plan.concurrency) {
      if (this.mustYield) this.pause(nextLoopTurn(), () => this.onYielded());
      else this.pull();
    }
    if (this.isOver && !this.isPaused && this.running === 0) this.onSettled();
  }

  private pause<Value>(until: Value | Promise<Value>, resume: (value: Value) => void): void {
    this.isPaused = true;
    Promise.resolve(until).then(
      (value) => {
        this.isPaused = false;
        resume(value);
        this.advance();
      },
      (error: unknown) => {
        this.isPaused = false;
        this.onSourceFailed(error);
        this.advance();
      },
    );
  }

  private onYielded(): void {
    this.mustYield = false;
    this.yieldAt = performance.now() + YIELD_EVERY_MS;
  }

  private pull(): void {
    const { source } = this.plan;
    if (source.isAsync) this.pause(source.nextAsync(), (result) => this.offer(this.accept(result)));
    else this.offer(this.pullNow());
  }

  private pullNow(): { value: T } | undefined {
    try {
      return this.accept(this.plan.source.next());
    } catch (error) {
      this.onSourceFailed(error);
      return undefined;
    }
  }

  private accept(next: IteratorResult<T>): { value: T } | undefined {
    if (typeof next !== 'object' || next === null) {
      this.onSourceFailed(invalidOption("The iterator's result", next, 'an object with done and value'));
    } else if (next.done) this.isOver = true;
    return this.isOver ? undefined : next;
  }

  private offer(next: { value: T } | undefined): void {
    if (!next) return;
    const { semaphore, origin } = this.plan;
    const item = next.value;
    const permit = semaphore.take(origin);
    if (permit) return this.start(item, permit);
    const waited = new Promise<Permit | undefined>((resolve) => {
      const giveUp = semaphore.wait(origin, resolve);
      this.stopWaiting = () => {
        giveUp();
        resolve(undefined);
      };
    });
    this.pause(waited, (granted) => {
      this.stopWaiting = undefined;
      if (granted) this.start(item, granted);
    });
  }

  private start(item: T, permit: Permit): void {
    if (!this.mayStart()) return this.plan.semaphore.end(permit);
    this.running++;
    frames.run(permit, () => this.workThrough(item, permit));
  }

  /** Goes on to further items under the same permit, while they are at hand and nobody else wants the slot. */
  private workThrough(item: T, permit: Permit): void {
    const { work, semaphore, source } = this.plan;
    const attempt = (): void => {
      try {
        Promise.resolve(work(item)).then(onResolved, onRejected);
      } catch (error) {
        Promise.reject(error).catch(onRejected);
      }
    };
    const onResolved = (value: unknown): void => {
      const refusal = refuseObservable(value);
      if (refusal) return onRejected(refusal);
      this.tally.countSuccess();
      const next =
        !source.isAsync && this.mayPull && !this.mustYield && semaphore.mayKeep(permit) && this.pullNow();
      if (!next || !this.mayStart()) return this.finish(permit);
      item = next.value;
      attempt();
    };
    const onRejected = (error: unknown): void => void this.onFailed(error, item, permit);
    attempt();
  }

  private async onFailed(error: unknown, item: T, permit: Permit): Promise<void> {
    const { onError } = this.plan;
    this.tally.countFailure();
    // Node holds on to every rejected promise until the event loop turns.
    this.mustYield = true;
    try {
      if (onError) await onError(error, item);
      else this.tally.keep(error);
    } catch (thrown) {
      this.tally.keep(thrown);
    }
    this.finish(permit);
  }

  private finish(permit: Permit): void {
    this.running--;
    this.plan.semaphore.end(permit);
    this.advance();
  }

  private mayStart(): boolean {
    const now = performance.now();
    if (now >= this.askAt) {
      this.askAt = now + ASK_EVERY_MS;
      this.mustYield ||= now >= this.yieldAt;
      this.stopIfTold();
    }
    return !this.isOver;
  }

  private onSourceFailed(error: unknown): void {
    this.isOver = true;
    this.early ??= { reason: error };
  }

  /** A stop that finds every item started has stopped nothing. */
  private onStop(): void {
    const hasMore = this.stopWaiting !== undefined || !this.plan.source.isKnownToBeEmpty;
    if (!this.isOver && hasMore) this.stopIfTold();
    else this.askAt = 0;
  }

  private stopIfTold(): void {
    const { origin, signal, source, log } = this.plan;
    const runReason = origin.owner.stopReason() ?? origin.owner.earlyStopReason?.();
    if (!this.early && (runReason || signal?.aborted)) {
      const reason: unknown = runReason ?? signal?.reason;
      this.early = { reason };
      this.isOver = true;
      this.stopWaiting?.();
      // Deferred, because the stop may come from inside the generator, which cannot be closed while it runs.
      this.closing = Promise.resolve()
        .then(() => source.close(reason))
        .catch((error: unknown) => log('Closing the items of forEach failed.', error));
    }
  }
}
