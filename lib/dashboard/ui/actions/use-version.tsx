import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { TaskSummary, TaskView } from '../../views/view.types.js';
import { codeOf, read } from '../shared/api.js';
import { ScheduleFact } from '../shared/task-facts.js';
import { Callout } from '../shared/widgets.js';

interface Versioned {
  /** Sends a change for the version that the operator has seen. */
  send: <T>(request: (ifVersion: string | undefined) => Promise<T>) => Promise<T>;
  /** Shows what somebody else has made of the task, and lets the operator go ahead all the same. */
  conflict: VNode | undefined;
}

export function useVersion(task: TaskSummary | undefined): Versioned {
  const [newer, setNewer] = useState<TaskSummary>();
  // A step of its own, or a double click would overwrite what it has only just been told of.
  const [isAccepted, setAccepted] = useState(false);

  const send: Versioned['send'] = async (request) => {
    try {
      return await request((isAccepted ? newer : task)?.version);
    } catch (cause) {
      if (codeOf(cause) !== 'VERSION_CONFLICT') throw cause;
      if (!task)
        throw new Error('A task with this key exists already. Choose another key, or edit that one.', {
          cause,
        });
      const view = await read<TaskView>('view/task', { task: task.key }).catch(() => undefined);
      setNewer(view?.task);
      setAccepted(false);
      const what = view && !view.task ? 'deleted' : 'changed';
      throw new Error(
        `Somebody else has ${what} this task since you opened it, so your change was not made.`,
        { cause },
      );
    }
  };
  const conflict = newer && (
    <Callout tone="warn" icon="warning">
      <strong>The task is now</strong>
      <ScheduleFact task={newer} />
      {newer.input !== task?.input && <pre>{newer.input ?? 'No input'}</pre>}
      <label class="check">
        <input type="checkbox" checked={isAccepted} onInput={() => setAccepted(!isAccepted)} />
        Replace their change with mine
      </label>
    </Callout>
  );
  return { send, conflict };
}
