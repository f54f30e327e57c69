import { TaskLockError } from '../core/task-lock.error.js';
import type { ItemCounts } from '../core/run.types.js';
import { quote } from '../core/text.js';
import { invalidOption, readFields, readInteger } from '../core/options/values.js';
import { frames } from '../engine/run/run-context.js';
import { ForEach } from './for-each.js';
import { type Items, ItemSource } from './item-source.js';
import { own } from './owned-promise.js';
import { AppOwner } from './owner.js';
import { type PoolOptions, resolvePoolOptions } from './pool-options.js';
import { type Origin, originOfCaller, Semaphore, Permit } from './semaphore.js';
import { checkFunction, countsFor, refuseObservable } from './work.js';

export interface ForEachOptions<T> {
  /** Lowers the pool's `concurrency` for this call. It cannot raise it. */
  concurrency?: number;
  /** Stops the call as the run's own signal does. */
  signal?: AbortSignal;
  /** Called for each item that fails, and awaited. Unless it throws, the failure no longer rejects the call. */
  onError?: (error: unknown, item: T) => unknown;
}

/**
 * Limits how much asynchronous work runs at once. Work that is handed over inside a run belongs to it: the lock is
 * kept until the work settles, awaited or not, and none starts once the run's signal has aborted.
 */
export class WorkerPool {
  private readonly semaphore: Semaphore;
  private readonly app: AppOwner;
  /** @internal */
  readonly name: string;

  /** For unit tests. An app injects its pools, so that shutdown waits for them. */
  constructor(options?: PoolOptions);
  /** @internal */
  constructor(options: unknown, name: string, app: AppOwner);
  constructor(options: unknown = {}, name?: string, app = new AppOwner(console.error)) {
    const label = name === undefined ? 'an unnamed pool' : `pool ${quote(name)}`;
    this.semaphore = new Semaphore(resolvePoolOptions(options), label);
    this.name = name ?? 'default';
    this.app = app;
  }

  /** @internal */
  get active(): number {
    return this.semaphore.active;
  }

  /** @internal */
  get queued(): number {
    return this.semaphore.queued;
  }

  /** Runs `work` when the pool has room. Inside a run, a failure that nobody awaits or catches fails the run. */
  run<T>(work: () => T | Promise<T>): Promise<T> {
    const origin = originOfCaller(this.app);
    return own(origin.owner, this.runWithPermit(origin, work));
  }

  /**
   * Tries every item, and takes each only when it can start. Once the started items have settled, it rejects with
   * `ITEMS_FAILED` if any failed, or with the signal's reason or the iterator's error if it stopped early.
   */
  forEach<T>(
    items: Iterable<T> | AsyncIterable<T>,
    work: (item: T) => unknown,
    options: ForEachOptions<T> = {},
  ): Promise<ItemCounts> {
    const origin = originOfCaller(this.app);
    return own(origin.owner, this.runEach(origin, items, work, options));
  }

  private async runWithPermit<T>(origin: Origin, work: () => T | Promise<T>): Promise<T> {
    checkFunction('The work given to run', work);
    throwIfStopped(origin);
    const permit = this.semaphore.take(origin) ?? this.whenFull(origin) ?? (await this.waitForPermit(origin));
    try {
      throwIfStopped(origin);
      return await perform(permit, work, countsFor(origin));
    } finally {
      this.semaphore.end(permit);
    }
  }

  private whenFull(origin: Origin): Permit | undefined {
    const { whenFull, maxConcurrency, queueCapacity } = this.semaphore.limits;
    if (!this.semaphore.isFull || whenFull === 'wait') return undefined;
    if (whenFull === 'caller-runs') return new Permit(this.semaphore, origin, false);
    countsFor(origin).failed++;
    throw new TaskLockError(
      'QUEUE_FULL',
      `Pool ${quote(this.name)} is full: ${maxConcurrency} running, and its queueCapacity of ${queueCapacity} ` +
        'waiting. Raise queueCapacity, or hand the work over with forEach, which waits.',
    );
  }

  private waitForPermit(origin: Origin): Promise<Permit> {
    return new Promise((resolve, reject) => {
      const stopListening = origin.owner.onStop(() => {
        giveUp();
        reject(origin.owner.stopReason());
      });
      const giveUp = this.semaphore.wait(origin, (permit) => {
        stopListening();
        resolve(permit);
      });
    });
  }

  private async runEach<T>(
    origin: Origin,
    items: Items<T>,
    work: (item: T) => unknown,
    options: ForEachOptions<T>,
  ): Promise<ItemCounts> {
    const { semaphore } = this;
    readFields('the options of forEach', options, ['concurrency', 'signal', 'onError']);
    const { concurrency = Infinity, signal, onError } = options;
    checkFunction('The work given to forEach', work);
    if (onError !== undefined) checkFunction('onError', onError);
    if (signal !== undefined && typeof signal?.addEventListener !== 'function') {
      throw invalidOption('signal', signal, 'an AbortSignal, such as controller.signal');
    }
    const limit = concurrency === Infinity ? Infinity : readInteger('concurrency', concurrency, 1);
    return new ForEach({
      semaphore,
      origin,
      source: new ItemSource(items),
      work,
      concurrency: Math.min(limit, semaphore.limits.concurrency),
      signal,
      onError,
      log: this.app.log,
    }).execute();
  }
}

function throwIfStopped({ owner }: Origin): void {
  const reason = owner.stopReason();
  if (reason) throw reason;
}

async function perform<T>(permit: Permit, work: () => T | Promise<T>, counts: ItemCounts): Promise<T> {
  try {
    const value = await frames.run(permit, work);
    const refusal = refuseObservable(value);
    if (refusal) throw refusal;
    counts.succeeded++;
    return value;
  } catch (error) {
    counts.failed++;
    throw error;
  }
}
