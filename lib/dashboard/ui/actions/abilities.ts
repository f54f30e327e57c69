import type { TaskSummary, View } from '../../views/view.types.js';

/** What the server would accept for a task, so that the page offers nothing else. */
export interface Abilities {
  trigger: boolean;
  giveInput: boolean;
  reschedule: boolean;
  reset: boolean;
  /** Edit or delete a stored task. */
  edit: boolean;
}

export function abilitiesOf(task: TaskSummary | undefined, { readOnly, editStoredTasks }: View): Abilities {
  const mayChange = !readOnly && (task?.kind === 'declared' || task?.kind === 'stored');
  const mayEdit = mayChange && (task.kind === 'declared' || editStoredTasks);
  return {
    trigger: mayChange && !task.keepRunning,
    giveInput: mayEdit,
    reschedule: mayEdit && task.at === undefined && task.follows === undefined && !task.keepRunning,
    reset: mayEdit,
    edit: mayEdit && task.kind === 'stored',
  };
}
