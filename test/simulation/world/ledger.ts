// What really happened, in true time. Jobs, hosts and the database write here; the engines never see it.
import type { HandlerLimits } from '../../../lib/core/options/limit-options.js';
import type { LockTerms } from '../../../lib/core/options/task-options.js';
import type { Entry, EntryKind, StoredRecord } from '../../../lib/core/row/entries.js';
import type {
  Declaration,
  Holder,
  Host,
  ResolvedSchedule,
  TaskState,
} from '../../../lib/core/row/task-row.js';
import type { TaskHealth, TaskInfo } from '../../../lib/core/task.types.js';
import type { Save } from './checkpoints.js';
import type { Call, TriggerCall } from './commands.js';
import type { Plan } from './plan.js';
import type { Definition, Scheduling } from './scheduling.js';
import type { Look } from './transactions.js';
import type { CallWait, TriggerWait } from './waits.js';

/** Here and below, a time is `Infinity` until the thing has happened. */
export interface Span {
  from: number;
  to: number;
}

export function overlaps(span: Span, from: number, to: number) {
  return span.from <= to && span.to >= from;
}

/** When the store, the network or a frozen process could hold somebody up. */
export interface Trouble extends Span {
  /** The only key that it may hold up. */
  key?: string;
  /** It may delay work, but a holder has to keep its lease. */
  sparesLeases?: boolean;
  /** No instance can show itself, so the silence of one proves nothing. */
  silencesAll?: boolean;
}

/** The store's clock was ahead by `aheadMs`, and then right again. */
export interface Jump extends Span {
  aheadMs: number;
}

export interface Damage extends Span {
  /** An engine's write ended it, and not a restore by hand. */
  overwritten?: boolean;
  /** What that write threw away, if it started the task afresh. */
  forgotten?: TaskState;
}

/** One answer of `health()`, and of `list()` unless that failed. */
export interface Probe extends Span, TaskHealth {
  life: Life;
  tasks?: TaskInfo[];
}

/** A call that a problem's message asked for in these `words`. Its span is as a command's. */
export interface Remedy extends Span {
  words: string;
}

/** One call of `onFailure`, until it has returned or thrown. */
export interface Alert extends Span {
  runId: string;
  life: Life;
}

/** The time for which an entry was in the store. */
export interface Stay<Kind extends EntryKind = EntryKind> extends Span {
  /** As last written. */
  entry: Entry<Kind>;
  /** The instance that first wrote it. */
  life: Life;
}

/** One process, from its boot to its crash or exit. */
export interface Life {
  name: string;
  bootId?: string;
  bootedAt: number;
  /** The declarations in its code, by key. */
  code: Record<string, Declaration>;
  /** The keys that it can run: those, or the stored tasks of its handlers. */
  keys: string[];
  /** By the name of a handler, or the key of a task with shards. */
  maxPerInstance: Record<string, number>;
  /** By the name of a handler. */
  limits: Record<string, HandlerLimits | undefined>;
  maxConcurrentRuns: number;
  hasOnFailure: boolean;
  /** How much history it keeps. */
  keepMs: number;
  maxRuns: number;
  declaredAt: number;
  /** When the store stopped, or will stop, counting it as live for the first time. */
  lapsesAt: number;
  stoppingAt: number;
  diedAt: number;
  freezes: Span[];
}

/** The time for which the store named one claim as the holder of the key, or of a shard. */
export interface Tenure extends Span {
  /** As last written. Its times are the store's. */
  holder: Holder;
  /** As first written, since a resume may move it. */
  startedAt: number;
  /** The same span on the store's clock. */
  stored: Span;
  /** While its stored lease had ended, before a late renewal landed. */
  lapses: Span[];
  life: Life;
  /** The instance whose commit ended it. */
  endedBy?: Life;
  /** For a whole: how many shards its task had, whichever of them it ran. */
  shardCount?: number;
  cancelledAt: number;
  /** When a record that calls its run a success was stored. */
  succeededAt: number;
  job?: JobEntry;
  /** For a stored task: the row as the claim found it, unless several changes in its commit leave that open. */
  found?: RowEntry;
}

export interface JobEntry extends Span {
  key: string;
  id: string;
  life: Life;
  terms: LockTerms;
  token: number;
  attempt: number;
  tick?: number;
  /** What tells its trigger from the others. */
  trigger?: string;
  scheduledAt?: number;
  causedBy?: string;
  input?: unknown;
  handler?: string;
  shard?: { index: number; count: number };
  tenure?: Tenure;
  toldAt: number;
  toldWhy?: string;
  /** The last time that it looked at its signal, and was let go on. */
  wentOnAt: number;
  threw?: boolean;
  /** What its error said of a retry. */
  advice?: 'never' | number;
  /** For a follower that asked `getShards` about its cause: the shards that were shown as succeeded. */
  shardsSeen?: number[];
  lastCheckpoint?: string;
  saves: Save[];
  /** For a job that has read `run.stopping`: when it did, and when it saw that abort. */
  readStoppingAt?: number;
  stoppingAt?: number;
  commits: number[];
  refusedCommits: number[];
  /** When it was told of a commit that had not happened. */
  falseCommits: number[];
}

