import type { VNode } from 'preact';
import type { PendingRunInfo } from '../../../core/task.types.js';
import type { TaskSummary, View } from '../../views/view.types.js';
import { ActionButton } from '../actions/action-button.js';
import { WithdrawDialog } from '../actions/confirmations.js';
import { RunLink, TaskLink } from '../shared/link.js';
import { dueInWords } from '../shared/task-facts.js';
import { Time } from '../shared/time.js';
import { Fact, Table } from '../shared/widgets.js';

function pendingInWords({ attempt, origin }: PendingRunInfo): string {
  if (attempt > 1) return `Retry, attempt ${attempt}`;
  return origin === 'trigger' ? 'Triggered run' : 'Interrupted run';
}

function StartFact({ pending, task, now }: { pending: PendingRunInfo; task: TaskSummary; now: Date }): VNode {
  let when = dueInWords(pending.dueAt, task, now).replace('this run', 'the current run');
  if (task.paused && pending.retryOf !== undefined) when = 'When resumed';
  if (task.problems.some(({ code }) => code === 'NO_INSTANCE')) when = 'When an instance has the task';
  return <Fact note={<Time at={pending.dueAt} />}>{when}</Fact>;
}

/** The triggers and retries that wait. On a task's own page it has no column for the task. */
export function PendingTable({
  tasks,
  view,
  hasKeys,
}: {
  tasks: TaskSummary[];
  view: View;
  hasKeys?: boolean;
}): VNode {
  const columns = [hasKeys && 'Task', 'Run', 'Starts', 'For the tick of', !view.readOnly && 'Action'];
  return (
    <Table label="Pending runs" class="pending" columns={columns.filter((it) => typeof it === 'string')}>
      {tasks.flatMap((task) =>
        (task.pending ?? []).map((pending) => (
          <tr key={pending.id}>
            {hasKeys && (
              <th scope="row" class="name">
                <TaskLink taskKey={task.key} />
              </th>
            )}
            <td data-label="Run">
              <Fact
                note={
                  pending.retryOf && (
                    <RunLink run={{ key: task.key, id: pending.retryOf }}>The attempt before</RunLink>
                  )
                }
              >
                {pendingInWords(pending)}
              </Fact>
            </td>
            <td data-label="Starts">
              <StartFact pending={pending} task={task} now={view.now} />
            </td>
            <td data-label="For the tick of">{pending.scheduledAt && <Time at={pending.scheduledAt} />}</td>
            {!view.readOnly && (
              <td>
                <ActionButton dialog={<WithdrawDialog taskKey={task.key} pending={pending} />}>
                  Withdraw…
                </ActionButton>
              </td>
            )}
          </tr>
        )),
      )}
    </Table>
  );
}
