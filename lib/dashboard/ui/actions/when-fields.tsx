import type { VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { UNITS } from '../../words/amounts.js';
import { timeIn } from '../shared/format.js';
import { Zone } from '../shared/time.js';
import { exactText, Field, Problem } from './form-dialog.js';
import { Preview, usePreview } from './preview.js';
import { type Bind, useDraft } from './use-draft.js';
import { type Bounds, fromDraft, toDraft, type When, type WhenDraft } from './when.js';

const ZONES = [...new Set(['UTC', ...Intl.supportedValuesOf('timeZone')])];
const KINDS = { cron: 'Cron', interval: 'Interval', once: 'Once', never: 'Only when triggered' };

type Kind = keyof typeof KINDS;

/** The fields for when a task runs, with the preview of what they say. */
export function useWhenFields(initial: (When & Bounds) | undefined, kinds: Kind[]): When & { fields: VNode } {
  const zone = useContext(Zone);
  const first = toDraft(initial ?? {}, zone, initial && kinds.includes('never') ? 'never' : 'cron');
  const [draft, bind] = useDraft(first);
  const when = fromDraft(draft, zone);
  // The field drops milliseconds and repeats an hour in autumn, and a one-time task with another time runs again.
  if (when.at && draft.at === first.at) when.at = initial?.at;
  const preview = usePreview(when.schedule, initial);
  const problem = when.problem ?? preview.problem;

  const fields = (
    <>
      <div class="choices" role="radiogroup" aria-label="Kind of schedule">
        {kinds.map((kind) => (
          <label key={kind} class="check">
            <input type="radio" name="kind" {...bind('kind')} value={kind} checked={draft.kind === kind} />
            {KINDS[kind]}
          </label>
        ))}
      </div>
      <FieldsOf kind={draft.kind} bind={bind} text={exactText(problem && 'when-problem')} />
      <Problem id="when-problem" message={problem} />
      {['cron', 'interval'].includes(draft.kind) && <Preview {...preview} />}
      {when.at && (
        <div class="preview">
          {timeIn(zone, when.at, { weekday: true, year: true, offset: true })}
          {when.at.getTime() <= Date.now() && '. That has passed, so it runs at once unless it has already.'}
        </div>
      )}
    </>
  );
  return { ...when, problem, fields };
}

function FieldsOf({
  kind,
  bind,
  text,
}: {
  kind: string;
  bind: Bind<keyof WhenDraft>;
  text: object;
}): VNode | null {
  const zone = useContext(Zone);
  if (kind === 'never') return null;
  if (kind === 'once') {
    return (
      <Field label="Date and time" note={`In ${zone}`}>
        <input type="datetime-local" step={1} {...bind('at')} {...text} />
      </Field>
    );
  }
  if (kind === 'interval') {
    return (
      <div class="fields">
        <Field label="Every">
          <input inputMode="decimal" {...bind('amount')} {...text} />
        </Field>
        <Field label="Unit">
          <select {...bind('unitMs')}>
            {UNITS.map(({ ms, long }) => (
              <option key={ms} value={ms}>{`${long}s`}</option>
            ))}
          </select>
        </Field>
      </div>
    );
  }
  return (
    <div class="fields">
      <Field label="Cron expression">
        <input class="code" {...bind('cron')} {...text} />
      </Field>
      <Field label="Time zone">
        <input list="zones" {...bind('timeZone')} {...text} />
      </Field>
      <datalist id="zones">
        {ZONES.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      <p class="note">The fields are: second (optional), minute, hour, day, month, weekday.</p>
    </div>
  );
}
