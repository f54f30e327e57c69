// The checks read the ledger and the last state of the row. They call no code of the library.
import type { StoredRecord } from '../../../lib/core/row/entries.js';
import type { TaskRow } from '../../../lib/core/row/task-row.js';
import {
  type JobEntry,
  type KeyLedger,
  type Ledger,
  type Life,
  overlaps,
  type RowEntry,
  type Span,
  type Tenure,
} from '../world/ledger.js';

/** All that is known about one key when the simulation has ended. */
export interface Evidence {
  key: string;
  ledger: Ledger;
  seen: KeyLedger;
  records: StoredRecord[];
  row?: TaskRow;
}

/** Yields what it finds wrong. */
export type Check = (evidence: Evidence) => Iterable<string>;

export function spans(span: Span, from: number, to: number) {
  return span.from <= from && to <= span.to;
}

/** The row's settings at any time from `from` to `to`. */
export function settingsDuring({ writes }: KeyLedger, from: number, to: number) {
  return writes.filter((write, index) => write.since <= to && (writes[index + 1]?.at ?? Infinity) >= from);
}

/**
 * Whether a record was written in one commit with a `schedule`. A claim brings its instance's `catchUp` into the row,
 * and the ledger never sees it there if the `schedule` comes next.
 */
export function sharedCommitWithChange({ records, writes }: KeyLedger, id: string) {
  const times = records.filter((record) => record.id === id).map(({ at }) => at);
  return writes.some(
    ({ at, definition }, index) =>
      times.includes(at) && definition?.input !== writes[index - 1]?.definition?.input,
  );
}

/** The row's settings, if the task was declared and they stayed the same from `from` to `to`. */
export function steadySettings(seen: KeyLedger, from: number, to: number) {
  const [first, ...rest] = settingsDuring(seen, from, to);
  const isSame = (write: RowEntry) =>
    write.paused === first.paused &&
    same(write.override, first.override) &&
    same(write.declaration, first.declaration);
  return first?.declaration && first.at <= from && rest.every(isSame) ? first : undefined;
}

/** Whether a lease or a `minHoldMs` had the key at any time from `from` to `to`. */
export function heldDuring({ tenures }: KeyLedger, from: number, to: number) {
  return tenures.some(
    (each) =>
      each.from <= to &&
      Math.max(Math.min(each.to, each.holder.leaseUntil), each.holder.minHoldUntil ?? 0) >= from,
  );
}

/** Whether the row was damaged at some time from `from` to `to`, and a repair then started it afresh. */
export function wasWiped({ damages }: KeyLedger, from: number, to: number) {
  return damages.some((damage) => damage.forgotten && overlaps(damage, from, to));
}

export function isWhole({ shardCount }: Tenure) {
  return shardCount !== undefined;
}

/** The last version of each run and gap, newest first. It includes those that have been deleted since. */
export function historyOf(seen: KeyLedger) {
  const records = new Map(seen.stays('run').map(({ entry }) => [entry.id, entry.value]));
  return [...records.values()].sort((a, b) => b.sequence - a.sequence);
}

/** The claims of a whole's shards, in the order in which they were made. */
export function shardsOf(seen: KeyLedger, whole: Tenure) {
  const claims = seen.shardTenures.filter(({ holder }) => holder.shard.runId === whole.holder.runId);
  return claims.sort((a, b) => a.holder.token - b.holder.token);
}

/** The jobs, with the first shard to start standing for its whole. */
export function startsOf(seen: KeyLedger) {
  const firstShards = seen.tenures
    .filter(isWhole)
    .flatMap((whole) => shardsOf(seen, whole).find(({ job }) => job)?.job ?? []);
  return [...seen.jobs, ...firstShards];
}

export function isRunning(job: JobEntry, at: number) {
  return job.from <= at && at < job.to && at < job.life.diedAt;
}

/** The first moment from `at` on in which the process could run any code. */
export function awakeAt(life: Life, at: number) {
  return life.freezes.reduce((time, { from, to }) => (from <= time && time < to ? to : time), at);
}

/** Whether the job went on past `at`, awake and without having been told to stop. */
export function isUnaware(job: JobEntry, at: number) {
  const awake = awakeAt(job.life, at);
  return isRunning(job, awake) && job.toldAt > awake;
}

export function same(a: unknown, b: unknown) {
  return a === b || JSON.stringify(a) === JSON.stringify(b);
}
