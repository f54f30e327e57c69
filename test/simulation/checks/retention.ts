// Whether history is kept for as long as the app that ran it wants, whatever the other apps on the store keep.
import { ONE_OFF_KEY } from '../world/plan.js';
import { type Check, wasWiped } from './evidence.js';

export const retentionChecks: Record<string, Check> = {
  *'history-is-kept'({ key, seen, ledger }) {
    // Its history is deleted whenever it is removed.
    if (key === ONE_OFF_KEY) return;
    const owners = ledger.lives.filter(({ keys }) => keys.includes(key));
    const runs = seen.stays('run');
    for (const { entry, from, to } of runs) {
      const { id, sequence, expiresAt, value } = entry;
      // A gap is no one app's, so it may go as soon as any that has the task would let it.
      const claimant = seen.tenures.find(({ holder }) => holder.runId === id)?.life;
      const apps = claimant ? [claimant] : owners;
      const keepMs = Math.min(...apps.map((app) => app.keepMs));
      const maxRuns = Math.min(...apps.map((app) => app.maxRuns));
      if (apps.length === 0 || wasWiped(seen, from, to)) continue;

      if (expiresAt < value.finishedAt + keepMs) yield `${id} expires sooner than its app keeps runs`;
      if (to >= value.startedAt + keepMs) continue;
      const newer = new Set(runs.filter((each) => each.entry.sequence > sequence && each.from <= to));
      if (newer.size < maxRuns)
        yield `${id} was deleted with ${newer.size} newer records, and its app keeps ${maxRuns}`;
    }
  },

  *'history-expires'({ seen, ledger }) {
    for (const { entry, from, to } of seen.entries) {
      if (to === Infinity && Math.max(from, entry.expiresAt) < ledger.plan.calmAt)
        yield `the ${entry.kind} ${entry.id} was still stored, long after it had expired`;
    }
  },
};
