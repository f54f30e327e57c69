// Judges what a chaos run left behind. Pure, so that checks.test.ts can show each check failing.
import { auditShards } from '../e2e/harness/audit-shards.mjs';
import { auditFollower, auditTicks, repeated } from '../e2e/harness/audit.mjs';

/**
 * @typedef {object} Evidence about one key
 * @property {object[]} entries from the ledger
 * @property {object[]} history from the store, oldest first
 * @property {number[]} writes the token of each row that `run.transaction` committed
 * @property {number} everyMs
 * @property {number} leaseMs
 */

const ofKind = (entries, kind) => entries.filter(({ event }) => event === kind);
const pairs = (list) => list.slice(1).map((later, index) => [list[index], later]);

/** Writes that appeared after a later holder had counted them, or although the holder was refused. */
function staleWrites({ entries, writes }) {
  const countBelow = (token) => writes.filter((written) => written < token).length;
  return [
    ...ofKind(entries, 'count').filter(({ token, earlierWrites }) => countBelow(token) > earlierWrites),
    ...ofKind(entries, 'end').filter(({ code, token }) => code === 'LOCK_LOST' && writes.includes(token)),
  ];
}

/** Runs that began while the one before was still going, and could not yet have lost its lease. */
function earlyTakeovers({ entries, history, leaseMs }) {
  const startedAt = new Map(history.map((record) => [record.id, +record.startedAt]));
  const endPositions = new Map(ofKind(entries, 'end').map(({ runId, position }) => [runId, position]));
  const starts = ofKind(entries, 'start').sort((a, b) => a.token - b.token);
  return pairs(starts).filter(([earlier, later]) => {
    const overlapped = (endPositions.get(earlier.runId) ?? Infinity) > later.position;
    return overlapped && startedAt.get(later.runId) - startedAt.get(earlier.runId) < leaseMs;
  });
}

/** Ticks are claimed in order, so their tokens must grow. On Redis this is all that fences a stale holder. */
function tokensOutOfOrder({ entries }) {
  const starts = ofKind(entries, 'start').sort((a, b) => a.tick - b.tick);
  return pairs(starts).filter(([earlier, later]) => later.token <= earlier.token);
}

/**
 * Each list is empty when all is well.
 * @param {Evidence} evidence
 */
export function findViolations(evidence) {
  const { entries, history, everyMs } = evidence;
  return {
    ...auditTicks(ofKind(entries, 'start'), history, everyMs),
    staleWrites: staleWrites(evidence),
    earlyTakeovers: earlyTakeovers(evidence),
    tokensOutOfOrder: tokensOutOfOrder(evidence),
  };
}

/** The same for a follower. Its upstream's history is in `upstream`. */
export function findFollowerViolations(evidence) {
  const { entries, history, upstream } = evidence;
  return {
    ...auditFollower(ofKind(entries, 'start'), history, upstream),
    earlyTakeovers: earlyTakeovers(evidence),
  };
}

/** The same for a sharded task. `wholes` are from `readWholes`, and `writesOf` gives the writes of one shard. */
export function findShardViolations({ entries, wholes, writesOf, leaseMs }) {
  const history = wholes.flatMap(({ attempts }) => attempts);
  const groupBy = (name) =>
    [...new Set(entries.map(name))].map((group) => entries.filter((entry) => name(entry) === group));
  return {
    ...auditShards(ofKind(entries, 'start'), wholes),
    staleWrites: groupBy(({ shard }) => shard).flatMap((own) =>
      staleWrites({ entries: own, writes: writesOf(own[0].shard) }),
    ),
    // Within one tick, since a lease that the timeout cuts short may rightly be followed at once.
    earlyTakeovers: groupBy(({ tick, shard }) => `${tick} ${shard}`).flatMap((own) =>
      earlyTakeovers({ entries: own, history, leaseMs }),
    ),
  };
}

/** The same for a key that callers wait for. If it is triggered, its first attempts fail and have a retry. */
export function findWaitingViolations(evidence) {
  const { entries } = evidence;
  const starts = ofKind(entries, 'start').filter(({ input }) => input !== undefined);
  const inputs = new Map(starts.map(({ runId, input }) => [runId, input]));
  const isWrong = ({ runId, input, status, attempt }) =>
    status === 'running' ||
    (status === 'failed' && attempt === 1) ||
    (inputs.has(runId) ? inputs.get(runId) !== input : status === 'succeeded');
  return {
    startedTwice: repeated(starts.map(({ input, attempt }) => `${input}, attempt ${attempt}`)),
    wrongAnswers: ofKind(entries, 'answer').filter(isWrong),
    earlyTakeovers: earlyTakeovers(evidence),
  };
}

/** The same for an export of `pages` pages, with no retries. `writesOf` gives the writes of a page, on a store that has any. */
export function findExportViolations({ entries, history, pages, writesOf }) {
  const saves = ofKind(entries, 'saved');
  const lastOfEach = [...new Map(history.map((record) => [+record.scheduledAt, record])).values()];
  const pagesOf = ({ scheduledAt, status }) =>
    Array.from({ length: pages }, (_, page) => ({
      tick: +scheduledAt,
      status,
      page,
      writes: writesOf(+scheduledAt, page).length,
    }));
  const written = writesOf ? lastOfEach.flatMap(pagesOf) : [];
  return {
    checkpointsLost: ofKind(entries, 'resume').filter(({ tick, token, page }) =>
      saves.some((save) => save.tick === tick && save.token < token && save.page > page),
    ),
    pagesNotWrittenOnce: written.filter(
      ({ status, writes }) => writes > 1 || (status === 'succeeded' && writes === 0),
    ),
    // The pause that ends the run holds the rerun of the last tick back.
    exportsLeftHalfDone: lastOfEach
      .filter(({ status }) => status !== 'skipped')
      .slice(0, -1)
      .filter(({ status, id }) => status === 'lost' && saves.some(({ runId }) => runId === id)),
  };
}

/**
 * How much there was to get wrong.
 * @param {Evidence} evidence
 */
export function countActivity({ entries, history, writes }) {
  const ends = ofKind(entries, 'end');
  const startedIds = new Set(ofKind(entries, 'start').map(({ runId }) => runId));
  const gaps = history.filter(({ status }) => status === 'skipped');
  return {
    ticksStarted: startedIds.size,
    ticksSkipped: gaps.reduce((sum, gap) => sum + gap.count, 0),
    claimsNeverStarted: history.filter(({ id, status }) => status !== 'skipped' && !startedIds.has(id))
      .length,
    runsLost: history.filter(({ status }) => status === 'lost').length,
    staleHoldersTold: ends.filter(({ wasTold }) => wasTold).length,
    writesCommitted: writes.length,
    writesRefused: ends.filter(({ code }) => code === 'LOCK_LOST').length,
  };
}
