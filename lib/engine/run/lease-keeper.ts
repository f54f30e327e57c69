import type { CancelTimer } from '../../core/clock.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Lease } from './lease.js';

const RENEWALS_PER_LEASE = 6;
const REPORT_EVERY_MS = 1000;

/** Renews all of this instance's leases at the same moment, so that they share one call to the store. */
export class LeaseKeeper {
  private readonly leases = new Map<string, Set<Lease>>();
  private nextRoundAt = Infinity;
  private cancelTimer?: CancelTimer;
  private isReportPlanned = false;

  constructor(private readonly runtime: Runtime) {}

  add(lease: Lease): void {
    this.leases.set(lease.key, (this.leases.get(lease.key) ?? new Set<Lease>()).add(lease));
    this.planRound(lease);
    this.planReport();
    lease.renewIfSlow();
  }

  delete(lease: Lease): void {
    const ofKey = this.leases.get(lease.key);
    ofKey?.delete(lease);
    if (ofKey?.size === 0) this.leases.delete(lease.key);
  }

  has(key: string): boolean {
    return this.leases.has(key);
  }

  leaseMsOf(key: string): number | undefined {
    const [lease] = this.leases.get(key) ?? [];
    return lease?.terms.leaseMs;
  }

  longestLeaseMs(): number {
    let longest = 0;
    for (const ofKey of this.leases.values()) {
      for (const { terms } of ofKey) longest = Math.max(longest, terms.leaseMs);
    }
    return longest;
  }

  /** Renews at once if we hold the key, which is how a holder hears of a cancel. Says whether we do. */
  renewKey(key: string): boolean {
    for (const lease of this.leases.get(key) ?? []) lease.renew();
    return this.has(key);
  }

  private planRound({ terms }: Lease): void {
    const delayMs = terms.leaseMs / RENEWALS_PER_LEASE;
    const dueAt = this.runtime.clock.monotonic() + delayMs;
    if (dueAt >= this.nextRoundAt) return;
    this.cancelTimer?.();
    this.nextRoundAt = dueAt;
    this.cancelTimer = this.runtime.setTimer(delayMs, () => this.renewAll());
  }

  /**
   * Sends new progress and item counts once a second. They go as renewals, because any other write could lock the row
   * just when a renewal needs it.
   */
  private planReport(): void {
    if (this.isReportPlanned) return;
    this.isReportPlanned = true;
    const report = (): void => {
      this.isReportPlanned = false;
      for (const ofKey of this.leases.values())
        for (const lease of ofKey) if (lease.hasNewProgress) lease.renew();
      if (this.leases.size > 0) this.planReport();
    };
    this.runtime.setTimer(REPORT_EVERY_MS, report, 'routine');
  }

  private renewAll(): void {
    this.nextRoundAt = Infinity;
    for (const ofKey of this.leases.values()) {
      for (const lease of ofKey) {
        lease.renew();
        this.planRound(lease);
      }
    }
  }
}
