import { createHash } from 'node:crypto';
import type { Entry, StoredRecord, Success } from '../row/entries.js';
import type { BoundedSchedule, Controls, TaskRow, TaskState } from '../row/task-row.js';
import type { RunStatus } from '../run.types.js';
import { withBounds } from '../schedule/ticks.js';
import type { CatchUp } from '../task.types.js';
import type { Feed } from '../views/chain-state.js';

const RECENT_STATUSES = 10;
/** A task's history is trimmed each time that it has grown by this share of its limit. */
const TRIM_SHARE = 1 / 10;

/** The instance that applies a transition. */
export interface Actor {
  bootId: string;
  instanceId: string;
  /** The module's `leaseMs`, which scales the random delay of a rerun. */
  leaseMs: number;
  /** How long it keeps records, and the idle row of a one-off key. */
  keepMs: number;
  /** How many records it keeps for each task. Absent when history is off. */
  maxRuns?: number;
  keepsInputs?: boolean;
  /** A random ASCII id of at most 40 characters. */
  newId(): string;
}

/** Something for the engine to act on once the transition is stored. */
export type Notice =
  | { type: 'sharded-run-started'; record: StoredRecord }
  /** The end of a run that no holder reports: its lease ran out, or it is a sharded run. */
  | { type: 'reaped'; claimId: string; record: StoredRecord; willRetry: boolean }
  /** Work has failed for good. With `isSummary`, the history has a fuller record than this one. */
  | { type: 'failed'; record: StoredRecord; failuresInARow: number; isSummary?: boolean }
  | { type: 'skipped'; record: StoredRecord; ticks: number }
  | { type: 'overdue' }
  /** A command, such as a trigger or `schedule`, has changed the row. */
  | { type: 'commanded' }
  | { type: 'bad-override'; problem: string }
  /** `previousAt` is the feed's `lastAt` before this success. */
  | { type: 'succeeded'; feed: Feed; success: Success; previousAt?: number }
  /** A follower has room for the successes with these numbers, which wait in its upstream's feed. */
  | { type: 'owed'; upstream: string; first: number; last: number }
  | { type: 'unfollowed'; upstream: string }
  | { type: 'taken-over'; handler: string }
  /** The row is a stored task's. This notice comes before all others. */
  | { type: 'stored'; handler: string }
  /** A run of a stored task has ended, and no longer counts toward the limits of this queue. */
  | { type: 'slot-freed'; queue: string }
  /** Of the records up to this sequence, only the last `keep` have to stay. */
  | { type: 'trim'; keep: number; upTo: number }
  | { type: 'removed' }
  | { type: 'undeclared' };

/**
 * A row in the middle of a transition. The values inside `state` are shared with `row`, so replace them and never edit
 * them.
 */
export class Draft {
  state: TaskState;
  controls: Controls;
  deleted = false;
  /** A stored task's row cannot tell whether it waits for a limit. A step sets this where that is known not to be so. */
  isFreeOfLimits = false;
  readonly records = new Map<string, StoredRecord>();
  /** All that is to be stored beside the row and `records`. */
  readonly entries: Entry[] = [];
  notices: Notice[] = [];
  /** See `RowWrite`. */
  checkpointsToRead?: string[];
  private keyShare?: number;

  constructor(
    readonly row: TaskRow,
    readonly now: number,
    readonly actor: Actor,
  ) {
    // Not a spread: V8 is many times slower to add fields to its result.
    this.state = Object.assign({}, row.state);
    this.controls = { ...row.controls };
  }

  get schedule(): BoundedSchedule | undefined {
    const { override, declaration } = this.state;
    const schedule = override ?? declaration?.schedule;
    return schedule && withBounds(schedule, declaration);
  }

  /** The share of `jitterMs` by which each tick is delayed. It is taken from the key, so all instances agree on it. */
  get tickDelayMs(): number {
    const jitterMs = this.state.declaration?.jitterMs;
    return jitterMs ? Math.floor((this.keyShare ??= shareOf(this.row.key)) * jitterMs) : 0;
  }

  get catchUp(): CatchUp {
    return this.state.declaration?.catchUp ?? 'none';
  }

  /** How long the app that runs the task keeps its records. The actor may belong to another app. */
  get keepMs(): number {
    return this.state.retention?.keepMs ?? this.actor.keepMs;
  }

  /** A fencing token. It is tied to the clock, so that a key's tokens still grow after its row was deleted. */
  nextToken(): number {
    const { state } = this;
    return (state.sequence = Math.max((state.sequence ?? 0) + 1, this.now * 1000));
  }

  /** Numbers a new record of the task's history, and now and then asks the engine to trim that. */
  nextSequence(): number {
    const { state, actor } = this;
    const sequence = this.nextToken();
    if (actor.maxRuns !== undefined) {
      const keep = state.retention?.maxRuns ?? actor.maxRuns;
      state.untrimmed = (state.untrimmed ?? 0) + 1;
      if (state.untrimmed >= keep * TRIM_SHARE) {
        state.untrimmed = 0;
        this.notices.push({ type: 'trim', keep, upTo: sequence });
      }
    }
    return sequence;
  }

  record(record: StoredRecord): void {
    const isKept = record.input === undefined || this.actor.keepsInputs;
    this.records.set(record.id, isKept ? record : { ...record, input: undefined });
  }

  noteStatus(status: RunStatus): void {
    this.state.recentStatuses = [status, ...(this.state.recentStatuses ?? [])].slice(0, RECENT_STATUSES);
  }
}

/** Whether a run has the key, or the `minHoldMs` of one that has ended keeps it. */
export function isHeld({ state, now }: Draft): boolean {
  return state.holder !== undefined || (state.minHoldUntil ?? 0) > now;
}

/** Ids start with their sequence, so that new records go to the end of a database's index. */
export function recordId(sequence: number, randomId: string): string {
  return `${sequence.toString(36)}-${randomId}`;
}

/** A number from 0 up to 1. The state machine has no source of chance, so it hashes a random id. */
export function shareOf(randomId: string): number {
  return createHash('sha256').update(randomId).digest().readUInt16BE() / 2 ** 16;
}

/** Keeps empty lists out of the stored state. */
export function orNone<T>(list: T[] | undefined): T[] | undefined {
  return list?.length ? list : undefined;
}
