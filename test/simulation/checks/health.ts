// Whether `health()` and `list()` tell the truth, and all of it.
import type { HealthProblem } from '../../../lib/core/task.types.js';
import {
  type KeyLedger,
  type Ledger,
  overlaps,
  type Probe,
  type RowEntry,
  type Span,
} from '../world/ledger.js';
import { SLACK_MS } from '../world/plan.js';
import {
  type Check,
  type Evidence,
  heldDuring,
  isWhole,
  same,
  shardsOf,
  settingsDuring,
  spans,
  steadySettings,
  wasWiped,
} from './evidence.js';
import { mayWaitForLimit } from './limits.js';
import { arrivalsOf, isOutsideBounds, nextTickAfter } from './schedule.js';

/** Work is overdue after this long, and a clock counts as having jumped beyond it. */
const LATE_MS = 60_000;
/** For this long after a failure of its own, an instance doubts that the others' silence means anything. */
const DOUBT_MS = 16_000;

/** How long an instance waits for the store's answer. */
const deadlineMs = ({ plan }: Ledger) => Math.min(5000, Math.max(500, plan.leaseMs / 3));

/** The run that had a live lease all that time. For a whole, one of its shards must have had one. */
function runThroughout(seen: KeyLedger, from: number, to: number) {
  return seen.tenures.find((run) =>
    (isWhole(run) ? shardsOf(seen, run) : [run]).some(
      (each) =>
        spans(each, from, to) &&
        each.holder.leaseUntil > to &&
        !each.lapses.some((lapse) => overlaps(lapse, from, to)),
    ),
  );
}

/** When the last tick came that is over `ageMs` old, if since then the key has been free and the task not paused. */
function neglectedTick({ seen, ledger }: Evidence, { from, to }: Probe, ageMs: number) {
  const tick = arrivalsOf(seen, from).findLast(({ at }) => at < from - ageMs - SLACK_MS)?.at;
  if (tick === undefined || ledger.wasReachedEarly(tick, tick) || heldDuring(seen, tick, to))
    return undefined;
  if (wasWiped(seen, tick, to)) return undefined;
  return steadySettings(seen, tick, to)?.paused === false ? tick : undefined;
}

/** Whether the row has passed a tick that is over a minute away, and nobody has called `resume` since. */
function isLeftAhead({ seen, ledger }: Evidence, { from, to }: Probe) {
  if (ledger.isClockAhead(from, to)) return false;
  return seen.writes.some(({ at, now }) => {
    const settings = at < from && now > to + LATE_MS && steadySettings(seen, at, to);
    if (!settings || settings.paused || seen.jobs.some((job) => job.tick > job.from)) return false;
    const resumed = seen.commands.some((each) => each.value === false && overlaps(each, at, to));
    return !resumed && nextTickAfter(settings, to + LATE_MS) <= now;
  });
}

function hasNoHost({ key, seen, ledger }: Evidence, { from, to, life }: Probe) {
  const liveMs = Math.max(ledger.plan.leaseMs, 1000) + SLACK_MS;
  const since = from - 2 * liveMs - DOUBT_MS;
  return (
    !ledger.lives.some(
      (each) => each.keys.includes(key) && each.bootedAt <= to && each.diedAt > from - liveMs,
    ) &&
    life.stoppingAt > to &&
    steadySettings(seen, from, to) &&
    ledger.isQuiet(since, to, key) &&
    !ledger.wasReachedEarly(since, to)
  );
}

/** Whether a transaction that was left open has kept a tick back for longer than any instance keeps a row. */
function isLockedOut(evidence: Evidence, probe: Probe) {
  const { seen, ledger } = evidence;
  const tick = neglectedTick(evidence, probe, 2 * deadlineMs(ledger));
  const mayWaitForRetry = settingsDuring(seen, tick, probe.to).some((each) => each.hasRetry);
  return seen.locks.some((lock) => spans(lock, tick, probe.to)) && !mayWaitForRetry;
}