/** A row's settings from one write on. `now` is the store's time as that write saw it. */
export interface RowEntry {
  at: number;
  now: number;
  /** The true time when the store's was `now`. */
  since: number;
  paused: boolean;
  override?: ResolvedSchedule;
  declaration?: Declaration;
  hosts?: Host[];
  hasRetry: boolean;
  /** The task's share of its `jitterMs`. */
  delayMs: number;
  dueTicks?: number[];
  nextTickAt?: number;
  /** Its place in its upstream's feed. */
  following?: TaskState['following'];
  definition?: Definition;
  /** Whether this write ended a schedule or handler. Of several changes in one commit, only the last shows. */
  dropsWork?: 'surely' | 'maybe';
  /** Several calls of `schedule` or `unschedule` may share this commit. */
  isCrowded: boolean;
  /** How many writes have ended a schedule or handler, with this one. */
  era: number;
}

/** `to` is when it was acknowledged. One that failed may take effect at any time. */
export interface Command extends Span {
  key: string;
  setting: 'paused' | 'override';
  value: unknown;
}

export class KeyLedger {
  readonly jobs: JobEntry[] = [];
  readonly tenures: Tenure[] = [];
  readonly writes: RowEntry[] = [];
  readonly commands: Command[] = [];
  readonly triggers: TriggerCall[] = [];
  readonly retries: Call[] = [];
  readonly cancels: Call[] = [];
  /** The calls of `onFailure`. */
  readonly alerts: Alert[] = [];
  /** All that the writes of its row have stored beside it. */
  readonly entries: Stay[] = [];
  /** When the first trigger or retry was asked for, whatever came of it. */
  triggersAskedAt = Infinity;
  /** When the row was deleted. */
  readonly deletions: number[] = [];
  readonly damages: Damage[] = [];
  readonly remedies: Remedy[] = [];
  /** Transactions that somebody left open on the row. */
  readonly locks: Span[] = [];
  /** Each version of the records of its runs and their shards. */
  readonly records: (StoredRecord & { at: number })[] = [];
  readonly schedulings: Scheduling[] = [];
  readonly looks: Look[] = [];
  readonly triggerWaits: TriggerWait[] = [];
  readonly callWaits: CallWait[] = [];
  /** By index. Each has only jobs and tenures, while the key's own tenure is the whole's and has no job. */
  readonly shards: KeyLedger[] = [];

  shard(index: number) {
    return (this.shards[index] ??= new KeyLedger());
  }

  stays<Kind extends EntryKind>(kind: Kind) {
    return this.entries.filter(({ entry }) => entry.kind === kind) as Stay<Kind>[];
  }

  get shardTenures() {
    return this.shards.flatMap(({ tenures }) => tenures);
  }

  get allJobs() {
    return [...this.jobs, ...this.shards.flatMap(({ jobs }) => jobs)];
  }

  get tenure() {
    const last = this.tenures.at(-1);
    return last?.to === Infinity ? last : undefined;
  }
}

export class Ledger {
  readonly keys = new Map<string, KeyLedger>();
  readonly lives: Life[] = [];
  /** By kind and id. */
  readonly entries = new Map<string, Stay>();
  readonly troubles: Trouble[] = [];
  /** When no claim could be written. */
  readonly unwritable: Span[] = [];
  readonly jumps: Jump[] = [];
  readonly probes: Probe[] = [];
  /** Renewals that went into a row which had changed since they read it. */
  renewalsInPlace = 0;
  quickReleases = 0;
  /** Reads that left some of a key's entries in the inbox to a later change. */
  cutInboxes = 0;
  /** The sum of what `retryFailed` answered. */
  retriedInBulk = 0;
  readonly violations: { check: string; message: string }[] = [];

  constructor(readonly plan: Plan) {}

  of(key: string) {
    if (!this.keys.has(key)) this.keys.set(key, new KeyLedger());
    return this.keys.get(key);
  }

  /** For the key, or without one for all that concerns no single row. */
  isQuiet(from: number, to: number, key?: string) {
    return !this.troubles.some((each) => overlaps(each, from, to) && (each.key ?? key) === key);
  }

  mayCostLease(from: number, to: number, key: string) {
    return this.troubles.some(
      (each) => overlaps(each, from, to) && (each.key ?? key) === key && !each.sparesLeases,
    );
  }

  storeTime(at: number) {
    return at + (this.jumps.find((jump) => jump.from <= at && at < jump.to)?.aheadMs ?? 0);
  }

  isClockAhead(from: number, to: number) {
    return this.jumps.some((jump) => overlaps(jump, from, to));
  }

  /** Whether the store's clock had shown any of these times before they came, or was ahead then. */
  wasReachedEarly(from: number, to: number) {
    return this.jumps.some((jump) => jump.from <= to && jump.to + jump.aheadMs >= from);
  }

  violate(check: string, message: string) {
    this.violations.push({ check, message });
  }

  /** As in the trace: milliseconds since the start. */
  time(at: number) {
    return (at - this.plan.startAt).toFixed(1);
  }
}
