import { LONGEST_TIMER_MS } from '../../core/options/values.js';
import type { Runtime } from '../runtime/runtime.js';
import { Batch, type Decision, type Request } from './batch.js';
import type { DamagedRows } from './damaged-rows.js';
import { Patience } from './patience.js';
import { type Reply, RequestQueue } from './request-queue.js';

/** How many blocks of the event loop an open transaction must outlast. */
const BLOCKS_PER_LOCK = 3;
/** The share of a lease for which its row may stay locked, with time left for its holder to renew. */
const LOCK_PER_LEASE = 1 / 3;
/** A block of this share of a deadline, and a round trip, may be more than the server waits for. */
const LONG_BLOCK = 2 / 3;

export interface LeaseLengths {
  /** Of those that this instance holds. */
  longestLeaseMs(): number;
  /** Whoever holds the key, as far as this instance knows. */
  leaseMsOf(key: string): number | undefined;
}

/** Takes all requests to change a row. Renewals have a queue of their own, so that nothing else can hold them up. */
export class Batcher {
  private readonly patience: Patience;
  private readonly renewals: RequestQueue;
  private readonly others: RequestQueue;
  /** Their requests wait until the event loop's blocks are short enough to lock their rows. */
  private readonly keysAwaitingCalm = new Set<string>();

  constructor(
    private readonly runtime: Runtime,
    private readonly leases: LeaseLengths,
    damagedRows: DamagedRows,
    onDecision: (key: string, decision: Decision) => void,
  ) {
    const patience = new Patience(
      runtime,
      () => !this.renewals.isEmpty || !this.others.isEmpty || this.expectsLongBlocks(),
      () => this.offerAgain(),
    );
    this.patience = patience;
    this.renewals = new RequestQueue({
      runtime,
      patience,
      damagedRows,
      isForRenewals: true,
      newBatch: (requests) => new Batch(runtime, requests, { renewal: true, lockMs: this.lockMs() }),
      onDecision(key, decision) {
        // A row that is due stays due after a renewal. To report that would only bring on the next one.
        if ((decision.index.wakeAt ?? Infinity) > decision.now) onDecision(key, decision);
      },
      onKeyFree: (key) => this.others.hurry(key),
      onFailure: (error) => this.others.refuseOverdue(error),
    });
    this.others = new RequestQueue({
      runtime,
      patience,
      damagedRows,
      newBatch: (requests) => new Batch(runtime, requests, { lockMs: this.lockMs(requests.keys()) }),
      // They would lock the row against our own renewal, or against that of another instance.
      isHeldBack: (key) => this.renewals.has(key) || this.awaitsCalm(key),
      onDecision,
      onKeyFree: (key) => this.renewals.hurry(key),
    });
  }

  submit<Answer>(request: Request<Answer>): Promise<Reply<Answer>> {
    return (request.renewal ? this.renewals : this.others).submit(request);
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

  /** A lease is kept through blocks of a tenth of it. Those near a deadline must be known before a row is locked. */
  private expectsLongBlocks(): boolean {
    return this.leases.longestLeaseMs() / 10 > LONG_BLOCK * this.runtime.settings.deadlineMs;
  }

  /** A row stays locked through a block. One job's long lease is no excuse to do that to the key of a short one. */
  private awaitsCalm(key: string): boolean {
    const neededMs = this.patience.lastBlockMs / LONG_BLOCK;
    if (neededMs <= this.runtime.settings.deadlineMs) return false;
    if (neededMs <= this.leaseMsOf(key) * LOCK_PER_LEASE || !this.expectsLongBlocks()) return false;
    this.keysAwaitingCalm.add(key);
    return true;
  }

  private offerAgain(): void {
    for (const key of this.keysAwaitingCalm) this.others.hurry(key);
    this.keysAwaitingCalm.clear();
  }

  private leaseMsOf(key: string): number {
    return this.leases.leaseMsOf(key) ?? this.runtime.settings.leaseMs;
  }

  /**
   * The server ends a transaction that is silent for a deadline, and a job with a long lease may block for longer. So
   * the limit follows the blocks, as far as such a lease excuses them, and the leases of `sharedKeys` can bear it.
   */
  private lockMs(sharedKeys: Iterable<string> = []): number | undefined {
    const { deadlineMs } = this.runtime.settings;
    const neededMs = BLOCKS_PER_LOCK * this.patience.recentBlockMs;
    if (neededMs <= deadlineMs) return undefined;
    const leasesMs = [this.leases.longestLeaseMs(), ...Array.from(sharedKeys, (key) => this.leaseMsOf(key))];
    const lockMs = Math.min(neededMs, Math.min(...leasesMs) * LOCK_PER_LEASE, LONGEST_TIMER_MS);
    return lockMs > deadlineMs ? lockMs : undefined;
  }
}
