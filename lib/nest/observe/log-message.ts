// The app's logger may have been told to redact any field, and we cannot know which. So nothing is taken from an object
// but its message, and none of its code is asked for a text, since `toString` often gives the fields away.
import { format, types } from 'node:util';
import { MAX_LINE_LENGTH } from '../../core/row/log-lines.js';
import { cut, isError } from '../../core/text.js';

const PLACEHOLDER = /%[sdifjoO%]/g;
const HIDDEN = '[object]';

/**
 * The message in the arguments of a call to the app's logger, to which Nest adds the context last. Pino's users may put
 * an object of fields first, with the message in it or after it, and may follow a message with values for its `%s`.
 * Never throws.
 */
export function messageOf(args: unknown[]): string {
  const [first, ...rest] = args;
  if (typeof rest.at(-1) === 'string') rest.pop();
  if (typeof first === 'string') return fillIn(first, rest);
  const [second, ...values] = rest;
  // What follows an error is usually its stack.
  const isFields = Object(first) === first && !isError(first);
  return isFields && typeof second === 'string' ? fillIn(second, values) : toText('%s', first);
}

/** Unlike `util.format` it appends no value that is left over, which pino drops and which is often a stack. */
function fillIn(message: string, values: unknown[]): string {
  // Nest fills the place of an error's stack with `undefined`.
  if (values.every((value) => value === undefined)) return message;
  let next = 0;
  let room = MAX_LINE_LENGTH;
  return message.replace(PLACEHOLDER, (placeholder) => {
    if (placeholder === '%%') return '%';
    // Once the values have filled a line, the rest will be cut anyway.
    if (next >= values.length || room < 0) return placeholder;
    const text = toText(placeholder, values[next++]);
    room -= text.length;
    return text;
  });
}

function toText(placeholder: string, value: unknown): string {
  try {
    if (Object(value) === value) return textOfObject(value as object);
    return format(placeholder, typeof value === 'string' ? cut(value, MAX_LINE_LENGTH + 1) : value);
  } catch {
    return HIDDEN;
  }
}

function textOfObject(object: object): string {
  if (types.isDate(object)) return Date.prototype.toISOString.call(object);
  const { msg, message } = object as Record<string, unknown>;
  if (!isError(object)) return [msg, message].find((it) => typeof it === 'string') ?? HIDDEN;
  return [object.name, message].filter((it) => typeof it === 'string' && it !== '').join(': ');
}
