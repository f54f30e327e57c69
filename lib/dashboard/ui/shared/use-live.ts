import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import type { View } from '../../views/view.types.js';
import { type Place, restoreScroll, toQuery } from './address.js';
import { type ApiError, changesSent, read } from './api.js';

const REFRESH_MS = 2000;
const MIN_PAUSE_MS = 250;
const OLD_AFTER_MS = 5000;

export interface Live<T> {
  /** The last answer. It stays through errors, and until the answer for a new address comes. */
  view?: T;
  /** The address that `view` answers, for the tabs to show. While `isMissing`, the one that was asked for. */
  place: Place;
  /** By the browser's clock, the last moment at which `view` is known to have been current. */
  currentAt?: number;
  error?: ApiError;
  isOld: boolean;
  /** The rows that were asked for have not come, so those of `view` would pass for them. */
  isMissing: boolean;
  refresh: () => void;
}

/** Which row is open does not change the rows. */
const rowsOf = (place: Place): string => toQuery({ ...place, open: undefined, ticks: undefined });

/** Keeps asking for a view while the tab is visible, one request at a time. */
export function useLive<T extends View>(name: string, asked: Place): Live<T> {
  const [last, setLast] = useState<Partial<Pick<Live<T>, 'view' | 'place' | 'currentAt' | 'error'>>>({});
  const [round, setRound] = useState(0);
  const refresh = (): void => setRound((count) => count + 1);
  const changes = changesSent.use();

  useEffect(() => {
    let isWanted = true;
    let timer: number | undefined;
    const load = async (): Promise<void> => {
      // An answer may have been held up on its way back, so it counts as old as its request.
      const sentAt = Date.now();
      try {
        const view = await read<T>(`view/${name}`, asked);
        if (isWanted) setLast({ view, place: asked, currentAt: sentAt - view.lateMs });
      } catch (caught) {
        const error = caught as ApiError;
        if (isWanted) setLast((before) => ({ ...before, error }));
        if (error.failure.hasPrompted) return;
      }
      const pauseMs = Math.min(REFRESH_MS, Math.max(MIN_PAUSE_MS, sentAt + REFRESH_MS - Date.now()));
      if (isWanted) timer = setTimeout(refreshIfVisible, pauseMs);
    };
    const refreshIfVisible = (): void => {
      if (!document.hidden) refresh();
    };
    void load();
    document.addEventListener('visibilitychange', refreshIfVisible);
    return () => {
      isWanted = false;
      clearTimeout(timer);
      document.removeEventListener('visibilitychange', refreshIfVisible);
    };
  }, [name, toQuery(asked), round, changes]);

  const [openedAt] = useState(Date.now);
  const isOld = useHasPassed((last.currentAt ?? openedAt) + OLD_AFTER_MS) || last.error !== undefined;
  const isAnswered = last.place !== undefined && rowsOf(last.place) === rowsOf(asked);
  useLayoutEffect(() => {
    if (isAnswered) restoreScroll();
  });
  const isMissing = isOld && !isAnswered;
  return { ...last, place: isMissing ? asked : (last.place ?? asked), isOld, isMissing, refresh };
}

function useHasPassed(time: number): boolean {
  const [wakes, setWakes] = useState(0);
  const leftMs = time - Date.now();
  useEffect(() => {
    // A timer can fire early by the clock, and is then set again.
    const timer = leftMs > 0 ? setTimeout(() => setWakes(wakes + 1), time - Date.now()) : undefined;
    return () => clearTimeout(timer);
  }, [time, wakes]);
  return leftMs <= 0;
}
