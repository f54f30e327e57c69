// `task_lock_limit` has a row for each group, with its place in line and its usage, and one for each handler whose claims
// go in rounds. Only a handler's row is ever held locked. A group's is written by the last statement before a commit, in
// the same round trip, so that `schedule` waits for no claim and for no frozen instance.
import { randomInt } from 'node:crypto';
import { earliestCalls, type GroupCall, groupsOf, handlerOf } from '../../../core/limits/queues.js';
import { type Move, reviewPlace } from '../../../core/limits/round.js';
import { decodeUsage, expiryOf, type Usage } from '../../../core/limits/usage.js';
import { statusesWith } from '../../../core/row/row-index.js';
import type { Backlog, LimitsUsed } from '../../../core/store/task-store.js';
import { settings } from '../dialects/dialect.js';
import type { Layout } from '../rows/layout.js';
import { ask, BEGIN, COMMIT, integer, optionalNumber, type Reply, type Script, unions } from '../script.js';

/** `stamp` is the one that was read with the group's place. */
export type StampedMove = Move & { stamp: number; usage: Usage };

/** The part of a SELECT from its FROM on, for the first groups in line. */
export function fromLine(
  { dialect, tables }: Layout,
  handler: string,
  limit: number,
  until?: string,
): string {
  const { limit: table } = tables;
  return (
    `FROM ${table.sql} ${dialect.useIndex(`${table.name}_line`)} WHERE handler = ${handler} ` +
    `AND turn_at ${until ? `<= ${until}` : 'IS NOT NULL'} ORDER BY turn_at, turn LIMIT ${integer(limit)}`
  );
}

/** It goes by the index of running rows, so that a claim or a release writes no index for the sake of limits. */
export function selectRuns(layout: Layout, handler: string): string {
  const { literal, parameter } = layout.dialect;
  const slot = `COALESCE(lock_slot, CASE WHEN lock_kind = 'stored' THEN lock_owner END)`;
  const groups = groupsOf(handler);
  const isOurs = `${slot} = ${parameter(literal(handler))} OR (${startsWith(layout, slot, groups, parameter)})`;
  return (
    `SELECT ${slot} AS slot, COUNT(*) AS runs FROM ${layout.by('status')} ` +
    `WHERE lock_status IN (${statusesWith('running').join(', ')}) AND (${isOurs}) GROUP BY 1`
  );
}

export function toRuns(reply: Reply | undefined): Map<string, number> {
  return new Map(reply?.rows.map(({ slot, runs }) => [String(slot), Number(runs)]));
}

/**
 * One statement, with its rows in order, so that two commits cannot deadlock. A call gives the row a new `stamp`, and has
 * no `used`. A move leaves the group due if the stamp is not the one that it read. It counts that one up, because it can
 * stand for a call of its own commit, which pruning must not miss.
 */
export function writePlaces(layout: Layout, calls: GroupCall[], moves: StampedMove[], now: number): string[] {
  if (calls.length + moves.length === 0) return [];
  const { dialect, tables } = layout;
  const { literal, inserted } = dialect;
  const rows = new Map<string, string[]>();
  const earliest = new Map(earliestCalls(calls).map((call) => [call.queue, call]));
  for (const { queue, at, turn } of earliest.values())
    rows.set(queue, [integer(at), integer(turn), integer(randomInt(2 ** 47)), 'NULL', '0']);
  for (const { queue, at, turn, stamp, usage } of moves) {
    const calledAt = earliest.get(queue)?.at;
    const time = calledAt !== undefined && calledAt < (at ?? Infinity) ? calledAt : at;
    rows.set(queue, [
      ...[time, turn, stamp + 1].map(integer),
      literal(JSON.stringify(usage)),
      integer(expiryOf(usage)),
    ]);
  }
  const values = [...rows.keys()]
    .sort()
    .map((queue) => `(${[literal(queue), literal(handlerOf(queue)), ...rows.get(queue)!].join(', ')})`);

  const old = (column: string): string => `${dialect.identifier(tables.limit.name)}.${column}`;
  const isMove = `${inserted('used')} IS NOT NULL`;
  const isEarlier = `${old('turn_at')} IS NULL OR ${inserted('turn_at')} < ${old('turn_at')}`;
  const takeIf = (condition: string, column: string): string =>
    `CASE WHEN ${condition} THEN ${inserted(column)} ELSE ${old(column)} END`;
  // MySQL assigns from left to right, so each column comes before those that it reads.
  const assignments = {
    turn: takeIf(`${isMove} OR ${isEarlier}`, 'turn'),
    turn_at:
      `CASE WHEN ${isMove} AND ${old('stamp')} + 1 <> ${inserted('stamp')} THEN ${integer(now)} ` +
      `ELSE ${takeIf(`${isMove} OR ${isEarlier}`, 'turn_at')} END`,
    stamp: inserted('stamp'),
    used: takeIf(isMove, 'used'),
    expires_at: takeIf(isMove, 'expires_at'),
  };
  return [
    `INSERT INTO ${tables.limit.sql} (queue, handler, turn_at, turn, stamp, used, expires_at) ` +
      `VALUES ${values.join(', ')} ${dialect.onDuplicateSet('queue')} ${settings(assignments)}`,
  ];
}

