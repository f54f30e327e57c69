import { Budget, decodeUsage } from '../../lib/core/limits/usage.js';

test('a large rate takes little room, is never passed, and is nearly all used', () => {
  const rate = { max: 5000, perMs: 10_000 };
  const budget = new Budget({ rate }, {}, 0);
  const claims: number[] = [];
  let longest = 0;
  for (let now = 1_000_000; now < 1_100_000; now++) {
    if (budget.roomAt(now) === 0) continue;
    budget.spend(1, now);
    claims.push(now);
    longest = Math.max(longest, budget.usage.claims.length);
  }
  expect(claims.filter((at, index) => at - claims[index - rate.max] < rate.perMs)).toEqual([]);
  expect(claims.length).toBeGreaterThan(0.98 * 10 * rate.max);
  expect(longest).toBeLessThanOrEqual(130);
});

test('an instance with a shorter perMs keeps the claims that another still counts', () => {
  const [long, short] = [10_000, 100].map((perMs) => ({ rate: { max: 2, perMs } }));
  const first = new Budget(long, {}, 0);
  first.spend(2, 1000);
  const second = new Budget(short, first.usage, 0);
  second.spend(1, 2000);
  expect(new Budget(long, second.usage, 0).freeAt(3000)).toBe(11_000);
});

test('claims from a clock that was far ahead stop nothing, and those of a small step back still count', () => {
  const budget = new Budget({ rate: { max: 1, perMs: 1000 } }, {}, 0);
  budget.spend(1, 10_000_000);
  expect([budget.roomAt(5000), budget.roomAt(9_999_000)]).toEqual([1, 0]);
});

test.each(['', '[]', '{"claims":3}', '{"claims":[[1]]}', '{"turns":"x"}', '{"ungrouped":null}'])(
  'a usage of %j counts as none',
  (text) => {
    expect(decodeUsage(text)).toEqual({});
  },
);
