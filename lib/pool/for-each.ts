import { performance } from 'node:perf_hooks';
import { setImmediate as nextLoopTurn } from 'node:timers/promises';
import type { ItemCounts } from '../core/task.types.js';
import { invalidOption } from '../core/values.js';
import { frames } from '../engine/run-context.js';
import type { ItemSource } from './item-source.js';
import { ItemsFailedError } from './items-failed.error.js';
import type { LogFailure } from './owner.js';
import type { Origin, Places, Turn } from './places.js';
import { countsFor, refuseObservable } from './work.js';

const MAX_ERRORS_KEPT = 10;
/** Items that never wait for I/O would otherwise keep the event loop, and so the renewals, from running. */
const YIELD_EVERY_MS = 20;
/** Asking the run reads the clock a second time. This is well inside the margin by which a holder stops early. */
const ASK_EVERY_MS = 0.1;

export interface ForEachPlan<T> {
  places: Places;
  origin: Origin;
  source: ItemSource<T>;
  work: (item: T) => unknown;
  concurrency: number;
  signal?: AbortSignal;
  onError?: (error: unknown, item: T) => unknown;
  log: LogFailure;
}

/**
 * One call of `forEach`. It takes an item only when fewer than `concurrency` are running, and holds no place while
 * it waits for one. Written with callbacks, because each further promise per item costs about a fifth of the speed.
 */
export class ForEach<T> {
  private readonly counts: ItemCounts = { succeeded: 0, failed: 0 };
  private readonly runCounts: ItemCounts;
  private readonly errors: unknown[] = [];
  private running = 0;
  /** Waiting for the source, a place or the event loop. */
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
    this.runCounts = countsFor(plan.origin);
  }

  async execute(): Promise<ItemCounts> {
    const { origin, signal, log } = this.plan;
    const onStop = (): void => this.onStop();
    const stopListening = origin.owner.onStop(onStop);
    signal?.addEventListener('abort', onStop);
    await new Promise<void>((resolve) => {
      this.onSettled = resolve;
      this.onStop();
      this.advance();
    });
    stopListening();
    signal?.removeEventListener('abort', onStop);
    await this.closing;

    const failure = this.errors.length > 0 ? new ItemsFailedError(this.counts, this.errors) : undefined;
    if (this.early) {
      if (failure) log(`Before forEach stopped early, ${failure.message}`, failure);
      throw this.early.reason;
    }
    if (failure) throw failure;
    return this.counts;
  }

  private advance(): void {
    while (!this.isOver && !this.isPaused && this.running < this.plan.concurrency) {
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
    try {
      const next = source.next();
      if (source.isAsync) this.pause(next, (result) => this.offer(result));
      else this.offer(next as IteratorResult<T>);
    } catch (error) {
      this.onSourceFailed(error);
    }
  }

  private offer(next: IteratorResult<T>): void {
    if (typeof next !== 'object' || next === null) {
      return this.onSourceFailed(
        invalidOption("The iterator's result", next, 'an object with done and value'),
      );
    }
    if (next.done) this.isOver = true;
    if (this.isOver) return;
    const { places, origin } = this.plan;
    const item = next.value as T;
    const turn = places.take(origin);
    if (turn) return this.start(item, turn);
    const waited = new Promise<Turn | undefined>((resolve) => {
      const giveUp = places.wait(origin, resolve);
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

  private start(item: T, turn: Turn): void {
    const now = performance.now();
    if (now >= this.askAt) {
      this.askAt = now + ASK_EVERY_MS;
      this.mustYield = now >= this.yieldAt;
      this.stopIfTold();
    }
    if (this.isOver) return this.plan.places.end(turn);
    this.running++;
    let result: unknown;
    try {
      result = frames.run(turn, this.plan.work, item);
    } catch (error) {
      result = Promise.reject(error);
    }
    Promise.resolve(result).then(
      (value) => {
        const refusal = refuseObservable(value);
        if (refusal) return this.onFailed(refusal, item, turn);
        this.counts.succeeded++;
        this.runCounts.succeeded++;
        this.finish(turn);
      },
      (error: unknown) => this.onFailed(error, item, turn),
    );
  }

  private onFailed(error: unknown, item: T, turn: Turn): void {
    const { onError } = this.plan;
    this.counts.failed++;
    this.runCounts.failed++;
    if (!onError) {
      this.keep(error);
      return this.finish(turn);
    }
    void new Promise((resolve) => resolve(frames.run(turn, onError, error, item)))
      .catch((thrown: unknown) => this.keep(thrown))
      .then(() => this.finish(turn));
  }

  private keep(error: unknown): void {
    if (this.errors.length < MAX_ERRORS_KEPT) this.errors.push(error);
  }

  private finish(turn: Turn): void {
    this.running--;
    this.plan.places.end(turn);
    this.advance();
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
    const runReason = origin.owner.stopReason();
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
