import { useEffect, useState } from 'preact/hooks';
import { type ApiError, getView } from './api.js';

const REFRESH_MS = 2000;

export interface Live<T> {
  /** The last answer. It stays through errors, and until the answer for a new path comes. */
  view?: T;
  /** The path that `view` answers. */
  path?: string;
  error?: ApiError;
  refresh: () => void;
}

/** Keeps asking for a view while the tab is visible, one request at a time. */
export function useLive<T>(path: string): Live<T> {
  const [state, setState] = useState<Omit<Live<T>, 'refresh'>>({});
  const [round, setRound] = useState(0);
  const refresh = (): void => setRound((count) => count + 1);

  useEffect(() => {
    let isCurrent = true;
    let timer: number | undefined;
    const load = async (): Promise<void> => {
      try {
        const view = await getView<T>(path);
        if (isCurrent) setState({ view, path });
      } catch (caught) {
        const error = caught as ApiError;
        if (isCurrent) setState((last) => ({ ...last, error }));
        // Asking again would bring up the password prompt again and again.
        if (error.status === 401) return;
      }
      if (isCurrent) timer = setTimeout(refreshIfVisible, REFRESH_MS);
    };
    const refreshIfVisible = (): void => {
      if (!document.hidden) refresh();
    };
    void load();
    document.addEventListener('visibilitychange', refreshIfVisible);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
      document.removeEventListener('visibilitychange', refreshIfVisible);
    };
  }, [path, round]);

  return { ...state, refresh };
}
