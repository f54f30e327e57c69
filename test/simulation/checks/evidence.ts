// The checks read the ledger and the stored history. They call no code of the library.
import type { StoredRecord, TaskRow } from '../../../lib/core/task-row.js';
import type { JobEntry, KeyLedger, Ledger, Life } from '../world/ledger.js';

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
