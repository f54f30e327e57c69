// Plays a `Round` without a lock. Its claims are one commit, which expects the handler's usage to be as it was before
// anything else was read. Every round that claims writes that item, so of two that overlap only one lands.
import { earliestCalls } from '../../core/limits/queues.js';
import type { GroupInLine, Line, Move, RoundWrites } from '../../core/limits/round.js';
import { decodeUsage, expiryOf } from '../../core/limits/usage.js';
import type { TaskRow } from '../../core/row/task-row.js';
import type { ChangeStatus, Decide, DueRows, RowWrite } from '../../core/store/task-store.js';
import type { Answer, Backend, Commit, Item } from './backend.js';
import { readInboxes } from './inbox.js';
import { aheadUnder, BY, callWrite, newCommit, placeId, placeWrite, toQueued, under } from './layout.js';
import { runScans, toPlace, toRuns, usageId, usageWrite, waitingIn } from './limit-items.js';

/** A generator, so that a backend which answers at once plays a whole round with nothing in between. */
type Steps<T> = Generator<Answer<unknown>, T, unknown>;

/** How tasks' rows are read and written. */
export interface RoundRows {
  idsOf(keys: string[]): string[];
  toRows(keys: string[], items: (Item | undefined)[]): TaskRow[];
  /** For a row that `toRows` gave. */
  toCommit(row: TaskRow, write: RowWrite | 'delete'): Commit;
}

interface Found {
  line: Line;
  nextAt?: number;
  /** By id, of the handler's usage and of the groups' places. */
  versions: Map<string, string | undefined>;
}

/** Gives the statuses of the keys that it has picked. */
export async function takeRound(
  backend: Backend,
  rows: RoundRows,
  due: DueRows,
  targets: string[],
  decide: Decide,
): Promise<ChangeStatus[]> {
  const steps = play(backend, rows, due, targets, decide);
  let step = steps.next();
  while (!step.done) step = steps.next(step.value instanceof Promise ? await step.value : step.value);
  return step.value;
}

function* wait<T>(answer: Answer<T>): Steps<T> {
  return (yield answer) as T;
}

function both<A extends object, B extends object>(a: Answer<A>, b: Answer<B>): Answer<[A, B]> {
  return 'then' in a || 'then' in b ? Promise.all([a, b]) : [a, b];
}

function* play(
  backend: Backend,
  rowItems: RoundRows,
  due: DueRows,
  targets: string[],
  decide: Decide,
): Steps<ChangeStatus[]> {
  const round = due.round!;
  const { line, nextAt, versions } = yield* readLine(backend, due);
  const { keys, hasMore } = round.pick(line, targets);
  const looking = backend.hasInbox && keys.length > 0 ? readInboxes(backend, keys) : undefined;
  const inboxes = looking && (yield* wait(looking));
  const { now, results } =
    keys.length > 0 ? yield* wait(backend.read(rowItems.idsOf(keys), true)) : { now: line.now, results: [] };
  const rows = rowItems.toRows(keys, results);
  if (inboxes) for (const row of rows) row.inbox = inboxes.byKey.get(row.key);
  due.onFound(keys, hasMore, nextAt);
  const writes = round.decide(rows, now, decide);

  const expecting = (id: string): Commit['expected'] => [{ id, version: versions.get(id) }];
  const taken = writes.decisions.flatMap(({ write }) => (write === 'delete' ? [] : (write.taken ?? [])));
  const expected = [...expecting(usageId(due.queue)), ...(inboxes?.expect(taken) ?? [])];
  const claims = writes.usage && claimsCommit(rowItems, due.queue, writes, expected, now);
  const afterClaims = claims ? [{ id: usageId(due.queue), version: claims.version }] : [];
  const moves = writes.moves.map((move) =>
    newCommit([placeWrite(move)], [...expecting(placeId(move.queue)), ...afterClaims]),
  );
  const commits = claims ? [claims, ...moves] : moves;
  const landed = commits.length > 0 ? yield* wait(backend.commit(commits)) : [];
  round.isLost = !!claims && !landed.shift();
  if (round.isLost) return keys.map(() => 'busy');

  const called = writes.moves.filter((_, at) => !landed[at]);
  if (called.length > 0) round.nextGroupAt = now;
  const toBack = called.filter(({ usage }) => usage).map((move): Move => ({ ...move, at: now }));
  // The claims have landed, and must start even if this fails. The groups would only get a second turn.
  if (toBack.length > 0)
    yield Promise.resolve(backend.commit([newCommit(toBack.map(placeWrite))])).catch(() => []);
  const existing = new Set(rows.map(({ key }) => key));
  return keys.map((key) => (existing.has(key) ? 'done' : 'missing'));
}

