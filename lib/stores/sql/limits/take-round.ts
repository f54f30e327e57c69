// Plays a `Round` inside a change's transaction. The lock on the handler's row keeps all other rounds out until the commit.
import type { GroupInLine, RoundWrites } from '../../../core/limits/round.js';
import { decodeUsage } from '../../../core/limits/usage.js';
import type { TaskRow } from '../../../core/row/task-row.js';
import type { ChangeStatus, Decide, DueRows, RowWrite } from '../../../core/store/task-store.js';
import { readInboxes } from '../inbox/read-inbox.js';
import type { Layout } from '../rows/layout.js';
import { moveFences } from '../rows/move-fences.js';
import { selectHeads } from '../rows/poll-rows.js';
import { isOurs, readRow } from '../rows/read-row.js';
import type { Decision } from '../rows/write-rows.js';
import { ask, optionalNumber, type Reply, type Script, type SqlRow, unions } from '../script.js';
import { fromLine, selectRuns, type StampedMove, toRuns } from './limit-table.js';

/** What the transaction's first round trip found for a round. */
export interface RoundStart {
  /** Absent if it is locked, or not there yet. */
  handlerRow?: SqlRow;
  /** To `selectLine`. */
  replies: Reply[];
  /** The due rows with no group, which are locked already. */
  keys: string[];
  nextAt?: number;
}

export interface RoundChange {
  layout: Layout;
  decide: Decide;
  /** All that the transaction has locked, and the store's time since. */
  locked: { now: number; rows: Map<string, SqlRow> };
  /** The keys that it has been asked for or has found, and what it is sure to write to them. */
  taken: Map<string, unknown>;
  alongside: Decision[];
  /** Called for each key that a round has picked, in order, and again if its status changes. */
  onStatus(key: string, status: ChangeStatus): void;
}

export interface RoundResult {
  decisions: Decision[];
  moves: StampedMove[];
  statements: string[];
}

/** These go after the lock on the handler's row. */
export function selectLine(layout: Layout, { queue, limit, round }: DueRows): string[] {
  if (!round) return [];
  const { literal, parameter } = layout.dialect;
  const line = `SELECT queue, turn_at, turn, stamp, used ${fromLine(layout, parameter(literal(queue)), limit + 1)}`;
  return round.countsRuns ? [line, selectRuns(layout, queue)] : [line];
}

/** @param starts One for each of the `searches`, of which those without a round are passed over. */
export function* takeRounds(
  searches: DueRows[],
  starts: RoundStart[],
  change: RoundChange,
): Script<RoundResult> {
  const results: RoundResult[] = [];
  for (const [position, due] of searches.entries())
    if (due.round) results.push(yield* takeRound(change, due, starts[position]!));
  const decisions = results.flatMap((result) => result.decisions);
  const fences = yield* moveFences(change.layout, decisions);
  for (const key of fences.busy) change.onStatus(key, 'busy');
  return {
    decisions: decisions.filter(({ row }) => !fences.busy.has(row.key)),
    moves: results.flatMap(({ moves }) => moves),
    statements: [...fences.statements, ...results.flatMap(({ statements }) => statements)],
  };
}

/** Takes no further round trip for tasks with no group, and two for those of any number of groups. */
function* takeRound(change: RoundChange, due: DueRows, start: RoundStart): Script<RoundResult> {
  const { layout, locked } = change;
  const round = due.round!;
  if (!start.handlerRow) {
    round.isLost = true;
    // The handler's releases must not wait for that round trip, and they run out. Other writes may come with every try.
    const hasRelease = change.alongside.some(({ row }) => row.state.holder?.handler === due.queue);
    const statements = hasRelease ? [] : yield* addIfMissing(layout, due.queue);
    return { decisions: [], moves: [], statements };
  }
  const [line, runs] = start.replies;
  const inLine = line!.rows.filter((row) => Number(row.turn_at) <= locked.now).slice(0, due.limit);
  const groups = yield* readGroups(layout, inLine, round.headsPerGroup(inLine.length));
  const { keys, hasMore } = round.pick(
    {
      now: locked.now,
      usage: decodeUsage(start.handlerRow.used as string | null),
      groups,
      nextGroupAt: optionalNumber(line!.rows[inLine.length]?.turn_at),
      ungrouped: start.keys,
      runs: toRuns(runs),
    },
    change.taken.keys(),
    change.alongside,
  );
  const rows = yield* lockPicked(change, keys);
  due.onFound(keys, hasMore, start.nextAt);
  const writes = round.decide(rows, locked.now, change.decide);
  return toResult(layout, due.queue, writes, groups);
}

