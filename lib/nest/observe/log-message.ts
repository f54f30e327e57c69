import { format } from 'node:util';

const PLACEHOLDER = /%[sdifjoO%]/g;

/**
 * The message in the arguments of a call to the app's logger, to which Nest adds the context last. Pino's users may put
 * an object of fields first, with the message in it or after it, and may follow a message with values for its `%s`.
 */
export function messageOf(args: unknown[]): unknown {
  const [first, ...rest] = args;
  if (typeof rest.at(-1) === 'string') rest.pop();
  if (typeof first === 'string') return fillIn(first, rest);
  if (Object.prototype.toString.call(first) !== '[object Object]') return first;
  const [second, ...values] = rest;
  if (typeof second === 'string') return fillIn(second, values);
  const { msg, message } = first as Record<string, unknown>;
  return [msg, message].find((it) => typeof it === 'string') ?? first;
}

/** Unlike `util.format` it appends no value that is left over, which pino drops and which is often a stack. */
function fillIn(message: string, values: unknown[]): string {
  // Nest fills the place of an error's stack with `undefined`.
  if (values.every((value) => value === undefined)) return message;
  let next = 0;
  return message.replace(PLACEHOLDER, (placeholder) => {
    if (placeholder === '%%') return '%';
    return next < values.length ? toText(placeholder, values[next++]) : placeholder;
  });
}

/** Shows no field of an object, because the logger may have been told to redact it. */
function toText(placeholder: string, value: unknown): string {
  try {
    if (Object(value) !== value) return format(placeholder, value);
    // oxlint-disable-next-line typescript/no-base-to-string -- As pino does, for an Error, a Date or an id.
    return placeholder === '%s' ? String(value) : '[object]';
  } catch {
    return '[object]';
  }
}
