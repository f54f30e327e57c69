// Which schedule a row follows: the declaration that live instances stand by, under an operator's override.
import { createHash } from 'node:crypto';
import { describeSchedule, fromOverrideText, zoneOf } from '../schedule.js';
import type { Declaration } from '../task-row.js';
import { nextTick } from '../ticks.js';
import { type Draft, orNone } from './draft.js';

/** The instances that were live at the store's time `at`. */
export interface Liveness {
  at: number;
  bootIds: ReadonlySet<string>;
}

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
  const hosts = (state.hosts ?? []).filter(
    (host) =>
      host.bootId !== bootId && (!liveness || liveness.bootIds.has(host.bootId) || host.since >= liveness.at),
  );
  // `since` moves each time, or a list of live instances from before this host came back could strike it off.
  state.hosts = [...hosts, { bootId, since: now, digest }];

  const standing = state.declaration;
  if (standing) {
    const standingDigest = digestOf(standing);
    if (standingDigest === digest) return undefined;
    const backers = hosts.filter((host) => host.digest === standingDigest).map((host) => host.bootId);
    if (backers.length > 0) return { standing, backers };
  }
  changeSchedule(draft, () => {
    state.declaration = declaration;
    state.declaredAt ??= now;
    if (!standing) readOverride(draft);
  });
  return undefined;
}

export function withdraw({ state, actor }: Draft): void {
  state.hosts = orNone(state.hosts?.filter((host) => host.bootId !== actor.bootId));
}

/** Applies `change`, and starts from now if it put another schedule in force. */
export function changeSchedule(draft: Draft, change: () => void): void {
  const before = describeSchedule(draft.schedule);
  change();
  const { schedule, state } = draft;
  if (describeSchedule(schedule) === before) return;
  state.nextTickAt = schedule && nextTick(schedule, draft.now);
  state.gap = undefined;
}

/** Puts the text of `cron_override` in force, in the zone that the task already has. */
export function readOverride(draft: Draft): void {
  const { state } = draft;
  const text = draft.controls.cronOverride;
  const zone = zoneOf(state.override) ?? zoneOf(state.declaration?.schedule) ?? 'UTC';
  state.override = state.overrideProblem = undefined;
  if (!state.declaration || !text?.trim()) return;
  try {
    state.override = fromOverrideText(text, zone);
  } catch (error) {
    state.overrideProblem = (error as Error).message;
    draft.notices.push({ type: 'bad-override', problem: state.overrideProblem });
  }
}

/** Stored in `Host.digest`, and compared across releases: what goes into it must stay as it is. */
function digestOf(declaration: Declaration): string {
  const { schedule, catchUp, retries, retryDelayMs, maxSuccessAgeMs, description } = declaration;
  const when = schedule && ('everyMs' in schedule ? [schedule.everyMs] : [schedule.cron, schedule.timeZone]);
  const text = JSON.stringify([when, catchUp, retries, retryDelayMs, maxSuccessAgeMs, description]);
  return createHash('sha256').update(text).digest('base64url').slice(0, 12);
}
