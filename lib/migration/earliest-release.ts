// The earliest release wrote only a part of format 1, and knew nothing of stored tasks and chains. These steps put right
// what it may have done to a row.
import { Cron } from 'croner';
import type { Draft } from '../core/machine/draft.js';
import { tickOfAt } from '../core/machine/stored/one-time.js';
import { takeOver } from '../core/machine/stored/stored-task.js';
import { changeSchedule, readOverride, whyNoOverride } from '../core/machine/ticks/declare.js';
import type { CronSchedule } from '../core/row/task-row.js';
import { CRONER_OPTIONS } from '../core/schedule/cron/expression.js';
import { HOUR_MS } from '../core/schedule/cron/wall-times.js';
import { describeSchedule } from '../core/schedule/schedule.js';
import { nextTick } from '../core/schedule/ticks.js';
import { offsetMinutes } from '../core/schedule/time-zone.js';
import type { OldState } from './format-1.js';

const LONGEST_CLOCK_CHANGE_MS = 2 * HOUR_MS;

type OldDraft = Draft & { state: OldState };

export const EARLIEST_RELEASE_STEPS = [
  noticeTakeover,
  checkOverride,
  correctNextTick,
  listLastSuccess,
  checkPause,
];

/** It declared a stored task's key without ending the stored task. */
function noticeTakeover(draft: OldDraft): void {
  const { state } = draft;
  const { stored, declaration, hosts } = state;
  if (declaration) state.unscheduled = undefined;
  if (!stored) return;
  const schedule = stored.options.enabled === false ? undefined : stored.schedule;
  const isOtherSchedule = describeSchedule(declaration?.schedule) !== describeSchedule(schedule);
  if (hosts || isOtherSchedule || (stored.at !== undefined && declaration && declaration.catchUp !== 'all'))
    takeOver(draft);
}

/** It took an override for a task that can have none, and refused some text that can be read today. */
function checkOverride(draft: OldDraft): void {
  const { state, controls } = draft;
  const refusal = state.override && whyNoOverride(state);
  if (refusal) {
    state.override = state.nextTickAt = state.dueTicks = undefined;
    state.overrideProblem = refusal;
  } else if (state.overrideProblem && controls.cronOverride) changeSchedule(draft, () => readOverride(draft));
  if (state.stored?.at !== undefined) state.dueTicks = tickOfAt(state.stored);
}

/**
 * It worked out `nextTickAt` with croner alone, which misreads some expressions and some days when the clocks change.
 * Only what that reading explains is corrected. Any other difference may be about a tick that has run.
 */
function correctNextTick({ schedule, state, now }: OldDraft): void {
  const stored = state.nextTickAt;
  if (!schedule || !('cron' in schedule) || stored === undefined) return;
  // Every claim ties `sequence` to the clock, so no tick after this has been run, queued or skipped.
  const passed = Math.max(
    now,
    (state.sequence ?? 0) / 1000,
    state.dueTicks?.at(-1) ?? 0,
    state.gap?.until ?? 0,
  );
  const tick = nextTick(schedule, Math.min(passed, stored - 1));
  if (tick === undefined || tick === stored) return;

  const oldNextTick = oldReading(schedule);
  if (oldNextTick(stored - 1) !== stored) return;
  if (tick < stored) {
    // The old reading may have the same run a little earlier, and then it has taken place.
    const counterpart = oldNextTick(tick - LONGEST_CLOCK_CHANGE_MS);
    const isTick = nextTick(schedule, counterpart - 1) === counterpart;
    if (oldNextTick(tick - 1) === tick || (counterpart < tick && !isTick)) return;
  }
  state.nextTickAt = tick;
}

function oldReading({ cron, timeZone }: CronSchedule): (after: number) => number {
  const utcOffset = offsetMinutes(timeZone);
  const job = new Cron(cron, {
    ...CRONER_OPTIONS,
    ...(utcOffset === undefined ? { timezone: timeZone } : { utcOffset }),
  });
  return (after) => job.nextRun(new Date(after))?.getTime() ?? Infinity;
}

/** It listed nothing for followers. Its successes since the last listing count as one. */
function listLastSuccess({ state, now }: OldDraft): void {
  const { feed, lastRun, lastSuccessAt } = state;
  if (!feed || lastSuccessAt === undefined || lastSuccessAt === feed.successAt) return;
  const run = lastRun?.status === 'succeeded' && lastRun.startedAt === lastSuccessAt ? lastRun : undefined;
  const success = { runId: run?.id, tick: run?.scheduledAt ?? lastSuccessAt, at: now };
  state.feed = { ...feed, last: feed.last + 1, successes: [...(feed.successes ?? []), success] };
}

/** It may have resumed the task and paused it anew, and the pause is then no longer that of the stored name. */
function checkPause({ state, controls }: OldDraft): void {
  const { pause, commandIds, recheckAt = 0, holder, lastRun } = state;
  if (!pause) return;
  const { commandId, checkedAt = Infinity } = pause;
  const hasRun = lastRun && lastRun.origin === undefined && lastRun.startedAt > checkedAt;
  const isRunning = holder && holder.origin !== 'trigger' && holder.startedAt > checkedAt;
  if (!controls.paused || commandIds?.[0] !== commandId || recheckAt > checkedAt || hasRun || isRunning)
    state.pause = undefined;
}
