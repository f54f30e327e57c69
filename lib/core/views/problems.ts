// What keeps a task from running. Each message gives the cause, and what to do about it.
import { staleFences } from '../row/fences.js';
import type { Draft } from '../machine/draft.js';
import { shardedOf } from '../machine/shards/sharded-run.js';
import { LATE_MS } from '../machine/ticks/catch-up.js';
import { isAheadOfClock, isHeldAhead } from '../machine/ticks/clock-jump.js';
import { hasLiveHost, type Liveness } from '../machine/ticks/liveness.js';
import { isDormant, isFinished } from '../machine/ticks/timing.js';
import { keepsFailing, STEADY_MS } from '../machine/work/keep-running.js';
import { SUSPECT_LOSSES } from '../machine/work/next-attempt.js';
import { pendingWork, readySince } from '../machine/work/pending-work.js';
import type { TaskState } from '../row/task-row.js';
import type { HealthProblem } from '../task.types.js';
import { quote } from '../text.js';

const iso = (time: number): string => new Date(time).toISOString();

/**
 * `health()` reads only the rows that are due, held, without a live owner, or past their `problemAt`. So a new problem
 * that is none of the first three needs a place in that function.
 *
 * @param liveness Absent while live instances may not have had the chance to show themselves.
 */
export function problemsOf(draft: Draft, liveness: Liveness | undefined): HealthProblem[] {
  const { state, row, now } = draft;
  const { declaration, lastSuccessAt } = state;
  if (!declaration) return [];
  const problems: HealthProblem[] = [];
  const report = (code: HealthProblem['code'], problem: string | undefined): void => {
    // A clock that was ahead can cost ticks inside the bounds, so that is told at any time.
    if (!problem || (code !== 'CLOCK_JUMP' && isDormant(draft))) return;
    const handler = code === 'OVERDUE' || code === 'NO_INSTANCE' ? state.stored?.handler : undefined;
    problems.push({
      code,
      key: row.key,
      ...(handler && { handler }),
      message: `Task ${quote(row.key)} ${problem}`,
    });
  };
  const hasHost =
    !liveness ||
    (state.stored
      ? liveness.handlers?.has(state.stored.handler) === true
      : hasLiveHost(state, liveness, now));

  if (state.stored && !hasHost) {
    report('NO_INSTANCE', noHandler(state.stored.handler));
  } else {
    report('OVERDUE', whyOverdue(draft, hasHost));
    if (!hasHost)
      report(
        'NO_INSTANCE',
        'has no live instance to run it. Start one, or remove() the task if it is retired.',
      );
  }
  if (now >= (staleAt(draft) ?? Infinity)) {
    const last = lastSuccessAt === undefined ? 'never' : iso(lastSuccessAt);
    report(
      'STALE_SUCCESS',
      `has not succeeded in the last ${declaration.maxSuccessAgeMs} ms. Last success: ${last}.`,
    );
  }
  if (keepsFailing(state) && !draft.controls.paused) report('KEEPS_FAILING', whyFailing(state));
  if (state.overrideProblem) report('BAD_OVERRIDE', describeBadOverride(state.overrideProblem));
  report('CLOCK_JUMP', whyAhead(draft));
  return problems;
}

/** See `RowIndex.problemAt`. */
export function problemAt(draft: Draft): number | undefined {
  const { state, row } = draft;
  const { declaration, overdue, overrideProblem } = state;
  if (!declaration || isFinished(state)) return undefined;
  // The problems of a follower are in the rows up its chain, so it is always read.
  const isFollower = declaration.follows !== undefined;
  // The index finds a task by an owner that is not live, and one whose last host has withdrawn has no owner.
  const hasNoOwner = !state.stored && !state.hosts;
  const hasProblem =
    hasNoOwner || overdue || overrideProblem || neverStarts(state) || waitsForJava(state, row.foreignSince);
  return isFollower || hasProblem || keepsFailing(state) ? 0 : staleAt(draft);
}

function staleAt({ state, tickDelayMs }: Draft): number | undefined {
  const { declaration, lastSuccessAt, declaredAt, ended } = state;
  const [since, maxAgeMs] = [lastSuccessAt ?? declaredAt, declaration?.maxSuccessAgeMs];
  if (since === undefined || maxAgeMs === undefined || ended) return undefined;
  // The time in which no tick could have started yet does not count.
  const firstStart = Math.max(Math.min(since, declaredAt ?? 0), declaration?.startAt ?? 0) + tickDelayMs;
  return Math.max(since, firstStart) + maxAgeMs + 1;
}

function neverStarts({ lastRun, recentStatuses = [] }: TaskState): boolean {
  if (!lastRun?.neverStarted) return false;
  const runs = recentStatuses.filter((status) => status !== 'skipped');
  return runs.length >= 3 && runs.slice(0, 3).every((status) => status === 'lost');
}

