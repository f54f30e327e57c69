import type { ChangeOptions, ChangeStatus, ChangeTarget } from '../../../core/store/task-store.js';
import { type RoundStart, selectLine } from '../limits/take-round.js';
import { ask, BEGIN, COMMIT, optionalNumber, type Reply, type Script, type SqlRow } from '../script.js';
import { selectKeysWithEntries } from '../inbox/read-inbox.js';
import type { Layout } from './layout.js';
import { selectNextWake } from './poll-rows.js';

/** Enough to get in between the short changes of others, and little delay for the rest of the batch. */
const RENEWAL_RETRIES = 12;
const RENEWAL_PAUSE_SECONDS = 0.003;

export interface LockedRows {
  now: number;
  /** By exact name. A loose collation can add rows that were not asked for. */
  rows: Map<string, SqlRow>;
  /** For each of the `due` that were asked for. */
  found: RoundStart[];
}

/**
 * Opens a transaction and locks the targets' rows, adding those to be created. Each target ends up in the result
 * or in `statuses`. When all rows exist and are free, this is one round trip. It starts with the statements in
 * `opening`, of which the last is `BEGIN`.
 */
export function* lockRows(
  layout: Layout,
  targets: ChangeTarget[],
  statuses: Map<string, ChangeStatus>,
  options: ChangeOptions,
  opening: string[],
): Script<LockedRows> {
  const keys = targets.map(({ key }) => key);
  let first = yield* lock(layout, keys, opening, options);
  if (options.renewal) first = yield* lockSkipped(layout, keys, first, options);
  const absent = targets.filter(({ key }) => !first.rows.has(key));
  if (absent.length === 0) return first;

  const newKeys = yield* explainAbsence(layout, absent, statuses, options);
  if (newKeys.length === 0) return first;

  // In a transaction of its own: on MySQL, inserting after a locking read of the missing row invites a deadlock.
  const insertion = [COMMIT, BEGIN, insertRows(layout, newKeys), COMMIT, BEGIN];
  const wanted = keys.filter((key) => !statuses.has(key));
  const second = yield* lock(layout, wanted, insertion, options);
  const lost = wanted.filter((key) => !second.rows.has(key));
  if (lost.length > 0) yield* explainLoss(layout, lost, statuses);
  return second;
}

/**
 * Each round trip costs a turn of the event loop, and a holder whose loop is busy has few to spare. So the server
 * itself tries a renewal's skipped rows again, several times in one trip.
 */
function* lockSkipped(
  layout: Layout,
  keys: string[],
  first: LockedRows,
  options: ChangeOptions,
): Script<LockedRows> {
  const skipped = keys.filter((key) => !first.rows.has(key));
  const pause = layout.dialect.sleep?.(RENEWAL_PAUSE_SECONDS);
  if (skipped.length === 0 || !pause) return first;
  const retry = [layout.lockForRenewal(skipped), pause];
  const retries = Array.from({ length: RENEWAL_RETRIES }, () => retry).flat();
  const again = yield* lock(layout, skipped, retries, options);
  return { ...again, rows: new Map([...first.rows, ...again.rows]) };
}

