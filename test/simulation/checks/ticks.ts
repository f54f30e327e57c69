// What became of each tick and trigger. The ticks are worked out here, by arithmetic.
import type { ResolvedSchedule, StoredRecord } from '../../../lib/core/task-row.js';
import type { JobEntry, KeyLedger } from '../world/ledger.js';
import { ONE_OFF_KEY, SLACK_MS } from '../world/plan.js';
import type { Check } from './evidence.js';

/** The simulation's cron expressions all step through the seconds by a divisor of 60. */
function periodOf(schedule: ResolvedSchedule) {
  return 'everyMs' in schedule ? schedule.everyMs : 1000 * Number(/\d+/.exec(schedule.cron)[0]);
}

/** Each schedule is in force from the write that stored it. */
function ticksOf({ writes }: KeyLedger, until: number) {
  const ticks: number[] = [];
  for (const [index, { now, override, declaration }] of writes.entries()) {
    if (!declaration) continue;
    const period = periodOf(override ?? declaration.schedule);
    const end = writes[index + 1]?.now ?? until;
    for (let tick = now - (now % period) + period; tick <= end; tick += period) ticks.push(tick);
  }
  return ticks;
}

function covers(record: StoredRecord, tick: number) {
  return record.scheduledAt <= tick && tick <= (record.until ?? record.scheduledAt);
}

/** The row's settings at any time from `from` to `to`. */
function settingsDuring({ writes }: KeyLedger, from: number, to: number) {
  return writes.filter((write, index) => write.now <= to && (writes[index + 1]?.at ?? Infinity) >= from);
}

/** Why `job` may not follow `previous`, which was for the same tick or trigger. */
function objectionToRepeat(seen: KeyLedger, previous: JobEntry, job: JobEntry) {
  const allowed = settingsDuring(seen, previous.from, job.from).map((write) => write.declaration.retries);
  const interrupted = previous.life.stoppingAt <= previous.to;
  if (Math.max(...allowed) < Math.max(1, job.attempt - 1)) return 'with no retry left';
  if (job.attempt < previous.attempt + (interrupted ? 0 : 1)) return `as attempt ${job.attempt} again`;
  if (previous.tenure?.cancelledAt < Infinity) return 'although that was cancelled';
  const { succeededAt, from } = previous.tenure ?? {};
  // A success that is stored late comes too late for a retry that is claimed by then, and for that one's retries.
  // The later retries of a trigger cannot be traced to it.
  const retried = seen.tenures.some(
    (each) =>
      each.from > from && each.from <= succeededAt && (job.tick === undefined || each.to > succeededAt),
  );
  return succeededAt < job.tenure?.from && !retried ? 'although its success was stored' : undefined;
}

export const tickChecks: Record<string, Check> = {
  *'once-per-tick'({ seen, ledger }) {
    const ticks = new Set(ticksOf(seen, ledger.plan.endAt));
    const latest = new Map<unknown, JobEntry>();
    for (const job of seen.jobs) {
      if (job.tick !== undefined && !(ticks.has(job.tick) && job.tick <= job.from)) {
        yield `${job.id} ran for ${ledger.time(job.tick)}, which is not a tick that had come`;
      }
      const work = job.tick ?? job.input;
      const previous = work !== undefined && latest.get(work);
      const objection = previous && objectionToRepeat(seen, previous, job);
      if (objection) yield `${job.id} repeated ${previous.id} ${objection}`;
      latest.set(work, job);
    }
  },

  *'every-tick-accounted'({ seen, records, row, ledger }) {
    // Ticks that were already due when the task was paused wait in the row for the resume.
    const waiting = (row?.controls.paused && row.state.dueTicks) || [];
    const ticks = ticksOf(seen, ledger.plan.endAt);
    for (const tick of ticks.filter((each) => each <= ledger.plan.endAt)) {
      const covering = records.filter((record) => covers(record, tick));
      const inGap = covering.some((record) => record.status === 'skipped');
      const explained = inGap || waiting.includes(tick) || covering.some((record) => record.error);
      const ran = seen.jobs.some((job) => job.tick === tick);
      if (!ran && !explained) yield `tick ${ledger.time(tick)} neither ran nor has a stored reason`;
      if (inGap && (ran || covering.some((record) => record.status !== 'skipped'))) {
        yield `tick ${ledger.time(tick)} was both claimed and skipped`;
      }
    }
    // In total, because due ticks that are dropped can lie on both sides of a pause, which has its own gap.
    const gaps = records.filter((record) => record.status === 'skipped');
    const counted = gaps.reduce((sum, gap) => sum + gap.count, 0);
    const spanned = ticks.filter((tick) => gaps.some((gap) => covers(gap, tick))).length;
    if (counted !== spanned) yield `the gaps count ${counted} ticks and span ${spanned}`;
    for (const id of seen.triggers) {
      if (!records.some((record) => record.id === id)) yield `trigger ${id} was accepted and then forgotten`;
    }
  },

  *'true-history'({ key, seen, records, ledger }) {
    // Its history is deleted whenever it is removed.
    if (key === ONE_OFF_KEY) return;
    for (const { id, status, reason, scheduledAt, until, finishedAt } of records) {
      const job = seen.jobs.find((each) => each.id === id);
      if (status === 'succeeded' && !(job?.to < Infinity && !job.threw)) yield `${id} did not succeed`;
      if (status === 'failed' && !job?.threw) yield `${id} did not fail`;
      if (status === 'running' && ledger.isQuiet(ledger.plan.calmAt, Infinity)) yield `${id} is left running`;
      if (status !== 'skipped') continue;

      const settings = settingsDuring(seen, scheduledAt, finishedAt);
      const held = seen.tenures.some(
        ({ holder, to }) => holder.startedAt <= finishedAt && Math.max(to, holder.minHoldUntil ?? 0) >= until,
      );
      const isTrue = { paused: settings.some((write) => write.paused), overlap: held, missed: true }[reason];
      if (!isTrue) yield `gap ${id} gives the reason "${reason}", which is not so`;
      if (reason !== 'paused' && settings.every((write) => write.declaration?.catchUp === 'all')) {
        yield `gap ${id} skips ticks under catchUp 'all'`;
      }
    }
    for (const { id } of seen.jobs) if (!records.some((each) => each.id === id)) yield `${id} has no record`;
  },

  *'ticks-resume'({ key, seen, ledger }) {
    const { calmAt, endAt, pollMs } = ledger.plan;
    const last = seen.writes.at(-1);
    if (key !== ONE_OFF_KEY && !last?.declaration) yield 'the task was never declared';
    if (last?.paused) return;
    for (const tick of ticksOf(seen, endAt).filter((each) => each >= calmAt && each <= endAt)) {
      const onTime = seen.jobs.some((job) => job.tick === tick && job.from <= tick + pollMs + SLACK_MS);
      if (!onTime) yield `tick ${ledger.time(tick)} did not start on time, although the faults had stopped`;
    }
  },
};
