// Pause and Resume are two buttons in two places, so that a double click cannot undo itself.
import type { VNode } from 'preact';
import type { TaskSummary } from '../../views/view.types.js';
import { pauseInWords } from '../../words/reasons.js';
import { notify, notifyOfFailure } from '../frame/notices.js';
import { change } from '../shared/api.js';
import { Icon } from '../shared/icon.js';
import { Callout } from '../shared/widgets.js';
import { ActionButton } from './action-button.js';
import { PauseDialog } from './confirmations.js';

const PAUSE_ID = 'pause';

function send(key: string, action: 'Pause' | 'Resume', notice: string): void {
  change('POST', key, action.toLowerCase()).then(
    () => notify(notice),
    (error: unknown) => notifyOfFailure(action, key, error),
  );
}

export function PauseButton({ task: { key, paused, keepRunning } }: { task: TaskSummary }): VNode {
  const pause = ({ detail: clicks }: MouseEvent): void => {
    const effect = keepRunning
      ? 'The run is told to stop, and none starts until you resume.'
      : 'No tick starts until you resume; a current run goes on.';
    if (!paused && clicks < 2) send(key, 'Pause', `Paused. ${effect}`);
  };
  return (
    <button type="button" id={PAUSE_ID} aria-disabled={paused} onClick={pause}>
      <Icon name="pause" /> {paused ? 'Paused' : 'Pause'}
    </button>
  );
}

export function PauseBanner({ task, readOnly }: { task: TaskSummary; readOnly: boolean }): VNode {
  const resume = ({ detail: clicks }: MouseEvent): void => {
    if (clicks < 2) send(task.key, 'Resume', 'Resumed.');
    // This banner is about to go.
    document.getElementById(PAUSE_ID)?.focus();
  };
  return (
    <Callout tone="warn" icon="pause">
      <strong>{pauseInWords(task)}</strong>
      <p>No tick or retry starts until it is resumed.</p>
      {!readOnly && (
        <div class="actions">
          <button type="button" onClick={resume}>
            <Icon name="play" /> Resume
          </button>
          <ActionButton dialog={<PauseDialog task={task} />}>
            {task.pauseReason === undefined ? 'Add a reason…' : 'Change the reason…'}
          </ActionButton>
        </div>
      )}
    </Callout>
  );
}