function* lock(layout: Layout, keys: string[], before: string[], options: ChangeOptions): Script<LockedRows> {
  options.beforeClockRead?.();
  const { due = [] } = options;
  const handlers = due.filter(({ round }) => round).map(({ queue }) => queue);
  const lines = due.map((each) => selectLine(layout, each));
  const selects = [
    // These come first, so that all that follows shows the claims of the round before, at any isolation level.
    ...(handlers.length > 0 ? [layout.lockHandlers(handlers)] : []),
    // What is still to come is read first, so that a row which falls due between the two is not missed by both.
    ...due.flatMap((each) => [selectNextWake(layout, each.queue), layout.lockDue(each)]),
    ...(keys.length > 0 ? [(options.renewal ? layout.lockForRenewal : layout.lockRows)(keys)] : []),
    ...lines.flat(),
  ];
  // The clock comes last, so that it is no earlier than the last write of any row that we get.
  const replies = (yield [...before, ...selects, layout.selectNow + layout.dialect.parameter('')]).slice(
    before.length,
  );
  const now = Number(replies.pop()!.rows[0]!.now);
  const handlerRows = handlers.length > 0 ? replies.shift()!.rows : [];
  const lineReplies = replies.splice(replies.length - lines.flat().length);
  const rows = new Map<string, SqlRow>();
  const keep = (reply: Reply): string[] =>
    reply.rows.map((row) => {
      const key = String(row.name);
      rows.set(key, row);
      return key;
    });
  const found = due.map(({ queue }, position) => ({
    handlerRow: handlerRows.find((row) => row.queue === queue),
    replies: lineReplies.splice(0, lines[position]!.length),
    nextAt: optionalNumber(replies[2 * position]!.rows[0]?.lock_wake_at),
    keys: keep(replies[2 * position + 1]!),
  }));
  if (keys.length > 0) keep(replies.at(-1)!);
  return { now, rows, found };
}

/** A row that was skipped as locked looks like one that is missing. Gives the keys to insert. */
function* explainAbsence(
  layout: Layout,
  absent: ChangeTarget[],
  statuses: Map<string, ChangeStatus>,
  { renewal }: ChangeOptions,
): Script<string[]> {
  const uncreated = renewal ? [] : absent.filter(({ create }) => !create).map(({ key }) => key);
  // The inbox comes first. In the other order, an entry that is applied between the two would be seen by neither.
  const replies = yield [
    ...(uncreated.length > 0 ? [selectKeysWithEntries(layout, uncreated)] : []),
    `SELECT name, CASE WHEN lock_data IS NULL THEN 0 ELSE 1 END AS ours FROM ${layout.tables.config.sql} ` +
      `WHERE name IN (${layout.list(absent.map(({ key }) => key))})`,
  ];
  const { rows } = replies.pop()!;
  const inInbox = new Set(replies[0]?.rows.map(({ name }) => String(name)));
  const isOurs = new Map(rows.map((row) => [String(row.name), Number(row.ours) === 1]));
  const newKeys = [];
  for (const { key, create } of absent) {
    const refusal = layout.keyRules.cannotInsert(key);
    if (!create && (refusal || !inInbox.has(key))) statuses.set(key, isOurs.get(key) ? 'busy' : 'missing');
    else if (isOurs.has(key)) statuses.set(key, 'busy');
    else if (refusal) statuses.set(key, refusal);
    else newKeys.push(key);
  }
  return newKeys;
}

function insertRows({ dialect, tables }: Layout, keys: string[]): string {
  // Sorted, so that two instances that insert the same keys cannot deadlock. Due at once, so that a row whose first
  // write never comes is tidied away.
  const values = keys.toSorted().map((key) => `(${dialect.literal(key)}, '0', '1', '{}', 2, '', 0, 0, 0)`);
  return (
    `INSERT INTO ${tables.config.sql} ` +
    '(name, value, yn, lock_data, lock_size, lock_queue, lock_wake_at, lock_tidy_at, lock_paused) ' +
    `VALUES ${values.join(', ')} ${dialect.onDuplicate('name', [])}`
  );
}

/** After the insertion, either someone else got the row first or the collation takes another row for the key. */
function* explainLoss(layout: Layout, keys: string[], statuses: Map<string, ChangeStatus>): Script<void> {
  const { dialect, tables, keyRules } = layout;
  const lookUps = keys.map(
    (key, position) =>
      `(SELECT name FROM ${tables.config.sql} WHERE name = ${dialect.literal(key)}) AS k${position}`,
  );
  const { rows } = yield* ask(`SELECT ${lookUps.join(', ')}`);
  keys.forEach((key, position) => {
    const name = rows[0]![`k${position}`] as string | null;
    statuses.set(key, name === null || name === key ? 'busy' : keyRules.collision(key, name));
  });
}
