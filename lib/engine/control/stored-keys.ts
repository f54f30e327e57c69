// What the calls on stored tasks have to know of their key, whether or not they are part of a transaction.
import { createHash } from 'node:crypto';
import { inContext } from '../../core/options/values.js';
import { quote } from '../../core/text.js';
import { Run } from '../run/run.js';
import type { Runtime } from '../runtime/runtime.js';

/**
 * 21 characters: the time, so that new rows go to the end of an index, and 60 random bits. They are in lower case,
 * because the collation of an adopted table may not tell the cases apart.
 */
export function newKey({ clock, random }: Runtime): string {
  const time = Math.floor(clock.now()).toString(36).padStart(9, '0');
  const bits = createHash('sha256').update(random.newId()).digest().readBigUInt64BE() >> 4n;
  return time + bits.toString(32).padStart(12, '0');
}

/** The fencing token of the handler's run that is calling, if the key is its own. */
export function ownTokenOf(runtime: Runtime, key: string): number | undefined {
  return Run.around().find(
    (run) => run.owner === runtime && run.handler !== undefined && run.view.key === key,
  )?.view.fencingToken;
}

export function aboutTask<T>(key: string, read: () => T): T {
  return inContext(() => `Task ${quote(key)}`, read);
}

/** A random key would tell the caller nothing. */
export function aboutHandler<T>(handler: unknown, read: () => T): T {
  return inContext(() => (typeof handler === 'string' ? `A task for ${quote(handler)}` : 'enqueue'), read);
}
