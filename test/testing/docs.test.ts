import { readdirSync, readFileSync } from 'node:fs';
import { expect, it } from '@jest/globals';

it.each([
  ['docs/stores.md', 'test/redis/examples'],
  ['docs/testing.md', 'test/testing/examples'],
])('%s shows exactly the examples that are run from %s', (page, folder) => {
  const shown = [...readFileSync(page, 'utf8').matchAll(/^```ts\n(.*?)^```$/gms)].map(([, code]) => code);
  const tested = readdirSync(folder).map((file) => readFileSync(`${folder}/${file}`, 'utf8'));
  expect(shown.sort()).toEqual(tested.sort());
});
