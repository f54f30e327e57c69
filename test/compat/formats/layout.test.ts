import { afterEach, expect, it } from '@jest/globals';
import { describeOn } from '../../support/servers.js';
import { closeAll, connect, openDump, openEmpty, STORES } from './places.js';

/** An upgrade adds its columns after the others. */
const inAnyOrder = (schema: string[]) =>
  schema
    .map((text) =>
      text
        .split(/[(),\n]+ */)
        .map((part) => part.trim().replaceAll('"', ''))
        .filter(Boolean)
        .sort(),
    )
    .sort();

afterEach(closeAll);

describeOn(STORES, (name) => {
  it('lays out an upgraded store as a fresh one', async () => {
    const [fresh, dumped] = [await openEmpty(name), await openDump(name, '4bf15ea')];
    for (const place of [fresh, dumped]) {
      // Redis has a key only while something is in it.
      const { app, tasks } = await connect(place);
      await tasks.register('job', () => {}, { cron: '@yearly' });
      await app.init();
      await tasks.triggerAndWait('job');
    }

    const schema = await fresh.schema();
    expect(schema.length).toBeGreaterThan(0);
    expect(inAnyOrder(await dumped.schema())).toEqual(inAnyOrder(schema));
  });
});
