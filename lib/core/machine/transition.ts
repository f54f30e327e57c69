// The state machine. A task is one row, and everything that happens to it is a transition: a pure function from the
// row, some requests and the store's time to the next row. A store only has to apply that atomically.
//
// A transition first settles the row, which does what time alone has brought about: leases run out, and ticks come.
// It then applies the row's entries in the inbox, and the requests, which are claims, releases and commands. Last it
// works out the row's index, from which stores learn when the row next needs a look. No instance has a special role, so
// any of them may settle any row.
import { callsOf, freedSlot } from '../limits/queues.js';
import { damageBehind, DamagedRowError, damageOf } from '../row/damage.js';
import type { RowIndex } from '../row/row-index.js';
import type { Damage, TaskRow } from '../row/task-row.js';
import type { RowWrite } from '../store/task-store.js';
import { askForOwed } from './chains/following.js';
import { type Actor, Draft, type Notice } from './draft.js';
import { indexRow } from './index-row.js';
import { entriesOf } from './retention.js';
import { forgetIfIdle, markOverdue, settle } from './settle.js';
import { dropWaitingShards } from './shards/end-shard.js';
import { leasesOf } from './shards/sharded-run.js';
import { retireIfFinished } from './stored/one-time.js';
import { markEnded } from './ticks/timing.js';
import { takeInbox } from './stored/take-inbox.js';
import type { Liveness } from './ticks/liveness.js';
import { dropCheckpoints } from './work/checkpoints.js';
import { storeFailures } from './work/failures.js';
import { settleRestart } from './work/keep-running.js';

/** One request to the state machine. It edits the draft, and returns its answer. */
export interface Step<Answer> {
  (draft: Draft): Answer;
  /** Makes a damaged row usable. Without a step that has this, `transition` refuses one. */
  onDamage?: (draft: Draft, damage: Damage) => void;
  /** Lets the transition decide on entries in the inbox that would take a declared key over. */
  liveness?: Liveness;
}

export interface Transition {
  write: RowWrite | 'delete' | undefined;
  /** In the order of the steps. */
  answers: unknown[];
  /** More entries wait in the inbox than one change can take. The steps were not applied, and must be sent again. */
  isBehind?: boolean;
  notices: Notice[];
  /** Empty for a row that is deleted. */
  index: Partial<RowIndex>;
}

/** What becomes of a row when these requests reach it at `now`. It leaves `row` untouched. */
export function transition(row: TaskRow, steps: Step<unknown>[], now: number, actor: Actor): Transition {
  const draft = new Draft(row, now, actor);
  const repair = steps.find((step) => step.onDamage);
  const damage = damageOf(row) ?? (repair && tryToSettle(new Draft(row, now, actor)));
  if (damage) {
    if (!repair) throw new DamagedRowError(row.key, damage);
    repair.onDamage?.(draft, damage);
  }
  // Makes sure that a new row is written, because its stored index is a placeholder.
  draft.state.sequence ??= 0;
  settle(draft);
  const { inbox } = row;
  const taken = inbox && takeInbox(draft, inbox.entries, steps.find((step) => step.liveness)?.liveness);
  const isBehind = inbox?.hasMore && taken!.length === inbox.entries.length;
  const answers = isBehind ? [] : steps.map((step) => step(draft));
  // One of the steps may have cancelled a sharded run.
  dropWaitingShards(draft);
  settleRestart(draft);
  const handler = (draft.state.stored ?? row.state.stored ?? row.state.holder)?.handler;
  storeFailures(draft, handler);
  askForOwed(draft);
  const { state, controls, notices } = draft;
  // A later request in the same batch has put a removed row to use again.
  if (state.holder || state.declaration || state.feed) draft.deleted = false;
  retireIfFinished(draft);
  if (!state.declaration || state.stored) notices.push({ type: 'undeclared' });
  if (handler !== undefined) notices.unshift({ type: 'stored', handler });
  const freed = freedSlot(row.state, state);
  if (freed !== undefined) notices.push({ type: 'slot-freed', queue: freed });
  // The sequence then shows up to when the schedule has passed, in case the store's clock turns out to have been ahead.
  if (state.nextTickAt !== row.state.nextTickAt)
    state.sequence = Math.max(state.sequence ?? 0, now * 1000 - 1);
  // One of the steps may have changed the bounds.
  markEnded(draft);
  markOverdue(draft);
  forgetIfIdle(draft);
  const dropped = dropCheckpoints(draft);
  const entries = entriesOf(draft);
  const hasEntries = entries.length > 0 || Boolean(taken?.length) || dropped !== undefined;
  if (draft.deleted && !hasEntries) return { write: 'delete', answers, isBehind, notices, index: {} };
  // A store cannot delete a row and write entries in one change. So the row stays, and is due to be deleted at once.
  if (draft.deleted) state.forgetAt = now;

  const index = indexRow(draft);
  const mustWrite = damage || row.isEdited || hasEntries || hasChanged(draft);
  const calls = callsOf(row.state, state, index, now);
  const { checkpointsToRead } = draft;
  const write = mustWrite
    ? { controls, state, index, entries, taken, calls, dropped, checkpointsToRead }
    : undefined;
  return { write, answers, isBehind, notices, index };
}

/**
 * A transition for steps that only renew leases. The row is not settled, because that can make records, and a lease
 * must survive a history that takes no writes. Ticks that pass meanwhile are left to the next `transition`.
 */
export function renewal(row: TaskRow, steps: Step<unknown>[], now: number, actor: Actor): Transition {
  const damage = damageOf(row);
  if (damage) throw new DamagedRowError(row.key, damage);
  const draft = new Draft(row, now, actor);
  const answers = steps.map((step) => step(draft));
  const { state, controls } = draft;
  const index = indexRow(draft);
  const isSame = JSON.stringify(leasesOf(state)) === JSON.stringify(leasesOf(row.state));
  const write = isSame ? undefined : { controls, state, index, entries: [], holderOnly: true as const };
  return { write, answers, notices: [], index };
}

/** A row can have fields of the right types that make no sense together, and only using it shows that. */
function tryToSettle(draft: Draft): Damage | undefined {
  try {
    settle(draft);
    return undefined;
  } catch (thrown) {
    return damageBehind(thrown);
  }
}

function hasChanged({ row, state, controls }: Draft): boolean {
  const controlsChanged = [row.controls, row.applied].some(
    ({ paused, cronOverride }) => paused !== controls.paused || cronOverride !== controls.cronOverride,
  );
  return controlsChanged || JSON.stringify(state) !== JSON.stringify(row.state);
}