export function* listGroups(
  layout: Layout,
  handler: string,
  limit: number,
  withinMs?: number,
): Script<string[]> {
  const until = withinMs === undefined ? undefined : layout.inMs(withinMs);
  const { rows } = yield* ask(
    `SELECT queue ${fromLine(layout, layout.dialect.literal(handler), limit, until)}`,
  );
  return rows.map(({ queue }) => String(queue));
}

export function* readLimits(layout: Layout, handler: string, queues: string[]): Script<LimitsUsed> {
  const [used, runs, clock] = yield [
    `SELECT queue, used FROM ${layout.tables.limit.sql} WHERE queue IN (${layout.list([handler, ...queues])})`,
    selectRuns(layout, handler),
    layout.selectNow,
  ];
  return {
    now: Number(clock!.rows[0]!.now),
    usages: new Map(used!.rows.map((row) => [String(row.queue), decodeUsage(row.used as string | null)])),
    runs: toRuns(runs),
  };
}

export function* readBacklogs(layout: Layout, handlers: string[], withinMs?: number): Script<Backlog[]> {
  if (handlers.length === 0) return [];
  const isDue = withinMs === undefined ? '' : ` AND lock_wake_at <= ${layout.inMs(withinMs)}`;
  const selects = handlers.flatMap((handler, position) =>
    [
      `lock_queue = ${layout.dialect.literal(handler)}`,
      startsWith(layout, 'lock_queue', groupsOf(handler)),
    ].map(
      (isQueued) =>
        `SELECT ${position} AS place, COUNT(*) AS tasks, MIN(lock_wake_at) AS since FROM ${layout.by('queue')} ` +
        `WHERE ${isQueued}${isDue}`,
    ),
  );
  const backlogs = handlers.map((): Backlog => ({ tasks: 0 }));
  for (const row of (yield unions(selects)).flatMap(({ rows }) => rows)) {
    const [backlog, since] = [backlogs[Number(row.place)]!, optionalNumber(row.since)];
    backlog.tasks += Number(row.tasks);
    if (since !== undefined) backlog.since = Math.min(since, backlog.since ?? since);
  }
  return backlogs;
}

/** A task that joins a group after the search changes its stamp. Deleted one by one and in order, so as not to deadlock. */
export function* pruneGroups(layout: Layout, limit: number, after = ''): Script<string | undefined> {
  const { dialect, tables } = layout;
  const firstTask =
    `SELECT lock_wake_at FROM ${layout.by('queue')} WHERE lock_queue = g.queue AND lock_wake_at IS NOT NULL ` +
    'ORDER BY lock_wake_at LIMIT 1';
  const { rows } = yield* ask(
    `SELECT queue, turn_at, stamp, expires_at, (${firstTask}) AS wake_at, ${dialect.now} AS now FROM ${tables.limit.sql} g ` +
      `WHERE queue > ${dialect.literal(after)} AND queue <> handler ORDER BY queue LIMIT ${integer(limit)}`,
  );
  const deletions: string[] = [];
  const calls: GroupCall[] = [];
  for (const row of rows.toSorted((a, b) => (String(a.queue) < String(b.queue) ? -1 : 1))) {
    const [queue, now] = [String(row.queue), Number(row.now)];
    const verdict = reviewPlace(optionalNumber(row.turn_at), optionalNumber(row.wake_at), now);
    if (verdict === 'call') calls.push({ queue, at: now, turn: 0 });
    if (verdict === 'forget' && Number(row.expires_at) <= now) {
      const isAsRead = `queue = ${dialect.literal(queue)} AND stamp = ${integer(Number(row.stamp))}`;
      deletions.push(`DELETE FROM ${tables.limit.sql} WHERE ${isAsRead}`);
    }
  }
  if (deletions.length > 0) yield [BEGIN, ...deletions, COMMIT];
  if (calls.length > 0) yield writePlaces(layout, calls, [], calls[0]!.at);
  return rows.length === limit ? String(rows.at(-1)!.queue) : undefined;
}

/** The rest of a group's queue is printable ASCII, all of which sorts before the tilde. */
function startsWith(
  { dialect: { literal } }: Layout,
  column: string,
  prefix: string,
  mark = (sql: string) => sql,
): string {
  return `${column} > ${mark(literal(prefix))} AND ${column} < ${mark(literal(`${prefix}~`))}`;
}
