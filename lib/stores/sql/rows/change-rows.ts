import { damageOf } from '../../../core/row/damage.js';
import type { Entry } from '../../../core/row/entries.js';
import { UNSETTLED } from '../../../core/row/row-index.js';
import { staleFences } from '../../../core/row/fences.js';
import type { TaskRow } from '../../../core/row/task-row.js';
import type {
  ChangeOptions,
  ChangeStatus,
  ChangeTarget,
  Decide,
  DueRows,
  RowWrite,
} from '../../../core/store/task-store.js';
import { takeOverCheckpoints } from '../checkpoints.js';
import { writeEntries } from '../entries.js';
import { readInboxes, takeEntries } from '../inbox/read-inbox.js';
import { writePlaces } from '../limits/limit-table.js';
import { takeRounds } from '../limits/take-round.js';
import { BEGIN, COMMIT, ROLLBACK, type Script } from '../script.js';
import type { Layout } from './layout.js';
import { lockRows } from './lock-rows.js';
import { moveFences } from './move-fences.js';
import { hasFlag, isOurs, readRow } from './read-row.js';
import { type Decision, writeRows } from './write-rows.js';

/** One change's dealings with the tables of entries. */
export interface HistoryUse {
  /** A write to one has failed lately. Whoever waits for such a table with task rows locked keeps their renewals out. */
  inDoubt: boolean;
  /** Both are set by the script, once it has sent entries. */
  stage?: 'trying' | 'writing';
  entries?: Entry[];
}

export interface ChangeRowsOptions extends ChangeOptions {
  /** Called for a key that is busy by its fence, although a lease that could have passed that fence is over. */
  onStaleFence?(key: string): void;
}

/**
 * Usually two round trips for any number of keys: begin and lock, then write and commit. It adds the due rows that it
 * finds to `targets`, and then takes their search out of `options`.
 */
export function* changeRows(
  layout: Layout,
  targets: ChangeTarget[],
  decide: Decide,
  history: HistoryUse,
  options: ChangeRowsOptions,
): Script<ChangeStatus[]> {
  const statuses = new Map<string, ChangeStatus>();
  for (const { key, create } of targets) {
    const misfit = layout.keyRules.misfit(key);
    if (misfit) statuses.set(key, create ? misfit : 'missing');
  }
  if (statuses.size < targets.length || options.due?.length)
    yield* changeStorable(layout, targets, decide, statuses, history, options);
  return targets.map(({ key }) => statuses.get(key)!);
}

