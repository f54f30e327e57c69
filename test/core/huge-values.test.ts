import { execFile } from 'node:child_process';
import { inspect, promisify } from 'node:util';
import { showValue } from '../../lib/core/show-value.js';
import { bundle } from '../support/bundle.mjs';

test('400 references to a string of 1 MB exhaust no heap of 256 MB: as input, result, log line or error', async () => {
  const script = await bundle(new URL('huge-values.fixture.ts', import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, ['--max-old-space-size=256', script]);
  const { report, cpuMs } = JSON.parse(stdout);
  const [tooLarge, lost] = ['INPUT_TOO_LARGE,failed,4', 'INVALID_OPTION,failed,4'];
  expect(report).toEqual({
    values: tooLarge,
    fields: tooLarge,
    keys: tooLarge,
    keysInFields: tooLarge,
    wide: tooLarge,
    errors: lost,
    errorWithFields: lost,
    map: lost,
    buffer: lost,
  });
  expect(cpuMs).toBeLessThan(5000);
});

test('a log line shows an ordinary value as inspect does, and a huge one with fewer levels', () => {
  const ordinary = { list: [1, { deep: new Map([['a', new Set([1])]]) }], at: new Date(0) };
  expect(showValue(ordinary, 2000)).toBe(inspect(ordinary, { depth: 3, breakLength: Infinity }));
  const huge = 'x'.repeat(2_000_000);
  expect(showValue({ page: 3, rows: { [huge]: 1 } }, 2000)).toBe('{ page: 3, rows: [Object] }');
  expect(showValue(new Error(huge), 12)).toBe('Error: xxxx…');
  expect(showValue({ [huge]: 1 }, 2000)).toBe('[Object], too large to show');
});
