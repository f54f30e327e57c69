// Users' inputs and results on their way into the store.
import { inspect, types } from 'node:util';
import { TaskLockError } from '../task-lock.error.js';
import { cut, isError, quote, toRunError } from '../text.js';

export const MAX_INPUT_KIB = 64;
export const MAX_RESULT_KIB = 16;
export const MAX_CHECKPOINT_KIB = 16;
/** Much that reads a value later, such as a comparison, is recursive and would run out of stack. */
const MAX_DEPTH = 500;

/** Printable ASCII, without the quote and the backslash. */
const NEEDS_NO_ESCAPE = /^[ !#-[\]-~]*$/;

const USE_PLAIN_VALUES = 'Use plain objects, arrays, text, finite numbers, booleans and null.';
/** The second is what TypeScript makes of the first for targets before ES2022. */
const READS_PRIVATE_FIELD = /\bthis\.#|__classPrivateFieldGet/;

/**
 * The text that `JSON.stringify` would give, or a refusal of what that would silently lose. A value with `toJSON`, such
 * as a `Date`, becomes what that returns, and a field that is `undefined` is left out. No refusal quotes a value.
 */
export function toJson(name: string, value: unknown, maxKib: number): string {
  const writer = new JsonWriter(name, maxKib);
  try {
    return writer.writeAll(value);
  } catch (cause) {
    if (cause instanceof TaskLockError) throw cause;
    const message = `${writer.path} cannot be stored as JSON: ${toRunError(cause).message.split('\n')[0]}.`;
    throw new TaskLockError('INVALID_OPTION', message, { cause });
  }
}

export function fromJson(json: string | undefined): unknown {
  return json === undefined ? undefined : JSON.parse(json);
}

/**
 * Stops at the limit, whatever the value's size. `JSON.stringify` with a replacer could not: it calls `toJSON` first,
 * and that of a `Buffer` makes an array of all its bytes.
 */
class JsonWriter {
  private json = '';
  private bytesLeft: number;
  /** The fields and indexes that lead to the value at hand, and the objects on that way. */
  private readonly steps: (string | number)[] = [];
  private readonly enclosing = new Set<object>();

  constructor(
    private readonly name: string,
    private readonly maxKib: number,
  ) {
    this.bytesLeft = maxKib * 1024;
  }

  get path(): string {
    return cut(this.name + this.steps.map(describeStep).join(''), 300);
  }

  writeAll(value: unknown): string {
    this.write(this.convert(value, ''));
    return this.json;
  }

  private convert(value: unknown, field: string): unknown {
    // Apps that use Prisma often give BigInt a `toJSON`.
    if (value === null || !['object', 'function', 'bigint'].includes(typeof value)) return value;
    if (ArrayBuffer.isView(value)) throw this.lost('binary data');
    if (types.isDate(value) && Number.isNaN(value.getTime())) throw this.lost('an invalid Date');
    const { toJSON } = value as { toJSON?: unknown };
    return typeof toJSON === 'function' ? toJSON.call(value, field) : value;
  }

  private write(value: unknown): void {
    if (typeof value === 'string') return this.writeText(value);
    if (value === null || typeof value === 'boolean' || Number.isFinite(value))
      return this.add(`${value as number | boolean | null}`);
    const lost = whatIsLost(value);
    if (lost) throw this.lost(lost);
    this.writeContainer(value as object);
  }

  private writeContainer(value: object): void {
    if (this.enclosing.has(value)) throw this.lost('a circular reference');
    if (this.enclosing.size === MAX_DEPTH) {
      const message = `${this.name} is nested too deeply, and the limit is ${MAX_DEPTH} levels. Flatten it.`;
      throw new TaskLockError('INVALID_OPTION', message);
    }
    this.enclosing.add(value);
    if (Array.isArray(value)) this.writeList(value);
    else this.writeFields(value as Record<string, unknown>);
    this.enclosing.delete(value);
    this.refuseHiddenFields(value);
  }

  private writeList(list: unknown[]): void {
    this.add('[');
    for (let index = 0; index < list.length; index++) {
      this.steps.push(index);
      if (!(index in list)) throw this.lost('a hole in an array');
      if (index > 0) this.add(',');
      this.write(this.convert(list[index], String(index)));
      this.steps.pop();
    }
    this.add(']');
    const extra = Object.keys(list)
      .slice(list.length)
      .find((field) => Reflect.get(list, field) !== undefined);
    if (extra !== undefined) throw this.lostField(extra, 'a field of an array');
  }

  private writeFields(object: Record<string, unknown>): void {
    this.add('{');
    let separator = '';
    for (const field of Object.keys(object)) {
      this.steps.push(field);
      const value = this.convert(object[field], field);
      if (value !== undefined) {
        this.add(separator);
        this.writeText(field);
        this.add(':');
        this.write(value);
        separator = ',';
      }
      this.steps.pop();
    }
    this.add('}');
  }

  private refuseHiddenFields(object: object): void {
    // The operators of Sequelize are symbols, and a condition that had lost them would match every row.
    const symbol = Object.getOwnPropertySymbols(object).find(
      (each) => each !== inspect.custom && Object.prototype.propertyIsEnumerable.call(object, each),
    );
    if (symbol) throw this.lost(`an object with the key ${quote(symbol)}`);
    const getter = Array.isArray(object) ? undefined : privateGetterOf(object);
    if (getter !== undefined) throw this.lostField(getter, 'a private field', 'Give its class a toJSON().');
  }

  private writeText(text: string): void {
    // Each character takes a byte at least, so a huge text is refused before it has been copied.
    if (text.length > this.bytesLeft) throw this.tooLarge();
    if (NEEDS_NO_ESCAPE.test(text)) return this.add(`"${text}"`);
    const json = JSON.stringify(text);
    this.add(json, Buffer.byteLength(json));
  }

  private add(json: string, bytes = json.length): void {
    this.bytesLeft -= bytes;
    if (this.bytesLeft < 0) throw this.tooLarge();
    this.json += json;
  }

  private lostField(field: string, what: string, advice?: string): TaskLockError {
    this.steps.push(field);
    return this.lost(what, advice);
  }

  private lost(what: string, advice = USE_PLAIN_VALUES): TaskLockError {
    return new TaskLockError('INVALID_OPTION', `${this.path} is ${what}, which JSON cannot keep. ${advice}`);
  }

  private tooLarge(): TaskLockError {
    return new TaskLockError(
      'INPUT_TOO_LARGE',
      `${this.name} is too large as JSON, and the limit is ${this.maxKib} KiB. Store the data elsewhere, and pass its id.`,
    );
  }
}

/** For a value that is not text, a finite number, a boolean or null. `undefined` if its fields are all there is to it. */
function whatIsLost(value: unknown): string | undefined {
  if (value === undefined || typeof value === 'number') return String(value);
  if (isError(value)) return 'an Error';
  const type = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (types.isBoxedPrimitive(value)) return `a boxed ${type}`;
  return type === 'Object' || type === 'Array' ? undefined : `${/^[AEIO]/.test(type) ? 'an' : 'a'} ${type}`;
}

/**
 * A getter of its class that shows a `#field`. One that derives its value from ordinary fields loses nothing. The source
 * tells them apart, since a call could have effects: that of a lazy relation in TypeORM sends a query.
 */
function privateGetterOf(object: object): string | undefined {
  const prototype = Object.getPrototypeOf(object) as object | null;
  // The last prototype is that of all objects, which under jest is not always ours.
  if (prototype === null || Object.getPrototypeOf(prototype) === null) return undefined;
  const members: [string, { get?: () => unknown }][] = Object.entries(
    Object.getOwnPropertyDescriptors(prototype),
  );
  const found = members.find(([, { get }]) => get && READS_PRIVATE_FIELD.test(get.toString()));
  return found?.[0] ?? privateGetterOf(prototype);
}

function describeStep(step: string | number): string {
  if (typeof step === 'number') return `[${step}]`;
  return /^[A-Za-z_$][\w$]{0,199}$/.test(step) ? `.${step}` : `[${quote(step)}]`;
}
