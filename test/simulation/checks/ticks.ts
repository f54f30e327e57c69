// What became of each tick and trigger.
import type { StoredRecord } from '../../../lib/core/row/entries.js';
import { type JobEntry, type KeyLedger, overlaps } from '../world/ledger.js';
import { ONE_OFF_KEY, SLACK_MS } from '../world/plan.js';
import {
  type Check,
  type Evidence,
  heldDuring,
  isWhole,
  startsOf,
  settingsDuring,
  sharedCommitWithChange,
  steadySettings,
  wasWiped,
} from './evidence.js';
import { mayWaitForLimit } from './limits.js';
import { arrivalsOf, isOutsideBounds, ticksOf } from './schedule.js';
import { mayBeCutOff, mayWaitToGoOn, reruns, savesBefore, wasRetriedByHand } from './work.js';

function isAt({ schedulings }: KeyLedger, tick: number) {
  return schedulings.some(({ definition }) => definition?.at !== undefined && definition.at === tick);
}

/** An `at` that is replaced and then scheduled again is new work. */
function workOf(seen: KeyLedger, { tick, causedBy, trigger, tenure, id }: JobEntry) {
  return isAt(seen, tick) ? `${tick} ${tenure?.found?.era ?? id}` : (tick ?? trigger ?? causedBy);
}

/** Whether the tick was waiting when its stored task was unscheduled, or got another schedule, handler or bounds. */
function wasDropped({ writes }: KeyLedger, tick: number) {
  return writes.some((write, index) => {
    const { dueTicks, nextTickAt } = writes[index - 1] ?? {};
    const { dropsWork, now } = write;
    return (
      (dropsWork || isOutsideBounds(write, tick)) &&
      (dueTicks?.includes(tick) || (nextTickAt <= tick && tick <= now))
    );
  });
}

function covers(record: StoredRecord, tick: number) {
  return record.scheduledAt <= tick && tick <= (record.until ?? record.scheduledAt);
}

/** Whether a repair threw the tick away. */
function isForgotten({ damages }: KeyLedger, tick: number) {
  return damages.some(({ forgotten, to }) => {
    const { nextTickAt, dueTicks, holder } = forgotten ?? {};
    return (nextTickAt <= tick && tick <= to) || dueTicks?.includes(tick) || holder?.scheduledAt === tick;
  });
}

/** A schedule that is stored in a row which is ahead of the clock starts from there, until a resume. */
function wasStoredAhead({ seen, ledger }: Pick<Evidence, 'seen' | 'ledger'>, tick: number) {
  return ledger.jumps.some(
    ({ from, to, aheadMs }) => from <= tick && tick <= to + aheadMs && !steadySettings(seen, from, tick),
  );
}

/** A resume leaves out all from the first tick that ran early to the last. */
function isAmongEarlyTicks({ tenures }: KeyLedger, tick: number) {
  const early = tenures
    .filter(({ holder, from }) => holder.scheduledAt > from)
    .map(({ holder }) => holder.scheduledAt);
  return Math.min(...early) <= tick && tick <= Math.max(...early);
}

/** Why `job` may not follow `previous`, which was for the same tick or trigger. */
export function objectionToRepeat(seen: KeyLedger, previous: JobEntry, job: JobEntry) {
  const allowed = settingsDuring(seen, previous.from, job.from).map(
    (write) => write.declaration?.retries ?? 0,
  );
  if (previous.tenure?.cancelledAt < Infinity) return 'although that was cancelled';
  const hasCheckpoint = previous.tenure && savesBefore(seen, previous.tenure, job.from).length > 0;
  const mayRerun = settingsDuring(seen, previous.from, job.from).some((write) =>
    reruns(write, hasCheckpoint),
  );
  if (mayRerun && job.attempt === previous.attempt && mayBeCutOff(previous.tenure)) return undefined;
  const interrupted = previous.life.stoppingAt <= previous.to;
  // An interrupted attempt does not count, so it is repeated even if a deploy has lowered `retries` below it.
  const needed = job.attempt === previous.attempt ? 1 : Math.max(1, job.attempt - 1);
  if (Math.max(...allowed) < needed) return 'with no retry left';
  if (job.attempt < previous.attempt + (interrupted ? 0 : 1)) return `as attempt ${job.attempt} again`;
  return undefined;
}