function waitsForJava({ dueTicks, gap, trigger }: TaskState, foreignSince: number | undefined): boolean {
  return foreignSince !== undefined && (dueTicks ?? gap ?? trigger) !== undefined;
}

export function describeBadOverride(problem: string): string {
  return `follows its declared schedule, because its cron_override is not usable. ${problem}`;
}

/** Work is due, and the key is free. */
export function isWaiting(draft: Draft): boolean {
  return (readySince(draft) ?? Infinity) <= draft.now;
}

function whyFailing({ restart, lastRun }: TaskState): string {
  const failures = restart!.attempt - 1;
  const error = lastRun?.error ? ` Its last run ended with ${quote(lastRun.error.message)}.` : '';
  return (
    `should keep running, and has failed ${failures === 1 ? 'for good' : `${failures} times in a row`}.${error} It ` +
    `is still started again, and this problem goes once a run has lasted ${STEADY_MS / 1000} seconds.`
  );
}

function noHandler(handler: string): string {
  return (
    `has the handler ${quote(handler)}, which no live instance has. Start an instance with that @TaskHandler, or ` +
    'check its spelling, or unschedule() its tasks if it is retired.'
  );
}

function whyOverdue(draft: Draft, hasHost: boolean): string | undefined {
  const { overdue, gap, stored } = draft.state;
  if (neverStarts(draft.state) && !draft.controls.paused) {
    return (
      "is claimed again and again but never starts, because the store's answer takes longer than its leaseMs or " +
      'timeoutMs. Raise the shorter of the two.'
    );
  }
  if (!overdue) return undefined;
  // Any live instance ends a lease that is over, however many runs it has.
  if (hasHost && staleFences(draft.row, draft.now).length > 0) {
    return (
      'is still held by a run whose lease is over, so a transaction must be keeping its fence or its row locked. End ' +
      'that transaction. TaskManager.health() says what is known of it.'
    );
  }
  if (hasHost && hasOnlySuspects(draft)) {
    return (
      `has work that was lost ${SUSPECT_LOSSES} times or more, and whose rerun has waited for over a minute. An instance ` +
      'runs such reruns one at a time, since one of them may be what kills it. Wait for the others to end, or add an instance.'
    );
  }
  if (shardedOf(draft.state)) {
    const remedy =
      'Start an instance whose code has shards for it and that is below maxConcurrentRuns, or cancel() the run.';
    return `has shards that no instance has taken for over a minute, and is held until they end or time out. ${remedy}`;
  }
  const late = 'should have started over a minute ago, and has not run since.';
  if (!hasHost) return late;
  if (draft.state.restart)
    return `${late} The logs of the instances that have it say why they cannot claim it.`;
  if (isWaiting(draft) || gap?.scheduledAt === undefined) {
    const limit = stored ? "the handler's maxPerInstance or maxConcurrentRuns" : 'maxConcurrentRuns';
    return `${late} The instances that have it are at ${limit}, or their logs say why they cannot claim it. Raise ${limit}, or add an instance.`;
  }
  const input =
    draft.state.declaration?.follows === undefined ? '' : ", and its upstream's result as the input";
  return `${late} No instance could start its tick of ${iso(gap.until ?? gap.scheduledAt)} in time. To make up for it, trigger() it with that scheduledAt${input}. To have such ticks run late, set catchUp.`;
}

/** Whether all the work that is due has to wait for its turn at each instance's `RerunGate`. */
function hasOnlySuspects(draft: Draft): boolean {
  const sharded = shardedOf(draft.state);
  const due = (sharded?.retries ?? pendingWork(draft)).filter(({ notBefore }) => notBefore <= draft.now);
  return !sharded?.fresh.length && due.length > 0 && due.every(({ losses = 0 }) => losses >= SUSPECT_LOSSES);
}

function whyAhead(draft: Draft): string | undefined {
  const { state, controls, row, now } = draft;
  const cause = "because the store's clock was ahead for a while";
  const remedy = (): string => `Once the clock is right, call TaskManager.resume(${quote(row.key)})`;
  // The resume that ends a pause puts both of these right.
  if (!controls.paused && isAheadOfClock(draft)) {
    return (
      `has no tick before ${iso(state.nextTickAt!)}, ${cause}. ${remedy()}: ` +
      'the schedule goes on from now, and leaves out the ticks that ran early.'
    );
  }
  if ((!controls.paused || state.trigger) && isHeldAhead(state.holder, now)) {
    return (
      `is held by a run whose lease lasts until ${iso(state.holder.leaseUntil)}, ${cause}. ${remedy()}: ` +
      'the run goes on, and its lease and timeoutMs count from now.'
    );
  }
  if (waitsForJava(state, row.foreignSince) && row.foreignSince! > now + LATE_MS) {
    return (
      `is held by a mark of the Java scheduler that is dated ${iso(row.foreignSince!)}, in the future. Set ` +
      "legacyTimeZone to the zone of its hosts. If it is not running the task, set the row's value to '0'."
    );
  }
  return undefined;
}
