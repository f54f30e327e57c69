import type { Run } from './run.js';

/** This instance's runs, by claim id, until `finished` has been emitted for them. */
export class UnreportedRuns {
  private readonly runs = new Map<string, Run | WeakRef<Run>>();
  private readonly collected = new FinalizationRegistry<string>((claimId) => this.runs.delete(claimId));

  add(claimId: string, run: Run): void {
    this.runs.set(claimId, run);
  }

  /**
   * Call it for a run that has outlived its lease. The job may never end, and another instance may record its loss, so
   * the run would stay here for ever. It is now kept only while something else refers to it.
   */
  holdWeakly(claimId: string, run: Run): void {
    if (!this.runs.has(claimId)) return;
    this.runs.set(claimId, new WeakRef(run));
    this.collected.register(run, claimId);
  }

  hasEnded(claimId: string): boolean {
    const run = this.runs.get(claimId);
    return (run instanceof WeakRef ? run.deref() : run)?.ended ?? false;
  }

  /** Says whether it was there. */
  delete(claimId: string): boolean {
    return this.runs.delete(claimId);
  }
}
