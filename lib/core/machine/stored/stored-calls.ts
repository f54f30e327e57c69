// `schedule`, `unschedule` and `enqueue` with their notes in the audit trail. They mean the same whether a caller waits
// for the answer or they come from the inbox.
import type { TaskLockError } from '../../task-lock.error.js';
import type { ScheduleResult } from '../../task.types.js';
import { scheduleOf, toDate } from '../../views/task-views.js';
import type { Change } from '../commands/changes.js';
import type { Command } from '../commands/once.js';
import { conflictOf, type ExpectedVersion } from '../commands/version.js';
import type { Draft } from '../draft.js';
import { schedule, type ScheduleRequest, unschedule } from './stored-commands.js';

export type ScheduleAnswer = ScheduleResult | 'declared' | TaskLockError;

type Author = Omit<Change, 'action' | 'details'>;

export function scheduleCommand(
  request: ScheduleRequest,
  author: Author,
  ifVersion?: ExpectedVersion,
): Command<ScheduleAnswer> {
  const { handler, at } = request.definition;
  return {
    apply: (draft) => conflictOf(draft, ifVersion) ?? schedule(draft, request),
    describe: (result, _before, after) =>
      after.stored?.changeId === request.changeId
        ? {
            action: 'schedule',
            details: { result, handler, schedule: scheduleOf(after), at: toDate(at) },
            ...author,
          }
        : undefined,
  };
}

export function unscheduleCommand(
  author: Author,
  ifVersion?: ExpectedVersion,
): Command<boolean | TaskLockError> {
  return {
    apply: (draft) => conflictOf(draft, ifVersion) ?? unschedule(draft),
    describe: (answer, { stored }) =>
      answer === true
        ? { action: 'unschedule', details: { handler: stored?.handler }, ...author }
        : undefined,
  };
}

/** Makes a one-time task that is due at `dueAt`, unless the key has a stored task. It leaves no note. */
export function enqueue(draft: Draft, request: ScheduleRequest, dueAt: number): ScheduleAnswer {
  if (draft.state.stored) return 'unchanged';
  // `schedule` refuses a time so old that its task may have run and been forgotten. This one is known not to have run.
  const at = Math.max(dueAt, Math.floor(draft.now - draft.keepMs) + 1);
  const answer = schedule(draft, { ...request, definition: { ...request.definition, at } });
  if (draft.state.stored) draft.notices.push({ type: 'commanded' });
  return answer;
}
