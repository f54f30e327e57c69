import { createContext, type VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { isFarOff, timeIn } from './format.js';

export const LOCAL_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** The zone that the reader chose. */
export const Zone = createContext(LOCAL_ZONE);

export function Time({ at }: { at: Date }): VNode {
  return (
    <time dateTime={at.toISOString()} title={at.toISOString()}>
      {timeIn(useContext(Zone), at, { year: isFarOff(at) })}
    </time>
  );
}
