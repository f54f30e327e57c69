// The dialogs that ask for nothing but a reason.
import type { VNode } from 'preact';
import type { RunRecord } from '../../../core/run.types.js';
import type { PendingRunInfo } from '../../../core/task.types.js';
import type { TaskSummary } from '../../views/view.types.js';
import { change } from '../shared/api.js';
import { ScheduleFact } from '../shared/task-facts.js';
import { Time } from '../shared/time.js';
import { FormDialog } from './form-dialog.js';
import { useVersion } from './use-version.js';

async function cancel(key: string, runId: string, reason?: string): Promise<boolean> {
  return (await change<{ cancelled: boolean }>('POST', key, 'cancel', { runId, reason })).cancelled;
}

export function CancelDialog({ run }: { run: RunRecord }): VNode {
  const submit = async (reason?: string): Promise<string> =>
    (await cancel(run.key, run.id, reason))
      ? 'Cancel requested. The job stops when it next heeds its signal.'
      : 'That run has ended, so nothing was cancelled.';
  return (
    <FormDialog title="Cancel the run" taskKey={run.key} verb="Cancel run" isDestructive submit={submit}>
      <p>
        This tells the run that started at <Time at={run.startedAt} />{' '}
        {!run.shards && `on ${run.instanceId} `}
        to stop. It keeps the lock until it has stopped, and is not retried.
      </p>
      <p>
        {run.origin === 'keep-running'
          ? 'A new run then starts. To keep the task stopped, pause it.'
          : 'Later ticks and pending runs start as usual.'}
      </p>
    </FormDialog>
  );
}

export function WithdrawDialog({ taskKey, pending }: { taskKey: string; pending: PendingRunInfo }): VNode {
  const submit = async (reason?: string): Promise<string> =>
    (await cancel(taskKey, pending.id, reason))
      ? 'Withdrawn. If it had just started, it has been told to stop.'
      : 'That run has ended, so nothing was withdrawn.';
  return (
    <FormDialog title="Withdraw the run" taskKey={taskKey} verb="Withdraw" isDestructive submit={submit}>
      <p>
        This drops {pending.attempt > 1 ? `attempt ${pending.attempt}` : 'the run'}, which is due at{' '}
        <Time at={pending.dueAt} />. Any other run goes on.
      </p>
    </FormDialog>
  );
}

export function PauseDialog({ task }: { task: TaskSummary }): VNode {
  const submit = async (reason?: string): Promise<string> => {
    await change('POST', task.key, 'pause', { reason });
    return 'Paused. The reason shows in the list.';
  };
  return <FormDialog title="Say why it is paused" taskKey={task.key} verb="Keep it paused" submit={submit} />;
}

export function ResetDialog({ task }: { task: TaskSummary }): VNode {
  const { send, conflict } = useVersion(task);
  const isStored = task.kind === 'stored';
  const submit = async (reason?: string): Promise<string> => {
    await send((ifVersion) => change('DELETE', task.key, 'schedule', { ifVersion, reason }));
    return `The ${isStored ? 'stored' : "code's"} schedule is back in force.`;
  };
  return (
    <FormDialog title="Reset the schedule" taskKey={task.key} verb="Reset" submit={submit}>
      <p>
        This removes the override. Every instance goes back to what {isStored ? 'is stored' : 'the code says'}
        :
      </p>
      <div class="preview">
        <ScheduleFact task={task} declared />
      </div>
      {conflict}
    </FormDialog>
  );
}

export function DeleteDialog({ task }: { task: TaskSummary }): VNode {
  const { send, conflict } = useVersion(task);
  const submit = async (reason?: string): Promise<string> => {
    const { unscheduled } = await send((ifVersion) =>
      change<{ unscheduled: boolean }>('DELETE', task.key, '', { ifVersion, reason }),
    );
    return unscheduled ? 'Deleted.' : 'It had already been deleted.';
  };
  return (
    <FormDialog title="Delete the task" taskKey={task.key} verb="Delete" isDestructive submit={submit}>
      <p>
        This deletes its schedule, its input and its pending runs, for good. A current run goes on, and the
        history stays.
      </p>
      {conflict}
    </FormDialog>
  );
}