function* readLine(backend: Backend, { queue: handler, limit, except, round }: DueRows): Steps<Found> {
  // Sent together, since the order of these two does not matter: each place is read again with its version.
  const asked = [
    backend.read([usageId(handler)], true),
    backend.scan([{ ...under(BY.line, handler), limit: limit + 1 }]),
  ] as const;
  const [own, first] = yield* wait(both(...asked));
  const places = first.results[0]!.map(toPlace);
  const inLine = places.filter(({ at }) => at <= first.now).slice(0, limit);
  const versions = new Map([[usageId(handler), own.results[0]?.version]]);
  const ids = inLine.flatMap(({ queue }) => [placeId(queue), usageId(queue)]);
  const items = ids.length > 0 ? (yield* wait(backend.read(ids))).results : [];

  const { now, results } = yield* wait(
    backend.scan([
      { ...waitingIn(handler, 0), limit: limit + except.length },
      { ...aheadUnder(BY.queue, handler), limit: 1 },
      ...inLine.map(({ queue }) => ({ ...waitingIn(queue), limit: round!.headsPerGroup(inLine.length) })),
      ...(round!.countsRuns ? runScans(handler) : []),
    ]),
  );
  const [ungrouped = [], [next] = [], ...rest] = results;
  const groups = inLine.map((place, at): GroupInLine => {
    versions.set(placeId(place.queue), items[2 * at]?.version);
    return { ...place, usage: decodeUsage(items[2 * at + 1]?.value), heads: rest[at]!.map(toQueued) };
  });
  const line = {
    now,
    usage: decodeUsage(own.results[0]?.value),
    groups,
    nextGroupAt: places[inLine.length]?.at,
    ungrouped: ungrouped
      .map((entry) => toQueued(entry).key)
      .filter((key) => !except.includes(key))
      .slice(0, limit),
    runs: toRuns(handler, rest.slice(inLine.length)),
  };
  return { line, nextAt: next === undefined ? undefined : toQueued(next).wakeAt, versions };
}

/** A claimed row's item comes first, because a backend may tell by it whether a commit that it sends again has landed. */
function claimsCommit(
  rows: RoundRows,
  handler: string,
  { decisions, usage, moves }: RoundWrites<RowWrite>,
  expected: Commit['expected'],
  now: number,
): Commit {
  const commits = decisions.map(({ row, write }) => rows.toCommit(row, write));
  const calls = earliestCalls(
    decisions.flatMap(({ write }) => (write === 'delete' ? [] : (write.calls ?? []))),
  );
  const writes = [
    ...commits.flatMap((commit) => commit.writes),
    ...calls.map(callWrite),
    ...moves.flatMap((move) =>
      move.usage && expiryOf(move.usage) > now ? [usageWrite(move.queue, move.usage)] : [],
    ),
    usageWrite(handler, usage!),
  ];
  // Rows of one group each call it, and the last write of an id stands.
  const distinct = new Map(writes.map((write) => [write.id, write]));
  return newCommit([...distinct.values()], [...expected, ...commits.flatMap((commit) => commit.expected)]);
}
