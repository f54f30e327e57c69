// Loosens two runs and lets go of one. Prints which ids are left once that one's has been dropped.
import { UnreportedRuns } from '../../lib/engine/run/unreported-runs.js';
import { waitFor } from '../support/wait-for.mjs';

const unreported = new UnreportedRuns();
const runs: Record<string, any> = { forgotten: {}, live: {} };
for (const claimId of Object.keys(runs)) {
  unreported.add(claimId, runs[claimId]);
  unreported.holdWeakly(claimId, runs[claimId]);
}
delete runs.forgotten;

function hasShrunk() {
  globalThis.gc();
  return unreported['runs'].size === Object.keys(runs).length;
}
await waitFor(hasShrunk, 'an id to be dropped', { timeoutMs: 10_000 });
console.log(
  JSON.stringify({ hasForgotten: unreported.delete('forgotten'), hasLive: unreported.delete('live') }),
);
