export type CancelTimer = () => void;

/** The engine's only source of time, so that tests and the simulation can supply their own. */
export interface Clock {
  /** Epoch milliseconds on this host. No lock depends on it, except in the memory store. */
  now(): number;
  /** Milliseconds that never go back. */
  monotonic(): number;
  /**
   * Calls back once, after `delayMs`. A `routine` timer drives a poll or a heartbeat: nothing falls due
   * because of it, so a manual clock may fire it late in order to cross a long span quickly.
   */
  setTimer(delayMs: number, callback: () => void, kind?: 'routine'): CancelTimer;
}