/** The code or words that `health()` has to give, where the ledger leaves no doubt. The first hides those after it. */
function certainCause(evidence: Evidence, probe: Probe) {
  const { seen, ledger } = evidence;
  const throughout = (span: Span) => spans(span, probe.from, probe.to);
  if (ledger.unwritable.some(throughout)) return 'STORE_UNAVAILABLE';
  if (seen.damages.some(throughout)) return 'DAMAGED_ROW';
  if (seen.damages.some((damage) => overlaps(damage, probe.from, probe.to))) return undefined;
  const isOutside = (write: RowEntry) => [probe.from, probe.to].some((time) => isOutsideBounds(write, time));
  if (settingsDuring(seen, probe.from, probe.to).some(isOutside)) return undefined;
  if (isLeftAhead(evidence, probe)) return 'CLOCK_JUMP';
  if (hasNoHost(evidence, probe)) return 'NO_INSTANCE';
  if (ledger.wasReachedEarly(probe.from, probe.to)) return undefined;
  if (isLockedOut(evidence, probe)) return 'its row is locked';
  const { definition } = steadySettings(seen, probe.from, probe.to) ?? {};
  if (mayWaitForLimit(ledger, definition, probe.from - LATE_MS, probe.to)) return undefined;
  const tick = neglectedTick(evidence, probe, LATE_MS);
  // A job that outlived its lease was still a run, and the wait counts from its end.
  const hasJustEnded = seen.jobs.some(({ to }) => probe.from - LATE_MS < to && to <= probe.to);
  // That no instance has a stored task's handler is said in place of this.
  const lacksHandler = about(probe, evidence.key).some(
    ({ code, handler }) => handler && code === 'NO_INSTANCE',
  );
  // The ticks wait behind the retry of a lost run, even while the store has not taken note of the loss.
  const { retries = 0, retryDelayMs = 0 } = steadySettings(seen, probe.from, probe.to)?.declaration ?? {};
  const awaitedRetry = seen.tenures.some(
    ({ holder: { attempt, leaseUntil }, to }) =>
      to > probe.from &&
      attempt <= retries &&
      leaseUntil + retryDelayMs * 2 ** (attempt - 1) > probe.from - LATE_MS,
  );
  return tick && !awaitedRetry && !hasJustEnded && !lacksHandler ? 'OVERDUE' : undefined;
}

type Justify = (evidence: Evidence, probe: Probe, message: string) => boolean;

/** What must be so for each problem to be reported. A code that is not here is never true. */
const IS_TRUE: Partial<Record<HealthProblem['code'], Justify>> = {
  STORE_UNAVAILABLE({ ledger }, { from, to, life }) {
    // An instance calls an outage over once nothing has failed for a deadline and two polls, at the poll after that.
    const lagMs = 1.1 * (deadlineMs(ledger) + 3 * ledger.plan.pollMs);
    return life.stoppingAt <= to || !ledger.isQuiet(from - lagMs, to);
  },
  DAMAGED_ROW: ({ seen }, { from, to }) => seen.damages.some((damage) => overlaps(damage, from, to)),
  CLOCK_JUMP: ({ ledger, seen }, { from, to }) =>
    ledger.wasReachedEarly(from, to) &&
    (seen.triggersAskedAt < to || settingsDuring(seen, from, to).some((each) => !each.paused)),

  NOT_APPLIED: ({ key, seen, ledger }, { from, to }) =>
    seen.schedulings.some(
      (call) => call.inbox && overlaps(call, from, to) && !ledger.isQuiet(call.from, to, key),
    ),

  UNKNOWN_UPSTREAM: ({ key, ledger }, { from }) =>
    !ledger.of(ledger.plan.upstreams[key]).writes.some(({ at, declaration }) => declaration && at < from),

  NO_INSTANCE({ key, ledger, seen }, { from, to, life: asker }) {
    const since = from - Math.max(ledger.plan.leaseMs, 1000) - 2 * ledger.plan.pollMs;
    // An instance that boots as the store comes back cannot know why the others are silent.
    const excuses = ledger.troubles.filter(
      (each) => overlaps(each, since, to) && (!each.silencesAll || asker.bootedAt > each.from),
    );
    const isLive = ledger.lives.some(
      (each) =>
        each.keys.includes(key) && each.declaredAt < since && Math.min(each.stoppingAt, each.diedAt) > to,
    );
    const isBeingRestored = seen.damages.some((damage) => overlaps(damage, since - DOUBT_MS, to));
    return !isLive || isBeingRestored || excuses.some((each) => (each.key ?? key) === key);
  },

  OVERDUE({ key, seen, ledger }, { from, to }, message) {
    if (ledger.wasReachedEarly(from - LATE_MS, to)) return true;
    if (message.includes('never starts')) return seen.tenures.some((each) => each.from <= to && !each.job);
    if (message.includes('is locked'))
      return ledger.troubles.some((each) => each.key === key && overlaps(each, from, to));
    if (/maxConc/.test(message) && seen.locks.some((lock) => spans(lock, from, to))) return false;
    const wasTriggered = seen.triggersAskedAt < to - LATE_MS;
    if (!wasTriggered && settingsDuring(seen, from, to).every((each) => each.paused)) return false;
    const isRunning = runThroughout(seen, from, to);
    const hasJustRun = seen.tenures.some(
      (each) => each.holder.origin !== 'call' && each.from > to - LATE_MS && each.from < from,
    );
    return !isRunning && !hasJustRun;
  },
};

