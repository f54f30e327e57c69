import { createContext, type VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { timeIn } from './format.js';

const HALF_A_YEAR_MS = 183 * 86_400_000;

export const LOCAL_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** The zone that the reader chose. */
export const Zone = createContext(LOCAL_ZONE);

export function Time({ at }: { at: Date }): VNode {
  const year = Math.abs(at.getTime() - Date.now()) > HALF_A_YEAR_MS;
  return (
    <time dateTime={at.toISOString()} title={at.toISOString()}>
      {timeIn(useContext(Zone), at, { year })}
    </time>
  );
}
