// Which schedule a row follows: the declaration that live instances stand by, under an operator's override.
import { describeSchedule, fromOverrideText, inZoneOf, zoneOf } from '../schedule.js';
import type { Declaration, ResolvedSchedule } from '../task-row.js';
import { shortHash } from '../text.js';
import { nextTick } from '../ticks.js';
import { passedUntil } from './clock-jump.js';
import { type Draft, orNone } from './draft.js';
import { stopFollowing } from './following.js';
import { isLive, type Liveness } from './liveness.js';
import { spelledSchedules, storeSpellings } from './spellings.js';
import { takeOver, whyNoOverride } from './stored-task.js';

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
  const digest2 = secondDigestOf(declaration);
  const hosts = (state.hosts ?? []).filter((host) => host.bootId !== bootId && isLive(host, liveness, now));
  takeOver(draft);
  state.unscheduled = undefined;
  // `since` moves each time, or a list of live instances from before this host came back could strike it off.
  state.hosts = [...hosts, { bootId, since: now, digest, digest2 }];

  const standing = state.declaration;
  if (standing) {
    const [first, second] = [digestOf(standing), secondDigestOf(standing)];
    if (first === digest && second === digest2) {
      // The same schedule may be spelled anew.
      changeSchedule(draft, () => (state.declaration = { ...standing, schedule: declaration.schedule }));
      return undefined;
    }
    const backers = hosts
      .filter((host) => host.digest === first && host.digest2 === second)
      .map((host) => host.bootId);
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
  const { declaration, override } = draft.state;
  // To go back behind that would repeat ticks. Only `rewind` may, because it knows which have run.
  const from = passedUntil(draft);
  change();
  storeSpellings(draft.state, { declaration, override });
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

/** An old instance refuses text that it cannot read, such as `@weekdays`, if it is the first to see the edit. */
export function retryOverride(draft: Draft): void {
  const { state, controls } = draft;
  if (!state.overrideProblem || !controls.cronOverride || whyNoOverride(state)) return;
  try {
    fromOverrideText(controls.cronOverride);
  } catch {
    return;
  }
  changeSchedule(draft, () => readOverride(draft));
}

/** The schedule whose zone a new override keeps. */
export function zonedSchedule({ state }: Draft): ResolvedSchedule | undefined {
  const { declared, override } = spelledSchedules(state);
  // A stored task never goes by a host's zone, since any instance may be the one that answers.
  return [override, declared, state.stored && IN_UTC].find(zoneOf);
}

/** Stored in `Host.digest`, and compared across releases: what goes into it must stay as it is. */
function digestOf(declaration: Declaration): string {
  const { schedule, catchUp, retries, retryDelayMs, maxSuccessAgeMs, description } = declaration;
  const when = schedule && ('everyMs' in schedule ? [schedule.everyMs] : [schedule.cron, schedule.timeZone]);
  return shortHash(JSON.stringify([when, catchUp, retries, retryDelayMs, maxSuccessAgeMs, description]));
}

/** Stored in `Host.digest2`. A later option must leave it as it is for the declarations that do not use it. */
function secondDigestOf({ follows, shards, maxRetryDelayMs, whenLost }: Declaration): string | undefined {
  const options = JSON.stringify({ follows, shards, maxRetryDelayMs, whenLost });
  return options === '{}' ? undefined : shortHash(options);
}
