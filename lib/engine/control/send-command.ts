import type { Change } from '../../core/machine/commands/changes.js';
import { isKnown, unknownTask } from '../../core/machine/commands/commands.js';
import { once } from '../../core/machine/commands/once.js';
import { conflictOf, type ExpectedVersion, taskIsGone } from '../../core/machine/commands/version.js';
import type { Draft } from '../../core/machine/draft.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import type { TaskState } from '../../core/row/task-row.js';
import { scheduleOf } from '../../core/views/task-views.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Batcher } from '../store/batcher.js';

/**
 * Applies a command to a known task exactly once. If `apply` returns `true`, `change` is stored as an audit entry. If
 * it returns an error, this rejects with it. Call it from behind the `CommandGate`.
 */
export async function sendCommand<Answer>(
  { runtime, batcher }: { runtime: Runtime; batcher: Batcher },
  key: string,
  change: Change,
  apply: (draft: Draft) => Answer | TaskLockError,
  ifVersion?: ExpectedVersion,
): Promise<Answer> {
  const step = once(runtime.random.newId(), {
    apply: (draft) =>
      conflictOf(draft, ifVersion) ?? (isKnown(draft.state) ? apply(draft) : unknownTask(key)),
    describe: (answer, before, after) => (answer === true ? withDetails(change, before, after) : undefined),
  });
  const reply = await batcher.submit({ key, step });
  if (typeof reply === 'string') throw ifVersion ? taskIsGone(key) : unknownTask(key);
  if (reply.answer instanceof TaskLockError) throw reply.answer;
  return reply.answer;
}

/** Completes the audit entry with what only the row could tell, such as the schedule that was replaced. */
function withDetails(change: Change, before: TaskState, after: TaskState): Change {
  const { action, details } = change;
  if (action === 'reschedule' || action === 'resetSchedule')
    return { ...change, details: { from: scheduleOf(before), to: scheduleOf(after) } };
  if (action === 'cancel')
    return { ...change, details: { runId: details?.runId ?? (before.holder ?? before.trigger)?.runId } };
  if (action === 'retry') return { ...change, details: { runId: after.retries?.at(-1)?.retryOf } };
  return change;
}