const about = ({ problems }: Probe, key: string) => problems.filter((each) => (each.key ?? key) === key);

export const healthChecks: Record<string, Check> = {
  *'nothing-silent'(evidence) {
    const { key, ledger } = evidence;
    for (const probe of ledger.probes) {
      const said = about(probe, key)
        .map(({ code, message }) => `${code}: ${message}`)
        .join();
      const cause = !said.includes('STORE_UNAVAILABLE') && certainCause(evidence, probe);
      // One that stands for several of a handler's tasks gives the cause of the first.
      if (cause === 'its row is locked' && /OVERDUE: \d+ tasks of the handler/.test(said)) continue;
      if (cause && (probe.ok || !said.includes(cause)))
        yield `health at ${ledger.time(probe.to)} did not say ${cause}`;
    }
  },

  *'health-is-true'(evidence) {
    const { key, ledger } = evidence;
    for (const probe of ledger.probes) {
      // A missed tick is a problem until the next one runs, and a follower's next may never come.
      const mayStand = (message: string) => ledger.plan.upstreams[key] && message.includes('make up for it');
      const isCalm = probe.from >= ledger.plan.calmAt;
      if (!probe.ok && probe.problems.length === 0) yield `health at ${ledger.time(probe.to)} gave no reason`;
      for (const { code, message, handler } of about(probe, key)) {
        // One that stands for several of a handler's tasks speaks of the first.
        if (handler && !message.includes(`Task "${key}"`)) continue;
        if (
          (isCalm && code !== 'STORE_UNAVAILABLE' && !mayStand(message)) ||
          !IS_TRUE[code]?.(evidence, probe, message)
        )
          yield `health at ${ledger.time(probe.to)} said ${code}, which is not so: ${message}`;
      }
    }
  },

  *'skips-are-shown'({ key, seen, ledger }) {
    for (const { from, to, tasks } of ledger.probes) {
      const settings = tasks && steadySettings(seen, from, to);
      if (!settings || seen.damages.some((damage) => overlaps(damage, from, to))) continue;
      const info = tasks.find((task) => task.key === key);
      if (info?.paused !== settings.paused) yield `the list at ${ledger.time(to)} is wrong about the pause`;

      const run = runThroughout(seen, from, to);
      if (!run || ledger.wasReachedEarly(run.from, to) || !steadySettings(seen, run.from, to)) continue;
      if (info?.running?.id !== run.holder.runId) yield `the list at ${ledger.time(to)} hides the run`;
      // A new schedule counts afresh, also if the same commit puts the old one back.
      if (seen.commands.some((each) => each.setting === 'override' && overlaps(each, run.from, to))) continue;
      const hasTickCome = settings.delayMs
        ? arrivalsOf(seen, from).some(({ at }) => run.from < at && at < from)
        : nextTickAfter(settings, run.from) < from;
      if (hasTickCome && !info?.skippedTicks && !info?.waitingTicks)
        yield `the list at ${ledger.time(to)} hides the ticks that passed under ${run.holder.runId}`;
    }
  },

  /** That the ticks then start again is for `ticks-resume` to say. */
  *'remedies-work'({ key, seen, ledger }) {
    for (const { from, to, words } of seen.remedies) {
      const again = ledger.probes.find(
        (probe) => probe.from > to && about(probe, key).some(({ message }) => message.includes(words)),
      );
      if (!again || ledger.isClockAhead(from, again.to)) continue;
      // A new schedule starts from the latest time that the row has seen, and needs a resume of its own.
      const schedules = settingsDuring(seen, from, again.to).map(
        (each) => each.override ?? each.declaration?.schedule,
      );
      if (words.includes('resume') && schedules.some((each) => !same(each, schedules[0]))) continue;
      if (!seen.damages.some((damage) => damage.from > from && damage.from <= again.to))
        yield `health at ${ledger.time(again.to)} still asked for ${words}, done at ${ledger.time(to)}`;
    }
  },

  *'damage-left-alone'({ seen, ledger }) {
    for (const { to, overwritten } of seen.damages) {
      const asked = seen.remedies.some((each) => each.words.includes('repair') && spans(each, to, to));
      if (overwritten && !asked) yield `the damaged row was written at ${ledger.time(to)}, unasked`;
    }
  },
};
