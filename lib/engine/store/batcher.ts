import { LONGEST_TIMER_MS } from '../../core/options/values.js';
import type { Runtime } from '../runtime/runtime.js';
import { Batch, type Decision, type Request } from './batch.js';
import type { DamagedRows } from './damaged-rows.js';
import { EventLoopWatch } from './event-loop-watch.js';
import { type DueRequest, type Reply, RequestQueue } from './request-queue.js';

/**
 * A transaction takes a few round trips, and the event loop may block during each. It must outlast this many blocks.
 */
const BLOCKS_PER_LOCK = 3;
/** The share of a lease for which its row may stay locked, with time left for its holder to renew. */
const LOCK_PER_LEASE = 1 / 3;
/**
 * If the event loop blocks for this share of a deadline, the server may end our transaction before its next statement
 * arrives.
 */
const LONG_BLOCK = 2 / 3;

export interface LeaseLengths {
  /** The longest of the leases that this instance holds. */
  longestLeaseMs(): number;
  /**
   * The length of the key's lease, whichever instance holds it. `undefined` if this instance does not know the task.
   */
  leaseMsOf(key: string): number | undefined;
}

/** Takes all requests to change a row. Renewals have a queue of their own, so that nothing else can hold them up. */
export class Batcher {
  private readonly eventLoop: EventLoopWatch;
  private readonly renewals: RequestQueue;
  private readonly others: RequestQueue;
  /** Their requests wait until the event loop's blocks are short enough to lock their rows. */
  private readonly keysAwaitingShorterBlocks = new Set<string>();

  constructor(
    private readonly runtime: Runtime,
    private readonly leases: LeaseLengths,
    damagedRows: DamagedRows,
    onDecision: (key: string, decision: Decision) => void,
  ) {
    const eventLoop = new EventLoopWatch(
      runtime,
      () => !this.renewals.isEmpty || !this.others.isEmpty || this.expectsLongBlocks(),
      () => this.offerAgain(),
    );
    this.eventLoop = eventLoop;
    this.renewals = new RequestQueue({
      runtime,
      eventLoop,
      damagedRows,
      isForRenewals: true,
      newBatch: (requests) => new Batch(runtime, requests, { renewal: true, lockMs: this.lockMs() }),
      onDecision(key, decision) {
        // A renewal does not settle the row, so one that was due stays due. If the scheduler heard of that, it would
        // ask for another renewal at once.
        if ((decision.index.wakeAt ?? Infinity) > decision.now) onDecision(key, decision);
      },
      onKeyFree: (key) => this.others.sendNow(key),
      onFailure: (error) => this.others.refuseOverdue(error),
    });
    this.others = new RequestQueue({
      runtime,
      eventLoop,
      damagedRows,
      newBatch: (requests) => new Batch(runtime, requests, { lockMs: this.lockMs(requests.keys()) }),
      // A held-back request would lock the row while a renewal needs it: our own, or that of another instance.
      isHeldBack: (key) => this.renewals.has(key) || this.mustAwaitShorterBlocks(key),
      onDecision,
      onKeyFree: (key) => this.renewals.sendNow(key),
    });
  }

  submit<Answer>(request: Request<Answer>): Promise<Reply<Answer>> {
    return (request.renewal ? this.renewals : this.others).submit(request);
  }

  submitDue(queue: string, request: DueRequest): void {
    this.others.submitDue(queue, request);
  }

  /** Whether a request that settles the key's row is waiting or under way. */
  isChanging(key: string): boolean {
    return this.others.has(key);
  }

  /** Call after the runtime has closed. */
  refuseWaiting(): void {
    this.renewals.refuseWaiting();
    this.others.refuseWaiting();
  }

  /**
   * A job may block the event loop for a tenth of its lease. If that comes near a deadline, blocks have to be measured
   * all the time, so that they are known before a row is locked.
   */
  private expectsLongBlocks(): boolean {
    return this.leases.longestLeaseMs() / 10 > LONG_BLOCK * this.runtime.settings.deadlineMs;
  }

  /**
   * Whether the key's requests must wait until the event loop blocks less. A row that we lock stays locked through a
   * block. A job with a long lease may block for long, and must not thereby keep another instance from renewing a short
   * one.
   */
  private mustAwaitShorterBlocks(key: string): boolean {
    const neededMs = this.eventLoop.lastBlockMs / LONG_BLOCK;
    if (neededMs <= this.runtime.settings.deadlineMs) return false;
    if (neededMs <= this.leaseMsOf(key) * LOCK_PER_LEASE || !this.expectsLongBlocks()) return false;
    this.keysAwaitingShorterBlocks.add(key);
    return true;
  }

  private offerAgain(): void {
    for (const key of this.keysAwaitingShorterBlocks) this.others.sendNow(key);
    this.keysAwaitingShorterBlocks.clear();
  }

  private leaseMsOf(key: string): number {
    return this.leases.leaseMsOf(key) ?? this.runtime.settings.leaseMs;
  }

  /**
   * How long the server should let our transaction be silent, if the default of one deadline is too short. A job with a
   * long lease may block the event loop for longer than that. So the limit grows with the recent blocks, up to a third
   * of our longest lease, and of the lease of each of `sharedKeys`, which other instances may have to renew.
   */
  private lockMs(sharedKeys: Iterable<string> = []): number | undefined {
    const { deadlineMs } = this.runtime.settings;
    const neededMs = BLOCKS_PER_LOCK * this.eventLoop.recentBlockMs;
    if (neededMs <= deadlineMs) return undefined;
    const leasesMs = [this.leases.longestLeaseMs(), ...Array.from(sharedKeys, (key) => this.leaseMsOf(key))];
    const lockMs = Math.min(neededMs, Math.min(...leasesMs) * LOCK_PER_LEASE, LONGEST_TIMER_MS);
    return lockMs > deadlineMs ? lockMs : undefined;
  }
}