function* changeStorable(
  layout: Layout,
  targets: ChangeTarget[],
  decide: Decide,
  statuses: Map<string, ChangeStatus>,
  history: HistoryUse,
  options: ChangeRowsOptions,
  opening = [BEGIN],
): Script<void> {
  const storable = targets.filter(({ key }) => !statuses.has(key));
  const { now, rows, found } = yield* lockRows(layout, storable, statuses, options, opening);
  const searches = options.due ?? [];
  for (const [position, { keys, nextAt }] of found.entries()) {
    const due = searches[position]!;
    if (due.round) continue;
    const asked = new Set(targets.map(({ key }) => key));
    const further = keys.filter((key) => !asked.has(key));
    due.onFound(further, keys.length === due.limit, nextAt);
    targets.push(...further.map((key) => ({ key, create: false })));
    // The column may have been widened since our boot. We could neither renew nor release such a key.
    for (const key of further) if (layout.keyRules.misfit(key)) statuses.set(key, 'missing');
  }
  options.due = searches.filter(({ round }) => round);
  const inboxes = yield* readInboxes(layout, rows);
  const decisions: Decision[] = [];
  for (const { key, create } of targets) {
    if (statuses.has(key)) continue;
    const stored = rows.get(key)!;
    const inbox = inboxes?.get(key);
    if (!isOurs(stored) && !((create || inbox) && hasFlag(stored))) {
      statuses.set(key, create ? layout.keyRules.setting(key) : 'missing');
      continue;
    }
    const row = readRow(layout, stored);
    if (inbox) row.inbox = inbox;
    statuses.set(key, 'done');
    const write = decide(row, now) ?? (isOurs(stored) ? undefined : adoption(row));
    if (write) decisions.push({ row, write });
  }

  const entries = decisions.flatMap(({ write }) => (write === 'delete' ? [] : write.entries));
  history.entries = entries;
  if (entries.length > 0 && !history.stage && (history.inDoubt || decisions.some(recordsUnderRun))) {
    // Lets go of the rows, sees whether the entries could be written, and locks the rows again. That is one round
    // trip, because in a gap between two, other instances would mostly take a row that shards keep busy.
    history.stage = 'trying';
    const trial = [ROLLBACK, BEGIN, ...writeEntries(layout, entries), ROLLBACK, BEGIN];
    for (const { key } of targets) if (!layout.keyRules.misfit(key)) statuses.delete(key);
    return yield* changeStorable(layout, targets, decide, statuses, history, options, trial);
  }

  let fences = yield* moveFences(layout, decisions);
  for (const { row } of decisions.filter((each) => fences.busy.has(each.row.key))) {
    statuses.set(row.key, 'busy');
    if (!damageOf(row) && staleFences(row, now).length > 0) options.onStaleFence?.(row.key);
  }
  const allowed = decisions.filter(({ row }) => !fences.busy.has(row.key));
  const startOver = (): Script<void> => writeNothing(allowed, searches, statuses);
  const decidedAgain = yield* takeOverCheckpoints(layout, allowed, decide, now);
  if (decidedAgain === undefined) return yield* startOver();
  if (decidedAgain > 0) {
    // A checkpoint can keep a sharded run going that would have ended, and its fence must then stay.
    fences = yield* moveFences(layout, allowed);
    if (fences.busy.size > 0) return yield* startOver();
  }

  // Rounds come last, because they count on the slots that the other writes free. They are played once.
  options.due = undefined;
  const rounds = yield* takeRounds(searches, found, {
    layout,
    decide,
    locked: { now, rows },
    taken: statuses,
    alongside: allowed,
    onStatus(key, status) {
      if (!statuses.has(key)) targets.push({ key, create: false });
      statuses.set(key, status);
    },
  });
  allowed.push(...rounds.decisions);
  const writes = allowed.flatMap(({ write }) => (write === 'delete' ? [] : [write]));
  if (rounds.decisions.length > 0) history.entries = writes.flatMap((write) => write.entries);
  const taken = writes.flatMap((write) => write.taken ?? []);
  if (taken.length > 0 && !(yield* takeEntries(layout, taken))) return yield* startOver();
  const places = writePlaces(
    layout,
    writes.flatMap(({ calls }) => calls ?? []),
    rounds.moves,
    now,
  );

  const trips = writeRows(layout, allowed, now);
  const last = trips.pop() ?? [];
  if (history.entries.length > 0) history.stage = 'writing';
  for (const trip of trips) yield trip;
  yield [...last, ...fences.statements, ...rounds.statements, ...places, COMMIT];
}

/** Rolls the change back, and has its callers try again. */
function* writeNothing(
  decisions: Decision[],
  searches: DueRows[],
  statuses: Map<string, ChangeStatus>,
): Script<void> {
  for (const { row } of decisions) statuses.set(row.key, 'busy');
  for (const { round } of searches) if (round) round.isLost = true;
  yield [ROLLBACK];
}

/** Such as a tick that the run makes us skip. Even one wait for the history could then outlast a short lease. */
function recordsUnderRun({ row, write }: Decision): boolean {
  const { holder } = row.state;
  if (!holder || write === 'delete') return false;
  return write.entries.length > 0 && write.state.holder?.claimId === holder.claimId;
}

/** Makes the row ours and due for a look, like a row that we inserted. */
function adoption({ controls, state }: TaskRow): RowWrite {
  return { controls, state, entries: [], index: UNSETTLED };
}
