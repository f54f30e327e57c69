// Bugs that cost a healthy holder its lease, and one in what follows when several have lost theirs.
export const LEASE_FAULTS = [
  {
    name: 'a renewal settles the row, and so needs the history',
    theme: 'leases',
    check: 'healthy-holder-unharmed',
    edits: [['engine/store/batch.ts', '(this.options.renewal ? renewal : transition)(', 'transition(']],
  },
  {
    name: 'a renewal waits in one queue with other requests',
    theme: 'leases',
    check: 'healthy-holder-unharmed',
    edits: [['engine/store/batcher.ts', '(request.renewal ? this.renewals : this.others)', 'this.others']],
  },
  {
    name: 'a blocked event loop counts against the store',
    theme: 'leases',
    check: 'healthy-holder-unharmed',
    edits: [['core/store/deadline.ts', 'STEPS_PER_DEADLINE = 20', 'STEPS_PER_DEADLINE = 1']],
  },
  {
    name: 'renewals leave no room for a job that works in slices',
    theme: 'leases',
    check: 'healthy-holder-unharmed',
    edits: [['engine/run/lease-keeper.ts', 'RENEWALS_PER_LEASE = 6', 'RENEWALS_PER_LEASE = 2']],
  },
  {
    name: 'a second late success hides the first',
    theme: 'lateSuccesses',
    check: 'once-per-tick',
    edits: [['core/machine/work/work.ts', '(state.madeGood ?? []).filter((id) => id !== workId)', '[]']],
  },
];
