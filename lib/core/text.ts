import { inspect, types } from 'node:util';
import type { RunError } from './task.types.js';

const ERROR_LIMITS = { name: 200, message: 2000, stack: 8000 };

/** A user's value for a message or a log line: quoted, short and on one line. */
export function quote(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(cut(value, 200));
  return cut(inspect(value, { depth: 1, breakLength: Infinity }), 200).replace(/\s+/g, ' ');
}

/** At most `limit` UTF-16 units, without NUL or half a surrogate pair, which servers refuse. */
export function cut(text: string, limit: number): string {
  const short = text.length > limit ? `${text.slice(0, limit - 1)}…` : text;
  return short.replace(/\p{Surrogate}/gu, '\uFFFD').replaceAll('\0', '\uFFFD');
}

/** Whatever a job threw, in a form that every store accepts. Never throws. */
export function toRunError(thrown: unknown): RunError {
  try {
    if (!types.isNativeError(thrown) && !(thrown instanceof Error)) {
      return { name: 'NonError', message: cut(asText(thrown), ERROR_LIMITS.message) };
    }
    return {
      name: cut(asText(thrown.name), ERROR_LIMITS.name),
      message: cut(asText(thrown.message), ERROR_LIMITS.message),
      stack: thrown.stack === undefined ? undefined : cut(asText(thrown.stack), ERROR_LIMITS.stack),
    };
  } catch {
    return { name: 'NonError', message: 'The thrown value could not be read.' };
  }
}

function asText(value: unknown): string {
  return typeof value === 'string' ? value : inspect(value, { depth: 2, breakLength: Infinity });
}
