import { afterEach, expect, it } from '@jest/globals';
import { describeOn } from '../../support/servers.js';
import { closeAll, connect, openDump, openEmpty, STORES } from './places.js';

const HOW_TO_CHANGE =
  'Users have the layout of the dump. Another needs a higher FORMAT_VERSION, and an upgrade from this one.';

afterEach(closeAll);

describeOn(STORES, (name) => {
  it("lays out a fresh store as the current release's dump is laid out", async () => {
    const [fresh, dumped] = [await openEmpty(name), await openDump(name, '4bf15ea')];
    // Redis has a key only while something is in it.
    const { app, tasks } = await connect(fresh);
    await tasks.register('job', () => {}, { cron: '@yearly' });
    await app.init();
    await tasks.triggerAndWait('job');

    const [today, then] = [await fresh.schema(), await dumped.schema()];
    expect(then.length).toBeGreaterThan(0);
    // As a key, the advice shows in the failure.
    expect({ [HOW_TO_CHANGE]: today }).toEqual({ [HOW_TO_CHANGE]: then });
  });
});