export const tickChecks: Record<string, Check> = {
  *'once-per-tick'({ seen, ledger }) {
    const ticks = new Set(ticksOf(seen, ledger.plan.endAt));
    const latest = new Map<unknown, JobEntry>();
    for (const job of startsOf(seen)) {
      const hasCome = ledger.wasReachedEarly(job.tick, job.tick)
        ? seen.tenures.some(
            ({ holder, startedAt }) => holder.scheduledAt === job.tick && job.tick <= startedAt,
          )
        : (ticks.has(job.tick) || isAt(seen, job.tick)) && job.tick <= job.from;
      if (job.tick !== undefined && !hasCome) {
        yield `${job.id} ran for ${ledger.time(job.tick)}, which is not a tick that had come`;
      }
      const work = workOf(seen, job);
      const previous = work !== undefined && latest.get(work);
      const isAsked =
        previous &&
        seen.tenures.some(
          (each) =>
            previous.from < each.from && each.from <= job.from && wasRetriedByHand(seen, each, previous.from),
        );
      const objection = previous && !isAsked && objectionToRepeat(seen, previous, job);
      if (objection) yield `${job.id} repeated ${previous.id} ${objection}`;
      // A success that is stored late comes too late only for a retry that is claimed by then.
      const done =
        previous &&
        seen.jobs.find((each) => workOf(seen, each) === work && each.tenure?.succeededAt < job.tenure?.from);
      if (done) yield `${job.id} repeated ${done.id} although its success was stored`;
      latest.set(work, job);
    }
  },

  *'every-tick-accounted'({ key, seen, records, row, ledger }) {
    // Ticks that were already due when the task was paused wait in the row for the resume.
    const waiting = (row?.controls.paused && row.state.dueTicks) || [];
    const ticks = ticksOf(seen, ledger.plan.endAt);
    const starts = startsOf(seen);
    const triggered = seen.tenures
      .filter((tenure) => tenure.holder.origin === 'trigger')
      .map(({ holder }) => holder.runId);
    for (const tick of ticks.filter((each) => each <= ledger.plan.endAt)) {
      const covering = records.filter((record) => covers(record, tick) && !triggered.includes(record.id));
      const inGap = covering.some((record) => record.status === 'skipped');
      const explained = inGap || waiting.includes(tick) || covering.some((record) => record.error);
      const ran = starts.some((job) => job.tick === tick);
      if (
        !ran &&
        !explained &&
        !isForgotten(seen, tick) &&
        !wasDropped(seen, tick) &&
        !wasStoredAhead({ seen, ledger }, tick)
      )
        yield `tick ${ledger.time(tick)} neither ran nor has a stored reason`;
      // A tick that was skipped ahead of its time may still run when that comes.
      if (ledger.wasReachedEarly(tick, tick)) continue;
      // An `at` is new work, also if it names the time of a tick that the schedule before it had skipped.
      const atSince = seen.writes.find(({ definition }) => definition?.at === tick)?.at;
      const gapAt = seen.records.findLast((each) => each.status === 'skipped' && covers(each, tick))?.at;
      if (gapAt <= atSince) continue;
      if (inGap && (ran || covering.some((record) => record.status !== 'skipped'))) {
        yield `tick ${ledger.time(tick)} was both claimed and skipped`;
      }
    }
    // In total, because due ticks that are dropped can lie on both sides of a pause, which has its own gap.
    const gaps = records.filter((record) => record.status === 'skipped');
    const counted = gaps.reduce((sum, gap) => sum + gap.count, 0);
    const spanned = ticks.filter((tick) => gaps.some((gap) => covers(gap, tick))).length;
    if (counted !== spanned && ledger.jumps.length === 0 && !ledger.plan.upstreams[key])
      yield `the gaps count ${counted} ticks and span ${spanned}`;
    for (const { runId: id } of seen.triggers.filter(({ runId }) => runId)) {
      if (seen.damages.some(({ forgotten }) => forgotten?.trigger?.runId === id)) continue;
      if (!records.some((record) => record.id === id)) yield `trigger ${id} was accepted and then forgotten`;
    }
  },

  *'true-history'({ key, seen, records, row, ledger }) {
    // Its history is deleted whenever it is removed.
    if (key === ONE_OFF_KEY) return;
    for (const { id, status, reason, scheduledAt, until, finishedAt } of records) {
      if (seen.tenures.some((each) => isWhole(each) && each.holder.runId === id)) continue;
      const job = seen.jobs.find((each) => each.id === id);
      if (status === 'succeeded' && !(job?.to < Infinity && !job.threw)) yield `${id} did not succeed`;
      if (status === 'failed' && !job?.threw) yield `${id} did not fail`;
      const mayStay =
        seen.damages.some(({ forgotten }) => forgotten?.holder?.runId === id) ||
        (row?.state.holder?.runId === id && ledger.wasReachedEarly(row.state.holder.startedAt, Infinity));
      if (status === 'running' && !mayStay && ledger.isQuiet(ledger.plan.calmAt, Infinity, key))
        yield `${id} is left running`;
      if (status !== 'skipped' || ledger.wasReachedEarly(scheduledAt - ledger.plan.leaseMs, finishedAt))
        continue;

      const settings = settingsDuring(seen, scheduledAt, finishedAt);
      const held =
        wasWiped(seen, scheduledAt - ledger.plan.leaseMs, finishedAt) ||
        seen.tenures.some(
          ({ holder, to }) =>
            holder.startedAt <= finishedAt && Math.max(to, holder.minHoldUntil ?? 0) >= until,
        );
      // A follower goes by when its last run says that it ended, which a host with a fast clock puts a little late.
      const seemedHeld =
        ledger.plan.upstreams[key] &&
        records.some(
          (run) =>
            run.attempt > 0 && !run.outlivedLease && run.startedAt <= finishedAt && run.finishedAt >= until,
        );
      const isTrue = {
        paused: settings.some((write) => write.paused),
        overlap: held || seemedHeld || mayWaitToGoOn(seen, scheduledAt, finishedAt + ledger.plan.leaseMs),
        missed: true,
      }[reason];
      if (!isTrue) yield `gap ${id} gives the reason "${reason}", which is not so`;
      const isAll = settings.every((write) => write.declaration?.catchUp === 'all');
      if (reason !== 'paused' && isAll && !sharedCommitWithChange(seen, id))
        yield `gap ${id} skips ticks under catchUp 'all'`;
    }
    for (const { id } of seen.jobs) if (!records.some((each) => each.id === id)) yield `${id} has no record`;
  },

  /** At any time, and whatever is wrong with other keys and their jobs. */
  *'free-key-is-claimed'({ key, seen, ledger }) {
    const { leaseMs, pollMs, endAt } = ledger.plan;
    const otherTenures = [...ledger.keys.values()].flatMap((each) =>
      each === seen ? [] : [...each.tenures, ...each.shardTenures],
    );
    for (const { tick, at: cameAt } of arrivalsOf(seen, endAt)) {
      const [since, dueAt] = [cameAt - leaseMs, cameAt + pollMs + SLACK_MS];
      if (heldDuring(seen, cameAt, dueAt) || !ledger.isQuiet(since, dueAt, key)) continue;
      const settings = steadySettings(seen, cameAt - 1, dueAt);
      if (!settings || settings.paused || ledger.wasReachedEarly(since, dueAt)) continue;
      if (mayWaitToGoOn(seen, cameAt, dueAt)) continue;
      // Under 'all', ticks wait for the retry of an earlier one.
      if (settings.declaration.catchUp === 'all' && seen.writes.findLast(({ at }) => at <= dueAt).hasRetry)
        continue;
      if (mayWaitForLimit(ledger, settings.definition, tick, dueAt)) continue;
      const host = ledger.lives.find(
        (life) =>
          life.keys.includes(key) &&
          life.declaredAt < since &&
          Math.min(life.stoppingAt, life.diedAt) > dueAt &&
          otherTenures.filter((each) => each.life === life && overlaps(each, cameAt, dueAt)).length <
            Math.min(life.maxConcurrentRuns, life.maxPerInstance[settings.definition?.handler] ?? Infinity),
      );
      if (host) yield `tick ${ledger.time(tick)} was not claimed, although ${host.name} had room for it`;
    }
  },

  *'ticks-resume'({ key, seen, ledger }) {
    const { calmAt, endAt, pollMs } = ledger.plan;
    const last = seen.writes.at(-1);
    if (key !== ONE_OFF_KEY && !ledger.plan.handlers && !last?.declaration)
      yield 'the task was never declared';
    if (last?.paused) return;
    for (const { tick, at } of arrivalsOf(seen, endAt).filter(
      (each) => each.at >= calmAt && each.at <= endAt,
    )) {
      const onTime = startsOf(seen).some((job) => job.tick === tick && job.from <= at + pollMs + SLACK_MS);
      if (!onTime && !isAmongEarlyTicks(seen, tick))
        yield `tick ${ledger.time(tick)} did not start on time, although the faults had stopped`;
    }
  },
};
