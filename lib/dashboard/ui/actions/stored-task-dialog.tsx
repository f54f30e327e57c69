import type { VNode } from 'preact';
import type { ScheduleResult, TaskInfo } from '../../../core/task.types.js';
import type { HandlerSummary, TaskSummary } from '../../views/view.types.js';
import { change } from '../shared/api.js';
import { Link } from '../shared/link.js';
import { exactText, Field, FormDialog } from './form-dialog.js';
import { useInputField } from './input-field.js';
import { type Bind, useDraft } from './use-draft.js';
import { useVersion } from './use-version.js';
import { useWhenFields } from './when-fields.js';
import { readAmount } from './when.js';

type Options = NonNullable<TaskInfo['options']>;
type OptionsDraft = Record<'description' | 'retries' | 'timeout' | 'catchUp' | 'enabled', string>;

const RESULTS: Partial<Record<ScheduleResult, string>> = {
  created: 'Created.',
  unchanged: 'Nothing was different, so nothing was changed.',
  finished: 'It has already run at this time, so nothing was changed. Give it another time.',
  failed: 'Saved. Its run at this time has failed, and does not start again by itself.',
  cancelled: 'Saved. Its run at this time was cancelled, and does not start again by itself.',
  running: 'Saved, but the run under way keeps the input that it started with.',
};

function toDraft({
  description = '',
  retries,
  timeoutMs,
  catchUp,
  enabled = true,
}: Options = {}): OptionsDraft {
  const timeout = timeoutMs === undefined ? '' : String(timeoutMs / 1000);
  return {
    description,
    retries: String(retries ?? ''),
    timeout,
    catchUp: catchUp ?? '',
    enabled: String(enabled),
  };
}

/** An empty field leaves the option to the handler. */
function fromDraft({ description, retries, timeout, catchUp, enabled }: OptionsDraft): Options {
  const [count, timeoutMs] = [readAmount(retries), Math.round(readAmount(timeout) * 1000)];
  if (retries.trim() && !Number.isInteger(count))
    throw new Error('Give the retries as a whole number, such as 3.');
  if (timeout.trim() && !(timeoutMs > 0))
    throw new Error('Give the timeout as seconds above 0, such as 600.');
  return {
    description: description.trim() ? description : undefined,
    retries: retries.trim() ? count : undefined,
    timeoutMs: timeoutMs || undefined,
    catchUp: (catchUp || undefined) as Options['catchUp'],
    enabled: enabled === 'true' ? undefined : false,
  };
}

interface Props {
  /** Absent for a new one. */
  task?: TaskSummary;
  handler?: string;
  handlers?: HandlerSummary[];
}

export function StoredTaskDialog({ task, handler = task?.handler, handlers }: Props): VNode {
  const only = handlers?.length === 1 ? handlers[0]!.name : '';
  const [draft, bind] = useDraft({ key: '', handler: handler ?? only, ...toDraft(task?.options) });
  const stored = task && { ...task, schedule: task.declaredSchedule };
  const { schedule, at, problem, fields } = useWhenFields(stored, ['cron', 'interval', 'once', 'never']);
  const { input, isValid, field } = useInputField(task?.input);
  const { send, conflict } = useVersion(task);
  const [key, name] = [task?.key ?? draft.key.trim(), draft.handler.trim()];

  const submit = async (reason?: string): Promise<VNode> => {
    if (!key) throw new Error('Give the task a key, such as report:42.');
    if (!name) throw new Error('Give the name of the handler that runs the task.');
    // The options that have no field here stay as they are, but only a schedule can have bounds.
    const options = { ...task?.options, ...fromDraft(draft), ...(at && { catchUp: undefined }) };
    const bounds = !schedule && { startAt: undefined, endAt: undefined };
    const body = { ...options, ...bounds, ...schedule, at, handler: name, input, reason };
    const { result } = await send((ifVersion) =>
      change<{ result: ScheduleResult }>('PUT', key, '', { ...body, ifVersion: ifVersion ?? null }),
    );
    return (
      <>
        {RESULTS[result === 'finished' && !at ? 'unchanged' : result] ?? 'Saved.'}{' '}
        {!task && <Link to={{ task: key }}>Open it</Link>}
      </>
    );
  };
  const isUnserved = name && handlers && !handlers.some((it) => it.name === name && it.instances > 0);
  return (
    <FormDialog
      title={task ? 'Edit the task' : 'New stored task'}
      taskKey={task?.key}
      verb={task ? 'Save' : 'Create'}
      isBlocked={!!problem || !isValid}
      submit={submit}
    >
      <div class="fields">
        {!task && (
          <Field label="Key">
            <input placeholder="report:42" {...bind('key')} {...exactText()} />
          </Field>
        )}
        <Field label="Handler">
          <input list="handlers" {...bind('handler')} {...exactText()} />
        </Field>
        <datalist id="handlers">
          {handlers?.map((it) => (
            <option key={it.name} value={it.name} />
          ))}
        </datalist>
        {isUnserved && (
          <p class="note pause">No live instance has this handler. The task waits until one does.</p>
        )}
      </div>
      {fields}
      {task?.overridden && <p class="note pause">An override is in force. Another schedule here ends it.</p>}
      {field}
      <MoreOptions bind={bind} isOnce={!!at} />
      {conflict}
    </FormDialog>
  );
}

function MoreOptions({ bind, isOnce }: { bind: Bind<keyof OptionsDraft>; isOnce: boolean }): VNode {
  return (
    <details>
      <summary>More options</summary>
      <Field label="Description">
        <input maxLength={1000} {...bind('description')} />
      </Field>
      <div class="fields">
        <Field label="Retries">
          <input inputMode="numeric" placeholder="As the handler" {...bind('retries')} />
        </Field>
        <Field label="Timeout in seconds">
          <input inputMode="decimal" placeholder="As the handler" {...bind('timeout')} />
        </Field>
        <Field label="Missed ticks">
          <select disabled={isOnce} {...bind('catchUp')}>
            <option value="">As the handler</option>
            <option value="none">Skip them</option>
            <option value="latest">Run the latest</option>
            <option value="all">Run all</option>
          </select>
        </Field>
        <Field label="Enabled">
          <select {...bind('enabled')}>
            <option value="true">Yes</option>
            <option value="false">No: only when triggered</option>
          </select>
        </Field>
      </div>
    </details>
  );
}
