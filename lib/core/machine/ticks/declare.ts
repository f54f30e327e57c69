// Which schedule a row follows: the declaration that live instances stand by, under an operator's override.
import type { Declaration, ResolvedSchedule, TaskState } from '../../row/task-row.js';
import { describeSchedule, fromOverrideText, inZoneOf, zoneOf } from '../../schedule/schedule.js';
import { nextTick } from '../../schedule/ticks.js';
import { shortHash } from '../../text.js';
import { stopFollowing } from '../chains/following.js';
import { type Draft, orNone } from '../draft.js';
import { adoptRetention } from '../retention.js';
import { takeOver } from '../stored/stored-task.js';
import { passedUntil } from './clock-jump.js';
import { isLive, type Liveness } from './liveness.js';
import { comingTick } from './timing.js';

const IN_UTC = { cron: '* * * * *', timeZone: 'UTC' };

/** Live instances stand by another declaration than the actor's, as during a deploy. */
export interface Dispute {
  standing: Declaration;
  /** The boot ids of those who stand by it. */
  backers: string[];
}

/**
 * Lists the actor as a host, and puts its declaration in force unless a live host stands by another.
 *
 * @param liveness Without it, every listed host counts as live.
 */
export function declare(draft: Draft, declaration: Declaration, liveness?: Liveness): Dispute | undefined {
  const { state, now } = draft;
  const { bootId } = draft.actor;
  const digest = digestOf(declaration);
  const hosts = (state.hosts ?? []).filter((host) => host.bootId !== bootId && isLive(host, liveness, now));
  takeOver(draft);
  state.unscheduled = undefined;
  // `since` moves each time, or a list of live instances from before this host came back could strike it off.
  state.hosts = [...hosts, { bootId, since: now, digest }];
  adoptRetention(draft);

  const standing = state.declaration;
  if (standing) {
    const standingDigest = digestOf(standing);
    if (standingDigest === digest) {
      // The ticks are the same, but users are shown the schedule as the newest code spells it.
      changeSchedule(draft, () => (state.declaration = { ...standing, schedule: declaration.schedule }));
      return undefined;
    }
    const backers = hosts.filter((host) => host.digest === standingDigest).map((host) => host.bootId);
    if (backers.length > 0) return { standing, backers };
  }
  if (state.following?.key !== declaration.follows) stopFollowing(draft);
  changeSchedule(draft, () => {
    state.declaration = declaration;
    state.declaredAt ??= now;
    const isSameKind =
      standing?.follows === declaration.follows && standing?.keepRunning === declaration.keepRunning;
    if (!standing || !isSameKind) readOverride(draft);
  });
  return undefined;
}

export function withdraw({ state, actor }: Draft): void {
  state.hosts = orNone(state.hosts?.filter((host) => host.bootId !== actor.bootId));
}

/** Applies `change`, and starts from now if it put another schedule in force. */
export function changeSchedule(draft: Draft, change: () => void): void {
  const before = describeSchedule(draft.schedule);
  // If the clock was ahead, starting from now would repeat ticks. Only `rewind` may, because it knows which have run.
  const passed = passedUntil(draft);
  const { tickDelayMs } = draft;
  // A tick that only waits for its jitter has not come yet. It must not be lost if the new schedule has it too.
  const from = tickDelayMs > 0 ? Math.min(passed, (comingTick(draft.state) ?? Infinity) - 1) : passed;
  change();
  const { schedule, state } = draft;
  if (state.declaration && draft.tickDelayMs < tickDelayMs) state.jitterCutAt = draft.now;
  if (describeSchedule(schedule) === before) return;
  state.nextTickAt = schedule && nextTick(schedule, from);
  state.gap = undefined;
  const { startAt = 0, endAt = Infinity } = schedule ?? {};
  state.dueTicks &&= orNone(state.dueTicks.filter((tick) => startAt <= tick && tick <= endAt));
}

/** Puts the text of `cron_override` in force, in the zone that the task already has. */
export function readOverride(draft: Draft): void {
  const { state } = draft;
  const text = draft.controls.cronOverride;
  const zoned = zonedSchedule(draft);
  state.override = state.overrideProblem = undefined;
  if (!state.declaration || !text?.trim()) return;
  try {
    state.overrideProblem = whyNoOverride(state);
    if (!state.overrideProblem) state.override = inZoneOf(fromOverrideText(text), zoned);
  } catch (error) {
    state.overrideProblem = (error as Error).message;
  }
  if (state.overrideProblem) draft.notices.push({ type: 'bad-override', problem: state.overrideProblem });
}

/** Why no schedule can be laid over the task's own, if so. */
export function whyNoOverride({ stored, declaration }: TaskState): string | undefined {
  if (stored?.at !== undefined)
    return 'It runs once, so it takes no schedule. Call schedule() with another at.';
  if (declaration?.follows !== undefined) return 'It follows another task, so it takes no schedule.';
  if (declaration?.keepRunning) return 'It has keepRunning, so it takes no schedule.';
  return undefined;
}

/** The schedule whose zone a new override keeps. */
export function zonedSchedule({ state }: Draft): ResolvedSchedule | undefined {
  // A stored task never goes by a host's zone, since any instance may be the one that answers.
  return [state.override, state.declaration?.schedule, state.stored && IN_UTC].find(zoneOf);
}

/** Two instances agree on a task if their digests are equal, however each has spelled the schedule. */
function digestOf({ schedule, ...options }: Declaration): string {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  return shortHash(JSON.stringify([describeSchedule(schedule), given.sort(([a], [b]) => (a < b ? -1 : 1))]));
}
