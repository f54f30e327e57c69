// The order of start and shutdown that docs/options.md and docs/operations.md promise, in the app of order/main.ts.
import assert from 'node:assert/strict';
import { createDatabaseAt } from '../../support/launchers/index.mjs';
import { Group, Instance } from './instances.mjs';

const PLACES = [
  'a deep module',
  'a global module',
  'a global module that injects TaskManager',
  'the module of the options',
  'the root module',
];

const byPlace = (events, field) => Object.fromEntries(events.map((event) => [event.place, event[field]]));
const inEachPlace = (valueOf) => Object.fromEntries(PLACES.map((place) => [place, valueOf(place)]));

function assertCallsWorkIn(app, hooks) {
  for (const hook of hooks) {
    const calls = app.all('called').filter((call) => call.hook === hook);
    assert.deepEqual(
      { [hook]: byPlace(calls, 'result') },
      { [hook]: inEachPlace((place) => `called by ${place}`) },
    );
  }
}

function assertFirstOf(app, first, others) {
  const found = app.events.find(({ event }) => event === first || others.includes(event));
  assert.equal(found.event, first, `${JSON.stringify(found)} came before "${first}"`);
}

const PROMISES = {
  'direct calls work from onModuleInit on': (app) =>
    assertCallsWorkIn(app, ['onModuleInit', 'onApplicationBootstrap']),

  'pause works in onModuleInit at the first boot'(app) {
    assert.deepEqual(
      byPlace(app.all('paused'), 'error'),
      inEachPlace(() => undefined),
    );
    assert.deepEqual(app.all('paused task ran'), []);
  },

  'ticks start after the last onApplicationBootstrap': (app) =>
    assertFirstOf(app, 'last bootstrap hook ended', ['tick']),

  'SIGTERM stops the claims'(app) {
    const [{ at }] = app.all('signal');
    assert.deepEqual(
      app.all('tick').filter(({ tick }) => tick === undefined || tick > at),
      [],
    );
  },

  "runs end before any of the app's shutdown hooks"(app) {
    assertFirstOf(app, 'long run ended', ['onModuleDestroy', 'beforeApplicationShutdown']);
    assert.equal(app.all('long run ended')[0].aborted, false);
  },

  'locks work in onModuleDestroy and beforeApplicationShutdown': (app) =>
    assertCallsWorkIn(app, ['onModuleDestroy', 'beforeApplicationShutdown']),
};

export async function checkStartAndShutdown(project, server, context) {
  for (const firstImport of ['ScheduleModule', 'TaskLockModule']) {
    await context.test(`starts and stops in order, with ${firstImport} imported first`, async (inner) => {
      const { options } = await createDatabaseAt('mysql', server.url);
      const app = new Instance(project, { database: options, firstImport }, { main: 'dist/order/main.js' });
      await new Group([app]).during(async (group) => {
        const isAtWork = () => app.all('long run started').length > 0 && app.all('tick').length >= 2;
        await group.until(isAtWork, 'two ticks and the long run');
        await group.stop();
        for (const [promise, check] of Object.entries(PROMISES)) await inner.test(promise, () => check(app));
        group.assertSilent();
      });
    });
  }
}
