// `util.inspect` builds all of its text before any can be cut, and has no bound on fields, keys or stacks. A small value
// with many references to one part would exhaust the heap, so the work is estimated first.
import { inspect, types } from 'node:util';
import { cut, isError, quote, toRunError } from './text.js';

const MAX_DEPTH = 3;
const MAX_ITEMS = 20;
/** In characters. Each value also counts for `VALUE_COST`, which bounds the time. */
const MAX_COST = 1_000_000;
const VALUE_COST = 20;

/** As `util.inspect` shows it, in up to `limit` characters, and with fewer levels if it is huge. Never throws. */
export function showValue(value: unknown, limit: number): string {
  if (typeof value === 'string') return cut(value, limit);
  try {
    for (let depth = MAX_DEPTH; depth >= 0; depth--) {
      if (!isAffordable(value, depth, limit)) continue;
      const limits = { depth, maxArrayLength: MAX_ITEMS, maxStringLength: limit, breakLength: Infinity };
      return cut(inspect(value, limits), limit);
    }
    if (!isError(value)) return `${quote(value)}, too large to show`;
    const { name, message } = toRunError(value);
    return cut(`${name}: ${message}`, limit);
  } catch {
    return '[a value that cannot be shown]';
  }
}

function isAffordable(whole: unknown, maxDepth: number, maxStringLength: number): boolean {
  let left = MAX_COST;
  const visit = (value: unknown, depth: number): boolean => {
    left -= VALUE_COST + ownLength(value, maxStringLength);
    if (Object(value) !== value || types.isArrayBufferView(value)) return left >= 0;
    // A long array has too many keys to list. `inspect` lists those of any other object, even below its depth.
    const isLong = Array.isArray(value) && value.length > 1000;
    const keys = isLong || types.isStringObject(value) ? [] : Reflect.ownKeys(value as object);
    left -= keys.length;
    if (left < 0 || depth > maxDepth) return left >= 0;
    const isIndex = (key: string | symbol): boolean =>
      Array.isArray(value) && typeof key === 'string' && /^\d+$/.test(key);
    const visitField = (key: string | symbol): boolean => {
      left -= key.toString().length;
      return visit(Object.getOwnPropertyDescriptor(value, key)?.value, depth + 1);
    };
    return (
      keys.every((key) => isIndex(key) || visitField(key)) &&
      firstItemsOf(value as object).every((item) => visit(item, depth + 1))
    );
  };
  return visit(whole, 0);
}

/** Of the text that is shown for the value itself, at any depth. */
function ownLength(value: unknown, maxStringLength: number): number {
  if (typeof value === 'string') return Math.min(value.length, maxStringLength);
  if (typeof value === 'symbol') return value.description?.length ?? 0;
  if (types.isStringObject(value)) return value.length;
  if (types.isRegExp(value)) return value.source.length;
  if (!isError(value)) return 0;
  // Reading the stack would spell out a message that is an object.
  return Object(value.message) === value.message ? Infinity : String(value.stack ?? value.message).length;
}

function firstItemsOf(value: object): unknown[] {
  if (!Array.isArray(value) && !types.isSet(value) && !types.isMap(value)) return [];
  const items: unknown[] = [];
  for (const item of value as Iterable<unknown>) if (items.push(item) === MAX_ITEMS) break;
  return types.isMap(value) ? items.flat() : items;
}
