import { inspect } from 'node:util';
import { runInNewContext } from 'node:vm';
import { TaskHandler } from 'nestjs-task-lock';
import { toJson } from '../../lib/core/options/json.js';
import { boot, jobs, refusal } from '../nest/app.js';

class Order {
  id = 7;
  note?: string = undefined;
  get label() {
    return `order ${this.id}`;
  }
}

class Money {
  currency = 'EUR';
  readonly #cents = 5;
  get cents() {
    return this.#cents;
  }
}

const nested = (levels: number) => JSON.parse('['.repeat(levels) + ']'.repeat(levels));
const shared = { a: 1 };
const circular: any = {};
circular.self = circular;

test.each<[string, unknown]>([
  ['plain values', [null, true, -0, 1e21, 0.1, '', 'é"\\\n\0\ud83d', {}, [], { '': 1, 2: 2 }]],
  ['a Date', { at: new Date(0) }],
  ['a DTO', new Order()],
  ['fields that are undefined', { a: undefined, b: 1, c: undefined, d: 2 }],
  ['what toJSON gives', [new URL('https://a.test'), { a: { toJSON: (field) => field } }]],
  ['private fields behind toJSON', Object.assign(new Money(), { toJSON: () => 5 })],
  ['an object with no prototype', Object.assign(Object.create(null), shared)],
  ['a field called __proto__', JSON.parse('{"__proto__":{"a":1}}')],
  ['values of another realm', runInNewContext('({ list: [1], at: new Date(0) })')],
  ['one object twice', [shared, shared]],
  ['hidden metadata', Object.defineProperty({ [inspect.custom]: () => '' }, Symbol('meta'), { value: 1 })],
  ['500 levels', nested(500)],
])('%s: the text is that of JSON.stringify', (_, value) => {
  expect(toJson('input', value, 64)).toBe(JSON.stringify(value));
});

test('a BigInt is kept where the app has given it a toJSON', () => {
  Object.assign(BigInt.prototype, { toJSON: () => '1' });
  try {
    expect(toJson('input', [1n], 1)).toBe('["1"]');
  } finally {
    Reflect.deleteProperty(BigInt.prototype, 'toJSON');
  }
});

test('the limit counts the bytes of the text', () => {
  const value = (padding: number) => ({ é: ['\n', 'x'.repeat(padding)], gone: undefined });
  const padding = 1024 - Buffer.byteLength(JSON.stringify(value(0)));
  expect(Buffer.byteLength(toJson('input', value(padding), 1))).toBe(1024);
  expect(() => toJson('input', value(padding + 1), 1)).toThrow(/the limit is 1 KiB/);
});

test.each<[unknown, string]>([
  [new Set([1]), ' is a Set'],
  [new Map(), ' is a Map'],
  [new WeakMap(), ' is a WeakMap'],
  [new RangeError('secret'), ' is an Error'],
  [Object.create(Error.prototype), ' is an Error'],
  [NaN, ' is NaN'],
  [-Infinity, ' is -Infinity'],
  [1n, ' is a BigInt'],
  [() => 'secret', ' is a Function'],
  [Symbol('secret'), ' is a Symbol'],
  [/secret/, ' is a RegExp'],
  [Promise.resolve('secret'), ' is a Promise'],
  [[1].values(), ' is an Array Iterator'],
  [new URLSearchParams('a=secret'), ' is a URLSearchParams'],
  [Object('secret'), ' is a boxed String'],
  [Buffer.from('secret'), ' is binary data'],
  [new ArrayBuffer(1), ' is an ArrayBuffer'],
  [new Date(NaN), ' is an invalid Date'],
  [[1, undefined], '[1] is undefined'],
  [Object.assign([1], { 2: 3 }), '[1] is a hole'],
  [Object.assign([1], { total: 'secret' }), '.total is a field of an array'],
  [{ [Symbol('gt')]: 'secret' }, ' is an object with the key Symbol(gt)'],
  [new (class extends Money {})(), '.cents is a private field'],
  [{ toJSON: () => new Set() }, ' is a Set'],
  [circular, '.self is a circular reference'],
  [{ toJSON: () => [][0].id }, ' cannot be stored as JSON'],
])('each way in refuses what would be lost, with its path and without its value: %#', async (value, text) => {
  const { manager, locks } = await boot();
  await manager.register('job', () => {});
  const input = { list: [value] };
  for (const [name, call] of [
    ['input', () => manager.trigger('job', { input })],
    ['input', () => manager.triggerAndWait('job', { input, signal: AbortSignal.timeout(5000) })],
    ['input', () => manager.schedule('stored', { handler: 'h', input })],
    ['result', () => locks.runExclusive('call', (run) => run.setResult(input))],
  ] as const) {
    const error = await (call() as Promise<any>).catch((thrown) => thrown);
    expect(error).toMatchObject(refusal('INVALID_OPTION', `${name}.list[0]${text}`));
    expect(error.message).not.toContain('secret');
  }
  expect([(await manager.get('job')).pending ?? [], await manager.get('stored')]).toEqual([[], undefined]);
});

test('the deepest input can be scheduled twice, and a deeper one is refused', async () => {
  const { manager } = await boot({ providers: [jobs([TaskHandler('h')])] });
  const schedule = (levels: number, b = 1) =>
    manager.schedule('a', { handler: 'h', input: [b, nested(levels - 1)] });
  expect([await schedule(500), await schedule(500), await schedule(500, 2)]).toEqual([
    'created',
    'unchanged',
    'replaced',
  ]);
  await expect(schedule(501)).rejects.toMatchObject(refusal('INVALID_OPTION', 'the limit is 500 levels'));
});