function* readGroups(
  layout: Layout,
  rows: SqlRow[],
  heads: number,
): Script<(GroupInLine & { stamp: number })[]> {
  const groups = rows.map((row) => ({
    queue: String(row.queue),
    at: Number(row.turn_at),
    turn: Number(row.turn),
    stamp: Number(row.stamp),
    usage: decodeUsage(row.used as string | null),
    heads: [] as GroupInLine['heads'],
  }));
  if (groups.length === 0) return groups;
  const selects = groups.map(
    ({ queue }, position) =>
      `SELECT ${position} AS place, name, lock_wake_at FROM (${selectHeads(layout, queue, heads)}) found`,
  );
  for (const row of (yield unions(selects)).flatMap((reply) => reply.rows))
    groups[Number(row.place)]!.heads.push({ key: String(row.name), wakeAt: Number(row.lock_wake_at) });
  for (const group of groups) group.heads.sort((a, b) => a.wakeAt - b.wakeAt);
  return groups;
}

function* lockPicked(change: RoundChange, keys: string[]): Script<TaskRow[]> {
  const { layout, locked } = change;
  const wanted = keys.filter((key) => !locked.rows.has(key));
  if (wanted.length > 0) {
    const [found, clock] = yield [layout.lockRows(wanted), layout.selectNow];
    for (const row of found!.rows) locked.rows.set(String(row.name), row);
    locked.now = Number(clock!.rows[0]!.now);
  }
  const picked = new Set(keys);
  const inboxes = yield* readInboxes(layout, new Map([...locked.rows].filter(([key]) => picked.has(key))));
  return keys.flatMap((key) => {
    const stored = locked.rows.get(key);
    // The column may have been widened since our boot. We could neither renew nor release such a key.
    const status = !stored ? 'busy' : isOurs(stored) && !layout.keyRules.misfit(key) ? 'done' : 'missing';
    change.onStatus(key, status);
    if (status !== 'done') return [];
    const row = readRow(layout, stored!);
    if (inboxes?.has(key)) row.inbox = inboxes.get(key);
    return [row];
  });
}

function toResult(
  { dialect, tables }: Layout,
  handler: string,
  { decisions, usage, moves }: RoundWrites<RowWrite>,
  groups: (GroupInLine & { stamp: number })[],
): RoundResult {
  const text = (value: string): string => dialect.parameter(dialect.literal(value));
  return {
    decisions,
    moves: moves.map((move) => {
      const group = groups.find(({ queue }) => queue === move.queue)!;
      return { ...move, stamp: group.stamp, usage: move.usage ?? group.usage };
    }),
    statements: usage
      ? [
          `${dialect.updateByKey(tables.limit)} SET used = ${text(JSON.stringify(usage))} WHERE queue = ${text(handler)}`,
        ]
      : [],
  };
}

/** A row that was skipped as locked looks like one that is missing, and an INSERT would wait for it. */
function* addIfMissing({ dialect, tables }: Layout, handler: string): Script<string[]> {
  const name = dialect.literal(handler);
  if ((yield* ask(`SELECT 1 FROM ${tables.limit.sql} WHERE queue = ${name}`)).rows.length > 0) return [];
  return [
    `INSERT INTO ${tables.limit.sql} (queue, handler, turn, stamp, expires_at) ` +
      `VALUES (${name}, ${name}, 0, 0, 0) ${dialect.onDuplicate('queue', [])}`,
  ];
}
