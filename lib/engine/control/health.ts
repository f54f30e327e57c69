import { isDeepStrictEqual } from 'node:util';
import { staleFences } from '../../core/row/fences.js';
import { isWaiting } from '../../core/views/problems.js';
import type { TaskState } from '../../core/row/task-row.js';
import type { LockedFence } from '../../core/store/task-store.js';
import { storedWakeAt } from '../../core/views/task-views.js';
import type { HealthProblem, TaskHealth } from '../../core/task.types.js';
import { quote } from '../../core/text.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Heartbeat } from '../scheduling/heartbeat.js';
import type { RowAudit } from '../scheduling/row-audit.js';
import type { DamagedRows } from '../store/damaged-rows.js';
import type { Inbox } from '../store/inbox.js';
import type { Outage } from '../store/outage.js';
import { findRefusedCalls, findStuckCalls } from './inbox-problems.js';
import { findSuspects, type SuspectParts, type Suspects } from './suspects.js';
import type { Reading } from './task-reader.js';

const MAX_PROBLEMS_PER_CODE = 100;
const LOCK_TRIES = 4;
const MAX_LOCK_PAUSE_MS = 100;

export interface HealthParts extends SuspectParts {
  outage: Outage;
  heartbeat: Heartbeat;
  audit: RowAudit;
  damagedRows: DamagedRows;
  inbox: Inbox;
}

/** Names each task that should run and does not, with the cause. Never rejects. */
export async function checkHealth(parts: HealthParts): Promise<TaskHealth> {
  const { runtime, reader, outage, audit, damagedRows } = parts;
  const report = new Report(runtime);
  try {
    const liveness = await reader.liveness();
    // This comes first because, while the store takes no writes, every other problem is only a result of that.
    await outage.probe();
    const { lastingError } = outage;
    if (lastingError) report.add({ code: 'STORE_UNAVAILABLE', message: lastingError.message });
    const onRow = (reading: Reading): void => report.addRow(reading);
    const suspects = await findSuspects(parts, liveness);
    await reader.visitKeys([...suspects.keys].sort(), liveness, onRow);
    report.addTotals(suspects.totals);
    // The store's index does not show every kind of damage, so an instance also reads the rows of its own tasks.
    await audit.recheckDamaged();
    const audited = await audit.round();
    if (audited) await reader.visit(audited, liveness, onRow);
    const fenced = [...report.withStaleFence.keys()];
    if (fenced.length > 0) report.blameFences(await runtime.store.freeFences?.(fenced));
    for (const key of damagedRows.keys()) report.addDamage(key, damagedRows.errorOf(key)!.message);
    for (const key of await findLocked(runtime, report.lateStates)) report.blameLock(key);
    for (const key of await findStuckCalls(runtime, parts.inbox)) report.addStuckCall(key);
    for (const problem of await findRefusedCalls(runtime.store, MAX_PROBLEMS_PER_CODE)) report.add(problem);
    return report.toHealth();
  } catch (cause) {
    parts.heartbeat.noteOutage();
    const { message } = runtime.reportStoreError(cause);
    return { ok: false, problems: [{ code: 'STORE_UNAVAILABLE', message }] };
  }
}

/**
 * Which of the rows are locked for good. A read does not show a lock, so this tries an empty write. Every write locks a
 * row for a moment, so a row counts only if it is locked at each of several tries.
 */
async function findLocked(
  { store, clock, random }: Runtime,
  states: Map<string, TaskState>,
): Promise<string[]> {
  let locked = [...states.keys()];
  for (let tries = 0; tries < LOCK_TRIES && locked.length > 0; tries++) {
    // The pause is random, so that simultaneous checks do not keep locking each other out. It uses the clock directly,
    // because the runtime's timers never fire after shutdown.
    if (tries > 0)
      await new Promise<void>((end) => clock.setTimer(random.fraction() * MAX_LOCK_PAUSE_MS, end));
    const statuses = await store.change(
      locked.map((key) => ({ key, create: false })),
      () => undefined,
    );
    locked = locked.filter((_, index) => statuses[index] === 'busy');
  }
  if (locked.length === 0) return [];
  // A row whose backlog is being worked off is busy most of the time too, but it changes.
  const { rows } = await store.read(locked, { withoutInputs: true });
  return rows.filter(({ key, state }) => isDeepStrictEqual(state, states.get(key))).map(({ key }) => key);
}

