// What an instance sends to a real store when nobody asks it for anything.
import { expect, test } from '@jest/globals';
import { resolveHandler } from '../../lib/core/options/stored-options.js';
import { resolveTaskOptions } from '../../lib/core/options/task-options.js';
import { Engine } from '../../lib/engine/engine.js';
import { resolveEngineSettings } from '../../lib/engine/runtime/settings.js';
import { range, storeSettings } from '../conformance/harness.js';
import { LEASE, Rig } from '../engine/rig.js';
import { later, Scene } from '../sql/scene.js';
import { describeOn } from '../support/servers.js';
import { LEAP_DAY, Site, SQL_STORES, SqlSite, STORES } from './site.js';

/** An engine on the site's store, whose minutes pass as fast as the store answers. */
async function startEngine(site: Site, handlers: string[] = []) {
  const rig = new Rig();
  const connection = await site.newStore().connect(storeSettings({ deadlineMs: 20_000 }));
  const calls = new Set<Promise<unknown>>();
  const store = new Proxy(connection, {
    get: (target, method) =>
      target[method] &&
      ((...args) => {
        const call = Promise.resolve(target[method](...args)).finally(() => calls.delete(call));
        calls.add(call);
        return call;
      }),
  });
  const errors = [];
  const hooks = { onEvent: (event) => errors.push(event), warn: (text) => errors.push(text) };
  const engine = new Engine({ store, settings: resolveEngineSettings({}), clock: rig.clock, hooks });
  later(async () => {
    await engine.close();
    expect(errors).toEqual([]);
  });
  for (const name of handlers)
    engine.addHandler({ ...resolveHandler(name, {}, LEASE), label: name, job() {} });
  engine.start();
  async function pass(seconds: number) {
    for (let second = 0; second < seconds; second++) {
      await rig.advance(1000);
      while (calls.size > 0) await Promise.all(calls).then(() => rig.advance(0));
    }
  }
  return { engine, pass };
}

describeOn(STORES, (name) => {
  test('an idle instance with 1,000 tasks sends at most 1.5 statements a second', async () => {
    const site = await Site.on(name);
    const { engine, pass } = await startEngine(site);
    const task = { job() {}, ...resolveTaskOptions(LEAP_DAY, LEASE) };
    await Promise.all(range(1000).map((index) => engine.host({ key: `job-${index}`, ...task })));
    await pass(2);
    const before = site.statementsSent;
    await pass(120);
    expect(site.statementsSent - before).toBeGreaterThan(120);
    expect(site.statementsSent - before).toBeLessThanOrEqual(180);
  });

  test('so does one with 20 handlers, their stored tasks, and followers of 20 upstreams', async () => {
    const site = await Site.on(name);
    const names = range(20).map((index) => `name-${index}`);
    const { engine, pass } = await startEngine(site, names);
    await Promise.all(
      names.flatMap((each) => [
        engine.stored.schedule(`stored ${each}`, { handler: each, ...LEAP_DAY }),
        engine.host({ key: `after ${each}`, job() {}, ...resolveTaskOptions({ follows: each }, LEASE) }),
      ]),
    );
    // Only once, it looks up the handlers one by one, and deletes what is left over in each feed.
    await pass(61);
    const before = site.statementsSent;
    await pass(120);
    expect(site.statementsSent - before).toBeGreaterThan(120);
    expect(site.statementsSent - before).toBeLessThanOrEqual(180);
  });
});

describeOn(SQL_STORES, (name) => {
  test('instances that never left are swept at boot and then each minute, and live ones stay', async () => {
    const site = await SqlSite.in(name);
    await site.scene.connect();
    const add = (id: string, liveUntil: number) =>
      site.scene.sql(
        `INSERT INTO task_lock_instance (id, name, started_at, live_until, handlers, has_on_failure) ` +
          `VALUES ('${id}', 'pod', 0, ${liveUntil}, '[]', 0)`,
      );
    const ids = async () =>
      (await site.scene.sql(`SELECT id FROM task_lock_instance WHERE id LIKE 'was-%'`)).map(({ id }) => id);
    await add('was-killed', 1);
    await add('was-spared', Date.UTC(2200, 0));
    const { pass } = await startEngine(site);
    await pass(1);
    expect(await ids()).toEqual(['was-spared']);
    await add('was-killed-later', 1);
    await pass(61);
    expect(await ids()).toEqual(['was-spared']);
  });
});

test('a loop of awaited calls on SQLite lets a timer fire', async () => {
  const store = await (await Scene.on('sqlite')).connect();
  let hasFired = false;
  const timer = setTimeout(() => (hasFired = true));
  later(() => clearTimeout(timer));
  for (let calls = 0; !hasFired && calls < 20_000; calls++) await store.read('job');
  expect(hasFired).toBe(true);
});
