// What really happened, in true time. Jobs, hosts and the database write here; the engines never see it.
import type { LockTerms } from '../../../lib/core/task-options.js';
import type { Declaration, Holder, Host, ResolvedSchedule } from '../../../lib/core/task-row.js';
import type { RowWrite } from '../../../lib/core/task-store.js';
import type { Plan } from './plan.js';
import type { Timeline } from './timeline.js';

/** Here and below, a time is `Infinity` until the thing has happened. */
export interface Span {
  from: number;
  to: number;
}

/** One process, from its boot to its crash or exit. */
export interface Life {
  name: string;
  bootId?: string;
  bootedAt: number;
  /** The declarations in its code, by key. */
  code: Record<string, Declaration>;
  declaredAt: number;
  /** When the store stopped, or will stop, counting it as live for the first time. */
  lapsesAt: number;
  stoppingAt: number;
  diedAt: number;
  freezes: Span[];
}

/** The time for which the store named one claim as the key's holder. */
export interface Tenure extends Span {
  /** As last written. */
  holder: Holder;
  life: Life;
  cancelledAt: number;
  /** When a record that calls its run a success was stored. */
  succeededAt: number;
  job?: JobEntry;
}

export interface JobEntry extends Span {
  key: string;
  id: string;
  life: Life;
  terms: LockTerms;
  token: number;
  attempt: number;
  tick?: number;
  /** Each trigger has an input of its own. */
  input?: unknown;
  tenure?: Tenure;
  toldAt: number;
  toldWhy?: string;
  /** The last time that it looked at its signal, and was let go on. */
  wentOnAt: number;
  threw?: boolean;
  commits: number[];
  refusedCommits: number[];
}

/** A row's settings from one write on. `now` is the store's time as that write saw it. */
export interface RowEntry {
  at: number;
  now: number;
  paused: boolean;
  override?: ResolvedSchedule;
  declaration?: Declaration;
  hosts?: Host[];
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
  /** The ids that `trigger` returned. */
  readonly triggers: string[] = [];

  get tenure() {
    const last = this.tenures.at(-1);
    return last?.to === Infinity ? last : undefined;
  }
}

export class Ledger {
  readonly keys = new Map<string, KeyLedger>();
  readonly lives: Life[] = [];
  /** When the store, the network or a frozen process could hold anybody up. */
  readonly troubles: Span[] = [];
  readonly violations: { check: string; message: string }[] = [];

  constructor(
    readonly plan: Plan,
    private readonly timeline: Timeline,
  ) {}

  of(key: string) {
    if (!this.keys.has(key)) this.keys.set(key, new KeyLedger());
    return this.keys.get(key);
  }

  noteWrite(key: string, write: RowWrite | 'delete', now: number, life: Life) {
    const at = this.timeline.now;
    const entry = this.of(key);
    const { holder, override, declaration, hosts } =
      write === 'delete' ? ({} as RowWrite['state']) : write.state;
    entry.writes.push({
      at,
      now,
      paused: write !== 'delete' && write.controls.paused,
      override,
      declaration,
      hosts,
    });

    if (entry.tenure && entry.tenure.holder.token !== holder?.token) entry.tenure.to = at;
    if (holder && !entry.tenure) {
      entry.tenures.push({
        from: at,
        to: Infinity,
        holder,
        life,
        cancelledAt: Infinity,
        succeededAt: Infinity,
      });
    }
    if (holder) entry.tenure.holder = holder;
    if (holder?.cancel) entry.tenure.cancelledAt = Math.min(entry.tenure.cancelledAt, at);

    for (const { id, status } of write === 'delete' ? [] : write.records) {
      const tenure = status === 'succeeded' && entry.tenures.findLast((each) => each.holder.runId === id);
      if (tenure) tenure.succeededAt = Math.min(tenure.succeededAt, at);
    }
  }

  isQuiet(from: number, to: number) {
    return !this.troubles.some((trouble) => trouble.from <= to && trouble.to >= from);
  }

  violate(check: string, message: string) {
    this.violations.push({ check, message });
  }

  /** As in the trace: milliseconds since the start. */
  time(at: number) {
    return (at - this.plan.startAt).toFixed(1);
  }
}