class Report {
  /** Late tasks whose row may be locked, each with the `OVERDUE` problem that has been listed for it, if any. */
  private readonly late = new Map<string, HealthProblem | undefined>();
  /** The states of those tasks, as they were read. */
  readonly lateStates = new Map<string, TaskState>();
  /** Rows that are not judged until `blameFences`, because a locked fence would be the true cause of their delay. */
  readonly withStaleFence = new Map<string, Reading>();
  private readonly problems: HealthProblem[] = [];
  private readonly counts: NonNullable<TaskHealth['counts']> = {};
  /** The keys that have been reported. A later finding does not replace an earlier one. */
  private readonly keys = new Set<string>();
  /** The problems that stand for all of a handler's tasks, by code and handler. */
  private readonly shared = new Map<string, { problem: HealthProblem; tasks: number }>();
  private isCut = false;

  constructor(private readonly runtime: Runtime) {}

  /** Says whether there was room to list it. */
  add(problem: HealthProblem): boolean {
    if (problem.key !== undefined) this.keys.add(problem.key);
    if (problem.handler !== undefined) {
      const name = `${problem.code} ${problem.handler}`;
      const shared = this.shared.get(name) ?? { problem, tasks: 0 };
      this.shared.set(name, shared);
      if (++shared.tasks > 1) return false;
    }
    const count = (this.counts[problem.code] = (this.counts[problem.code] ?? 0) + 1);
    if (count > MAX_PROBLEMS_PER_CODE) this.isCut = true;
    else this.problems.push(problem);
    return count <= MAX_PROBLEMS_PER_CODE;
  }

  addRow(reading: Reading): void {
    const { row, now } = reading.draft;
    if (this.keys.has(row.key) || this.withStaleFence.has(row.key)) return;
    if (staleFences(row, now).length > 0 && this.withStaleFence.size < MAX_PROBLEMS_PER_CODE)
      this.withStaleFence.set(row.key, reading);
    else this.addProblems(reading);
  }

  blameFences(locked?: Map<string, LockedFence>): void {
    for (const [key, reading] of this.withStaleFence) {
      const fence = locked?.get(key);
      if (!fence) {
        this.addProblems(reading);
        continue;
      }
      // A takeover that only had to end a session first is no problem.
      if (!fence.isEnding || this.isLongDue(reading))
        this.add({ code: 'OVERDUE', key, message: fence.message });
      for (const problem of reading.problems) if (problem.code !== 'OVERDUE') this.add(problem);
    }
  }

  addTotals(totals: Suspects['totals']): void {
    for (const { code, handler, tasks } of totals) {
      const shared = this.shared.get(`${code} ${handler}`);
      if (shared) shared.tasks = Math.max(shared.tasks, tasks);
    }
  }

  addDamage(key: string, message: string): void {
    if (!this.keys.has(key)) this.add({ code: 'DAMAGED_ROW', key, message });
  }

  addStuckCall(key: string): void {
    const message =
      `A call of inTransaction for task ${quote(key)} was committed, and keeps waiting because the task's row ` +
      'cannot be changed. Look for a transaction that was left open on it.';
    if (!this.keys.has(key)) this.add({ code: 'NOT_APPLIED', key, message });
  }

  blameLock(key: string): void {
    const message = `Task ${quote(key)} should have started, but its row is locked. End the transaction that was left open on it.`;
    const listed = this.late.get(key);
    if (listed) listed.message = message;
    else this.add({ code: 'OVERDUE', key, message });
  }

  toHealth(): TaskHealth {
    const { problems, counts } = this;
    for (const { problem, tasks } of this.shared.values()) {
      if (tasks === 1) continue;
      delete problem.key;
      problem.message = `${tasks} tasks of the handler ${quote(problem.handler)} have this problem. ${problem.message}`;
    }
    return { ok: problems.length === 0, problems, ...(this.isCut && { counts }) };
  }

  private addProblems(reading: Reading): void {
    const { draft, problems } = reading;
    const { row } = draft;
    const isLongDue = this.isLongDue(reading);
    for (const problem of problems) {
      if (this.add(problem) && isLongDue && problem.code === 'OVERDUE') this.late.set(row.key, problem);
    }
    if (isLongDue && isWaiting(draft) && !draft.state.overdue && this.late.size < MAX_PROBLEMS_PER_CODE)
      this.late.set(row.key, this.late.get(row.key));
    if (this.late.has(row.key)) this.lateStates.set(row.key, row.state);
  }

  /**
   * Whether the row has been due for so long that some instance should have written it. No instance locks a row for
   * longer than a deadline.
   */
  private isLongDue({ draft: { row, now } }: Reading): boolean {
    const { actor, settings } = this.runtime;
    return storedWakeAt(row, actor) < now - 2 * settings.deadlineMs;
  }
}
