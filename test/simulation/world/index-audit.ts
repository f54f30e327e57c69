// Stores search only a row's index. So whatever the state machine or `health()` would find in the row, the index has to
// lead them there by then. Unlike the checks in `checks/`, this one asks the library, at times that a seed may never
// reach.
import { claimShard } from '../../../lib/core/machine/shards/claim-shard.js';
import { claimPending } from '../../../lib/core/machine/leases/claim.js';
import { transition } from '../../../lib/core/machine/transition.js';
import { claimRestart } from '../../../lib/core/machine/work/keep-running.js';
import { type RowIndex, STATUS_FLAGS } from '../../../lib/core/row/row-index.js';
import type { TaskRow } from '../../../lib/core/row/task-row.js';
import { problemsOf } from '../../../lib/core/views/problems.js';
import { settledDraft } from '../../../lib/core/views/task-views.js';
import type { World } from './world.js';

const HOUR_MS = 3_600_000;
const ACTOR = { bootId: '', instanceId: '', leaseMs: 1000, keepMs: HOUR_MS, maxRuns: 1000, newId: () => '' };
const TERMS = { timeoutMs: 1000, leaseMs: 1000, minHoldMs: 0 };

/** @param writtenAt On the store's clock. */
export function auditIndex({ ledger, now }: World, row: TaskRow, index: RowIndex, writtenAt: number) {
  const { wakeAt = Infinity, problemAt = Infinity, passedAt = 0, status, owner } = index;
  const report = (what: string | undefined, at: number) =>
    what &&
    ledger.violate(
      'index-hides-nothing',
      `${row.key}: the index of ${ledger.time(now)} hides ${what} at ${ledger.time(at)}`,
    );

  const lastAsleepAt = Math.min(wakeAt - 1, writtenAt + HOUR_MS);
  if (lastAsleepAt >= writtenAt) report(workAt(row, lastAsleepAt), lastAsleepAt);

  // `health()` reads every row that is held.
  if (status & STATUS_FLAGS.running) return;
  const lastWellAt = Math.min(lastAsleepAt, problemAt - 1);
  // If the store's clock is ahead, it will come back to the true time.
  const times = ledger.storeTime(now) > now ? [lastWellAt, Math.floor(now)] : [lastWellAt];
  for (const at of times.filter(
    (each) => Math.max(passedAt, Math.min(writtenAt, now - 1)) <= each && each <= lastWellAt,
  ))
    report(problemOf(row, owner, at), at);
}

/** What an instance that has the task would do, if it looked. */
function workAt(row: TaskRow, at: number) {
  const { declaration, stored, overdue, holder } = row.state;
  const claim = (draft) =>
    declaration?.shards
      ? claimShard(draft, '', TERMS)
      : claimPending(draft, '', TERMS, undefined, stored?.handler);
  const restart = (draft) => claimRestart(draft, '', TERMS);
  const { write, notices } = transition(row, [declaration?.keepRunning ? restart : claim], at, ACTOR);
  // Under a run they are not needed yet, and its end asks for them.
  if (!holder && notices.some(({ type }) => type === 'owed')) return 'successes that wait in the feed';
  if (write === 'delete') return 'a row to delete';
  if (write?.entries.length) return `a ${write.entries[0].status} record to write`;
  return write?.state.overdue && !overdue ? 'work that is overdue' : undefined;
}

/** `health()` also reads the rows whose owner is not live, so here it is the only one that is. */
function problemOf(row: TaskRow, owner: string, at: number) {
  const live = new Set([owner]);
  return problemsOf(settledDraft(row, at, ACTOR), { at, bootIds: live, handlers: live })[0]?.code;
}
