// A task's version. It is worked out from the row, since an edit in SQL would keep no counter up.
import { memoize } from '../../schedule/cron/memo.js';
import { describeSchedule } from '../../schedule/schedule.js';
import { TaskLockError } from '../../task-lock.error.js';
import { quote, shortHash } from '../../text.js';
import type { Draft } from '../draft.js';

/** The version that a command expects. `null`: there is no such task. `undefined`: any. */
export type ExpectedVersion = string | null | undefined;

/** Declared tasks with the same schedule have the same version, and hashing is much of what a list costs. */
const sharedHash = memoize(shortHash);

/**
 * The row must be settled. Only the declaration's schedule counts, because a claim writes its handler's options there
 * too.
 */
export function versionOf({ state, controls }: Draft): string | undefined {
  const { stored, declaration, override } = state;
  if (!stored && !declaration) return undefined;
  const schedules = [declaration?.schedule, override].map(describeSchedule);
  const text = JSON.stringify([schedules, controls.cronOverride, stored?.changeId]);
  return stored ? shortHash(text) : sharedHash(text);
}

/** The refusal of a command that expected another version, if it did. */
export function conflictOf(draft: Draft, expected: ExpectedVersion): TaskLockError | undefined {
  if (expected === undefined) return undefined;
  const { key } = draft.row;
  const version = versionOf(draft) ?? null;
  if (version === expected) return undefined;
  if (expected === null) return conflict(key, 'exists already');
  return version === null ? taskIsGone(key) : conflict(key, `is not at version ${quote(expected)}`);
}

export function taskIsGone(key: string): TaskLockError {
  return conflict(key, 'is neither declared nor stored any more');
}

function conflict(key: string, problem: string): TaskLockError {
  return new TaskLockError(
    'VERSION_CONFLICT',
    `Task ${quote(key)} ${problem}, so nothing was changed. Read it again, and repeat the change if it is still wanted.`,
  );
}
