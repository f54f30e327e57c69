// How long runs, logs, changes and finished tasks are kept, also where apps with different settings share a store.
import { describe, expect, test } from '@jest/globals';
import type { TaskManager } from 'nestjs-task-lock';
import { boot, clock, HOUR, MINUTE, store } from '../nest/app.js';
import { hang, mortal, statuses } from '../second-chances/instances.js';
import { at, DAY, runs, worker } from '../stored/workers.js';

const keeping = (history: object | false) => ({ options: { history } });
const YEAR = keeping({ keepDays: 365 });
const LATER = { handler: 'report', at: at(3000 * DAY) };

/** Oldest first. */
async function actions(manager: TaskManager, key: string) {
  return (await manager.changes(key, { limit: 1000 })).map(({ action }) => action).reverse();
}

/** Old entries are deleted once an hour. */
const passDays = (days: number) => clock.advance(days * DAY + 2 * HOUR);

describe('two apps on one store', () => {
  test('each keeps its own runs, shards, logs and routine changes for its own keepDays', async () => {
    const apps = { long: await boot(YEAR), short: await boot() };
    const ids = {};
    for (const [key, { manager }] of Object.entries(apps)) {
      await manager.register(key, (run) => run.log('Done'), { shards: 2 });
      ids[key] = (await manager.trigger(key)).id;
    }
    const { manager } = apps.short;
    async function kept(key: string) {
      const [shard] = await manager.getShards(ids[key]);
      const log = shard && (await manager.getRunLog(shard.id));
      return [await statuses(manager, key), shard?.status, log?.lines.length, await actions(manager, key)];
    }
    const all = [['succeeded'], 'succeeded', 1, ['trigger']];
    const none = [[], undefined, undefined, []];

    await passDays(13);
    expect([await kept('long'), await kept('short')]).toEqual([all, all]);
    await passDays(351);
    expect([await kept('long'), await kept('short')]).toEqual([all, none]);
    await passDays(2);
    expect(await kept('long')).toEqual(none);
    expect([store.entries('shard'), store.entries('log')]).toEqual([[], []]);
  });

  test('each keeps its own finished tasks and one-off keys, whichever app scheduled them', async () => {
    const [long, short] = [await worker({}, () => {}, YEAR), await boot()];
    await short.manager.schedule('mail', { handler: 'report', at: at(0) });
    await long.locks.runExclusive('long', () => {});
    await short.locks.runExclusive('short', () => {});
    const keys = async () => (await short.manager.list()).map(({ key }) => key);

    await passDays(364);
    expect([await keys(), await statuses(short.manager, 'mail')]).toEqual([['long', 'mail'], ['succeeded']]);
    await passDays(1);
    expect(await keys()).toEqual([]);
  });

  test("what one records for the other's task is kept as long as the other would keep it", async () => {
    const [long, { manager }] = [await mortal(boot, YEAR.options), await boot()];
    await long.manager.register('job', hang, { everyMs: 100 * DAY, whenLost: 'fail' });
    await manager.trigger('job');
    await clock.advance(0);
    await long.kill();

    await passDays(99);
    expect((await statuses(manager, 'job'))[0]).toBe('lost');
    expect(await actions(manager, 'job')).toEqual(['trigger']);
  });

  test.each([keeping({ maxPerTask: 2 }), keeping(false)])(
    "one with %j does not trim the other's task, whose runs it triggers",
    async (setUp) => {
      const [owner, { manager }] = [await boot(keeping({ maxPerTask: 30 })), await boot(setUp)];
      await owner.manager.register('job', () => {});
      for (let count = 0; count < 20; count++) {
        await manager.trigger('job');
        await clock.advance(2000);
      }
      expect(await statuses(owner.manager, 'job')).toHaveLength(20);
    },
  );

  test('on a key that both lock, the higher maxPerTask holds until the runs of its app have expired', async () => {
    const [high, low] = [await boot(keeping({ maxPerTask: 30 })), await boot(keeping({ maxPerTask: 2 }))];
    async function countAfterTenRunsOf({ locks }: typeof low) {
      for (let count = 0; count < 10; count++) await locks.runExclusive('shared', () => {});
      await clock.advance(0);
      return (await statuses(low.manager, 'shared')).length;
    }
    expect([await countAfterTenRunsOf(high), await countAfterTenRunsOf(low)]).toEqual([10, 20]);
    await passDays(13);
    expect(await countAfterTenRunsOf(low)).toBe(30);
    await passDays(1);
    expect(await countAfterTenRunsOf(low)).toBe(2);
  });
});

describe('changes', () => {
  async function giveRoutineCommands(manager: TaskManager, key: string, author = {}) {
    await manager.schedule(key, LATER, author);
    await manager.trigger(key, author);
    await manager.unschedule(key, author);
  }

  test('a schedule, trigger or unschedule is kept for keepDays, or for a year if it has by or reason', async () => {
    const { manager } = await boot(keeping({ keepDays: 3 }));
    const authors = { routine: {}, named: { by: 'ann' }, explained: { reason: 'Ticket 7' } };
    for (const [key, author] of Object.entries(authors)) await giveRoutineCommands(manager, key, author);
    const kept = () => Promise.all(Object.keys(authors).map((key) => actions(manager, key)));
    const all = ['schedule', 'trigger', 'unschedule'];

    await passDays(2);
    expect(await kept()).toEqual([all, all, all]);
    await passDays(1);
    expect(await kept()).toEqual([[], all, all]);
    await passDays(361);
    expect(await kept()).toEqual([[], all, all]);
    await passDays(1);
    expect(await kept()).toEqual([[], [], []]);
  });

  test('any other command is kept for a year, also without by or reason', async () => {
    const { manager } = await boot(keeping({ keepDays: 3 }));
    await manager.register('job', () => {}, { cron: '0 5 29 2 *' });
    await manager.pause('job');
    await manager.reschedule('job', { everyMs: HOUR });
    await manager.resetSchedule('job');
    await manager.resume('job');
    await passDays(364);
    expect(await actions(manager, 'job')).toEqual(['pause', 'reschedule', 'resetSchedule', 'resume']);
    await passDays(1);
    expect(await actions(manager, 'job')).toEqual([]);
  });

  test('maxPerTask trims the oldest routine changes, and no other', async () => {
    const { manager } = await boot(keeping({ maxPerTask: 4 }));
    await manager.schedule('job', LATER, { by: 'ann' });
    await manager.pause('job');
    await manager.resume('job');
    for (let round = 0; round < 10; round++) await giveRoutineCommands(manager, 'job');
    await clock.advance(0);
    expect(await actions(manager, 'job')).toEqual([
      'schedule',
      'pause',
      'resume',
      'unschedule',
      'schedule',
      'trigger',
      'unschedule',
    ]);
  });

  test('a task that books itself each minute leaves no more changes than runs', async () => {
    const book = () => manager.schedule('poll', { handler: 'report', at: new Date(clock.now() + MINUTE) });
    const { manager } = await worker({}, book, keeping({ maxPerTask: 20 }));
    await book();
    await clock.advance(200 * MINUTE);
    expect(runs).toHaveLength(200);
    // A history is trimmed each time that it has grown by a tenth.
    for (const kind of ['run', 'change'] as const) {
      expect(store.entries(kind).length).toBeGreaterThanOrEqual(20);
      expect(store.entries(kind).length).toBeLessThanOrEqual(22);
    }
  });
});
