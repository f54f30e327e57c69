// One row under the state machine, with a clock that the test sets.
import { once } from '../../lib/core/machine/commands/once.js';
import { claimCall, claimPending } from '../../lib/core/machine/leases/claim.js';
import { release } from '../../lib/core/machine/leases/lease.js';
import { declare } from '../../lib/core/machine/ticks/declare.js';
import { transition } from '../../lib/core/machine/transition.js';
import { resolveTaskOptions } from '../../lib/core/options/task-options.js';
import { newRow } from '../../lib/core/row/task-row.js';

export const MINUTE = 60_000;

export class Row {
  row = newRow('job');
  now = 0;
  deleted = false;
  writes = 0;
  index;
  notices = [];
  /** Each version of everything that was stored beside the row. */
  entries = [];
  /** Of runs and shards, by id. */
  records = new Map();
  terms = { timeoutMs: 50 * MINUTE, leaseMs: 30_000, minHoldMs: 0 };
  private ids = 0;
  private readonly sent = {};

  constructor(options?) {
    if (!options) return;
    this.terms = resolveTaskOptions(options, 30_000).terms;
    this.declare(options);
  }

  get state() {
    return this.row.state;
  }

  get wake() {
    return { wakeAt: this.index.wakeAt, tidyAt: this.index.tidyAt };
  }

  get history() {
    return [...this.records.values()].sort((a, b) => a.sequence - b.sequence);
  }

  get gaps() {
    const gaps = this.history.filter(({ status }) => status === 'skipped');
    return gaps.map(({ reason, scheduledAt, until, count }) => [reason, scheduledAt, until, count]);
  }

  at(now) {
    this.now = now;
    return this;
  }

  apply(step: (draft) => any = () => {}, bootId = 'a') {
    const before = JSON.stringify(this.row);
    const actor = {
      bootId,
      instanceId: bootId,
      leaseMs: 30_000,
      keepMs: 1000 * MINUTE,
      maxRuns: 1000,
      newId: () => `${++this.ids}`,
    };
    const { write, answers, notices, index } = transition(this.row, [step], this.now, actor);
    if (JSON.stringify(this.row) !== before)
      throw new Error('The state machine edited the row it was given.');
    this.index = index;
    this.notices.push(...notices);
    if (write === 'delete') {
      this.deleted = true;
      this.row = newRow('job');
    } else if (write) {
      const { controls, state, entries } = JSON.parse(JSON.stringify(write));
      this.writes++;
      this.row = { ...this.row, controls, applied: controls, state };
      this.entries.push(...entries);
      for (const { kind, id, value } of entries)
        if (kind === 'run' || kind === 'shard') this.records.set(id, value);
    }
    return answers[0] as any;
  }

  declare(options, bootId = 'a', live = [bootId]) {
    const { declaration } = resolveTaskOptions(options, 30_000);
    return this.apply(
      (draft) => declare(draft, declaration, { at: this.now, bootIds: new Set(live) }),
      bootId,
    );
  }

  /** The holder, if pending work started. */
  claim(claimId = `${++this.ids}`) {
    return this.apply((draft) => claimPending(draft, claimId, this.terms))?.holder;
  }

  call(claimId = `${++this.ids}`) {
    const answer = this.apply((draft) => claimCall(draft, claimId, this.terms));
    return answer.holder ?? answer;
  }

  release(holder, status: any = 'succeeded') {
    return this.apply((draft) => release(draft, holder, { status, elapsedMs: this.now - holder.startedAt }));
  }

  /** Runs pending work until there is none, and returns the ticks. `toEqual` would overlook an `undefined` one. */
  runAll() {
    const ticks = [];
    for (let holder; (holder = this.claim()); this.release(holder))
      ticks.push(holder.scheduledAt ?? holder.origin);
    return ticks;
  }

  /** With an id that it has had before, sends that command again. */
  command(command, commandId = `${++this.ids}`) {
    const describe = (answer) => (answer === true ? { action: 'cancel' as const } : undefined);
    this.sent[commandId] ??= once(commandId, { apply: command, describe });
    return this.apply(this.sent[commandId]);
  }

  editInSql(controls) {
    this.row = { ...this.row, controls: { ...this.row.controls, ...controls } };
  }
}
