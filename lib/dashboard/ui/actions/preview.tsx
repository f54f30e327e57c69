import type { VNode } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';
import type { Schedule } from '../../../core/task.types.js';
import type { PreviewView } from '../../views/view.types.js';
import { read } from '../shared/api.js';
import { withFieldNames } from '../shared/failures.js';
import { isFarOff, timeIn } from '../shared/format.js';
import { Zone } from '../shared/time.js';
import type { Bounds } from './when.js';

const TYPING_PAUSE_MS = 250;
const NONE: PreviewView = { ticks: [] };

/** Asks the server, so that the ticks are the scheduler's own. A problem goes as soon as the schedule is edited. */
export function usePreview(schedule: Schedule | undefined, { startAt, endAt }: Bounds = {}): PreviewView {
  const [last, setLast] = useState({ query: '', preview: NONE });
  const query = JSON.stringify(schedule);
  useEffect(() => {
    if (!schedule) return undefined;
    let isWanted = true;
    const load = async (): Promise<void> => {
      const bounds = { startAt: startAt?.toISOString(), endAt: endAt?.toISOString() };
      const fields = { ...schedule, ...bounds, everyMs: schedule.everyMs?.toString() };
      // With no preview the schedule can still be saved, and the server checks it then.
      const preview = await read<PreviewView>('view/preview', fields).catch(() => NONE);
      if (isWanted) setLast({ query, preview });
    };
    const timer = setTimeout(() => void load(), TYPING_PAUSE_MS);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [query]);
  if (!schedule) return NONE;
  const { problem } = last.preview;
  return { ...last.preview, problem: problem && last.query === query ? withFieldNames(problem) : undefined };
}

/** The server may know a zone that this browser does not. */
function knownZone(timeZone: string | undefined): string | undefined {
  try {
    return timeZone && new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone;
  } catch {
    return undefined;
  }
}

export function Preview({ ticks, schedule }: PreviewView): VNode {
  const readerZone = useContext(Zone);
  const zones = [...new Set([knownZone(schedule?.timeZone) ?? readerZone, readerZone])];
  if (!schedule) return <div class="preview ticks muted">The next five ticks show here.</div>;
  if (ticks.length === 0) return <div class="preview ticks muted">No tick is left before the task ends.</div>;
  return (
    <div class="preview ticks">
      <strong aria-live="polite">{schedule.words}</strong>
      <table aria-label="Next ticks">
        <thead>
          <tr>
            {zones.map((zone) => (
              <th key={zone}>{zone}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {ticks.map((tick) => (
            <tr key={tick.getTime()}>
              {zones.map((zone) => (
                <td key={zone}>
                  {timeIn(zone, tick, { weekday: true, offset: zone !== 'UTC', year: isFarOff(tick) })}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
