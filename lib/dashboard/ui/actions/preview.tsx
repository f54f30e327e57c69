import type { VNode } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';
import type { Schedule } from '../../../core/task.types.js';
import type { PreviewView } from '../../views/view.types.js';
import { getView } from '../shared/api.js';
import { isFarOff, scheduleInWords, timeIn } from '../shared/format.js';
import { Zone } from '../shared/time.js';

const TYPING_PAUSE_MS = 250;

/** The ticks, with the schedule that they are of, which lags behind the typing. */
type Previewed = PreviewView & { schedule?: Schedule };

/** Asks the server, so that the ticks are the scheduler's own. A string is a problem that is already known. */
export function usePreview(schedule: Schedule | string): Previewed {
  const [preview, setPreview] = useState<Previewed>({ ticks: [] });
  const query = typeof schedule === 'string' ? schedule : String(new URLSearchParams(schedule as {}));
  useEffect(() => {
    let isCurrent = true;
    const load = async (): Promise<Previewed> => {
      if (typeof schedule === 'string') throw new Error(schedule);
      return { ...(await getView<PreviewView>(`preview?${query}`)), schedule };
    };
    const timer = setTimeout(() => {
      void load()
        .catch((error: Error) => ({ ticks: [], problem: error.message }))
        .then((answer) => isCurrent && setPreview(answer));
    }, TYPING_PAUSE_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [query]);
  return preview;
}

/** The server may know a zone that this browser does not. */
function knownZone(timeZone: string | undefined): string | undefined {
  try {
    return timeZone && new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone;
  } catch {
    return undefined;
  }
}

export function Preview({ ticks, schedule }: Previewed): VNode {
  const readerZone = useContext(Zone);
  const zones = [...new Set([knownZone(schedule?.timeZone) ?? readerZone, readerZone])];
  if (!schedule || ticks.length === 0)
    return <div class="preview ticks muted">The next five ticks show here.</div>;
  return (
    <div class="preview ticks">
      <strong aria-live="polite">{scheduleInWords(schedule)}</strong>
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
                <td key={zone}>{timeIn(zone, tick, { weekday: true, year: isFarOff(tick) })}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
