// A command may be sent again when its outcome is unknown, so the row remembers the ids of the last few.
import type { TaskState } from '../../row/task-row.js';
import type { Draft } from '../draft.js';
import { type Change, noteChange } from './changes.js';

const REMEMBERED_COMMANDS = 10;

export interface Command<Answer> {
  apply(draft: Draft): Answer;
  /** Its entry in the audit trail, or `undefined` if it did nothing. */
  describe(answer: Answer, before: TaskState, after: TaskState): Change | undefined;
}

/** Applies a command, and adds it to the audit trail if it did anything. */
export function applyCommand<Answer>(
  draft: Draft,
  command: Command<Answer>,
): { answer: Answer; hasActed: boolean } {
  const before = Object.assign({}, draft.state);
  const answer = command.apply(draft);
  const change = command.describe(answer, before, draft.state);
  if (change) {
    noteChange(draft, change);
    draft.notices.push({ type: 'commanded' });
  }
  return { answer, hasActed: change !== undefined };
}

export function rememberCommand({ state }: Draft, commandId: string): void {
  state.commandIds = [commandId, ...(state.commandIds ?? [])].slice(0, REMEMBERED_COMMANDS);
}

/** The step that applies a command once, however often it is sent, and adds it to the audit trail. */
export function once<Answer>(commandId: string, command: Command<Answer>): (draft: Draft) => Answer {
  let acted: Answer;
  return (draft) => {
    if (draft.state.commandIds?.includes(commandId)) return acted;
    const { answer, hasActed } = applyCommand(draft, command);
    if (!hasActed) return answer;
    rememberCommand(draft, commandId);
    return (acted = answer);
  };
}
