import { createHash } from 'node:crypto';
import { inspect, types } from 'node:util';
import type { RunError } from './run.types.js';

const ERROR_LIMITS = { name: 200, message: 2000, stack: 8000 };
/** For each error behind the one that was thrown. Those in a list keep no stack. */
const INNER_LIMITS = { name: 200, message: 500, stack: 1000 };
const MAX_DEPTH = 4;
const MAX_LISTED = 10;
/** No further inner error is kept once they take this many characters of JSON. */
const INNER_ROOM = 8000;

/** What is kept of a thrown object that has no message. Any other field may hold a request, an input or a secret. */
const TELLING_FIELDS = ['name', 'code', 'status', 'statusCode', 'statusText', 'error', 'reason', 'property'];

/**
 * A user's value for a message or a log line: quoted, short and on one line. Of an object it gives only the kind, because
 * messages are stored and logged, and one in the wrong place is often an input or a set of credentials.
 */
export function quote(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(cut(value, 200));
  return cut(Object(value) === value ? kindOf(value as object) : inspect(value), 200).replace(/\s+/g, ' ');
}

function kindOf(object: object): string {
  if (types.isDate(object)) return inspect(new Date(object.getTime()));
  if (Array.isArray(object)) return object.length === 0 ? '[]' : `[Array(${object.length})]`;
  if (typeof object === 'function') return `[Function: ${object.name || '(anonymous)'}]`;
  const name = memberOf(memberOf(Object.getPrototypeOf(object), 'constructor'), 'name');
  return `[${(typeof name === 'string' && name) || 'Object'}]`;
}

/** Also one from another realm, or of a class that only inherits from `Error`. Never throws. */
export function isError(value: unknown): value is Error {
  try {
    return types.isNativeError(value) || value instanceof Error || value instanceof DOMException;
  } catch {
    return false;
  }
}

/** At most `limit` UTF-16 units, without NUL or half a surrogate pair, which servers refuse. */
export function cut(text: string, limit: number): string {
  const short = text.length > limit ? `${text.slice(0, limit - 1)}…` : text;
  return short.replace(/\p{Surrogate}/gu, '\uFFFD').replaceAll('\0', '\uFFFD');
}

/** Whatever a job threw, in a form that every store accepts. Never throws. */
export function toRunError(thrown: unknown): RunError {
  let room = INNER_ROOM;
  const withInner = (error: RunError, path: unknown[]): RunError => {
    const inner = (value: unknown, hasStack: boolean): RunError | undefined => {
      if (value === undefined || value === null || path.includes(value) || room <= 0) return undefined;
      const read = readError(value, INNER_LIMITS, true);
      if (!hasStack) delete read.stack;
      room -= JSON.stringify(read).length;
      return withInner(read, [...path, value]);
    };
    if (path.length > MAX_DEPTH) return error;
    const cause = inner(memberOf(path.at(-1), 'cause'), true);
    const errors = listedIn(path.at(-1)).flatMap((each) => inner(each, false) ?? []);
    if (cause) error.cause = cause;
    if (errors.length > 0) {
      error.errors = errors;
      // An AggregateError often has none, and much shows nothing but the message.
      error.message ||= cut(
        [...new Set(errors.map((each) => each.message))].join('; '),
        INNER_LIMITS.message,
      );
      if (path.length > 1) room -= error.message.length;
    }
    return error;
  };
  return withInner(readError(thrown, ERROR_LIMITS, false), [thrown]);
}

/** Its cause, and then its list. */
export function errorsBehind({ cause, errors = [] }: RunError): RunError[] {
  return cause ? [cause, ...errors] : errors;
}

/** The message, and each different one behind it, with their codes. */
export function describeError(error: RunError): string {
  const all = (each: RunError): RunError[] => [each, ...errorsBehind(each).flatMap(all)];
  const [first, ...behind] = new Set(all(error).map(headline));
  return cut(behind.length > 0 ? `${first} (caused by: ${behind.join('; ')})` : first!, 4000);
}

function headline({ name, message, code }: RunError): string {
  const text = message || name;
  // Our own messages say all that their codes do.
  return code === undefined || name === 'TaskLockError' || text.includes(`${code}`)
    ? text
    : `${text} [${code}]`;
}

/** A value that is no error can be a whole response or entity, whose contents do not belong in the history. */
function readError(value: unknown, limits: typeof ERROR_LIMITS, isInner: boolean): RunError {
  try {
    const [name, message, code] = ['name', 'message', 'code'].map((key) => memberOf(value, key));
    // V8 writes a stack when it is first read, and would spell out a message that has been replaced by an object.
    const stack = Object(message) === message ? undefined : memberOf(value, 'stack');
    const isLikeError = isError(value) || (isInner && typeof message === 'string');
    const error: RunError = isLikeError
      ? { name: cut(asText(name ?? 'NonError'), limits.name), message: cut(asText(message), limits.message) }
      : {
          name: 'NonError',
          message: cut(typeof message === 'string' ? message : outline(value), limits.message),
        };
    if (isLikeError && stack !== undefined) error.stack = cut(asText(stack), limits.stack);
    if (typeof code === 'string') error.code = cut(code, limits.name);
    else if (Number.isFinite(code)) error.code = code as number;
    return error;
  } catch {
    return { name: 'NonError', message: 'The thrown value could not be read.' };
  }
}

/** A getter or a proxy that throws costs only that member. */
function memberOf(value: unknown, key: string): unknown {
  try {
    return (value as Record<string, unknown> | undefined)?.[key];
  } catch {
    return undefined;
  }
}

/** The first of its `errors`. Validators throw the list itself. */
function listedIn(thrown: unknown): unknown[] {
  try {
    const list = Array.isArray(thrown) ? thrown : memberOf(thrown, 'errors');
    return Array.isArray(list) ? Array.prototype.slice.call(list, 0, MAX_LISTED) : [];
  } catch {
    return [];
  }
}

function outline(value: unknown): string {
  if (Object(value) !== value) return asText(value);
  const fields = TELLING_FIELDS.flatMap((field) => {
    const member = memberOf(value, field);
    return typeof member === 'string' || typeof member === 'number' ? `${field}: ${quote(member)}` : [];
  });
  return fields.length > 0 ? `${quote(value)} with ${fields.join(', ')}` : quote(value);
}

function asText(value: unknown): string {
  return typeof value === 'string' ? value : quote(value);
}

/** Twelve characters, none of them a slash. They are stored, and compared across releases. */
export function shortHash(text: string): string {
  return createHash('sha256').update(text).digest('base64url').slice(0, 12);
}
