// Which schedule a row follows: the declaration that live instances stand by, under an operator's override.
import type { Declaration, ResolvedSchedule } from '../../row/task-row.js';
import { describeSchedule, fromOverrideText, inZoneOf, zoneOf } from '../../schedule/schedule.js';
import { nextTick } from '../../schedule/ticks.js';
import { shortHash } from '../../text.js';
import { stopFollowing } from '../chains/following.js';
import { Draft, orNone } from '../draft.js';
import { isLive, type Liveness } from '../leases/liveness.js';
import { adoptRetention } from '../retention.js';
import { takeOver, whyNoOverride } from '../stored/stored-task.js';
import { passedUntil } from './clock-jump.js';

const IN_UTC = { cron: '* * * * *', timeZone: 'UTC' };

export interface Dispute {
  standing: Declaration;
  /** The boot ids of those who stand by it. */
  backers: string[];
}

/** Lists the actor as a host. Without `liveness` it assumes that every listed host is live. */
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
      // The same schedule may be spelled anew.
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
    if (!standing || standing.follows !== declaration.follows) readOverride(draft);
  });
  return undefined;
}

export function withdraw({ state, actor }: Draft): void {
  state.hosts = orNone(state.hosts?.filter((host) => host.bootId !== actor.bootId));
}

/** Applies `change`, and starts from now if it put another schedule in force. */
export function changeSchedule(draft: Draft, change: () => void): void {
  const before = describeSchedule(draft.schedule);
  // To go back behind that would repeat ticks. Only `rewind` may, because it knows which have run.
  const from = passedUntil(draft);
  change();
  const { schedule, state } = draft;
  if (describeSchedule(schedule) === before) return;
  state.nextTickAt = schedule && nextTick(schedule, from);
  state.gap = undefined;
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
