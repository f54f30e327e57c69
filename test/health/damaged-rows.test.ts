import { expect, test } from '@jest/globals';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { LEAP_DAY, Site, SQL_STORES, SqlSite, STORES } from './site.js';

const damaged = (key: string) => ({
  code: 'DAMAGED_ROW',
  key,
  message: expect.stringContaining(`TaskManager.repair("${key}")`),
});

const DAMAGES: Record<string, (text: string) => string> = {
  'cut-short': (text) => text.slice(0, -20),
  'cut-at-a-brace': (text) => text.slice(0, text.indexOf('}') + 1),
  empty: () => '',
  list: () => '[]',
  null: () => 'null',
  'text-for-a-time': (text) => text.replace(/"nextTickAt":\d+/, '"nextTickAt":"soon"'),
  'no-next-tick': (text) => text.replace('"nextTickAt"', '"nextTick"'),
  'number-for-a-list': (text) => text.replace('"hosts":', '"hosts":7,"was":'),
  'null-holder': (text) => text.replace('"hosts":', '"holder":null,"hosts":'),
  'bad-cron': (text) => text.replace(LEAP_DAY.cron, '61 * * * *'),
  'bad-zone': (text) => text.replace('"UTC"', '"Mars/Olympus"'),
};
const KEYS = Object.keys(DAMAGES).sort();

describeOn(STORES, (name) => {
  test('each kind of damage is named, harms no other task, outlasts a boot, and is repaired', async () => {
    const site = await Site.on(name);
    const first = await site.boot();
    await Promise.all(KEYS.map((key) => first.register(key, LEAP_DAY).then(() => first.runNow(key))));
    const texts = await Promise.all(KEYS.map(async (key) => DAMAGES[key](await site.readText(key))));
    for (const [index, key] of KEYS.entries()) await site.writeText(key, texts[index]);
    await first.close();

    const app = await site.boot();
    await Promise.all([app.register('sound'), ...KEYS.map((key) => app.register(key, LEAP_DAY))]);
    await app.nextRun('sound');
    const { ok, problems } = await app.tasks.health();
    expect(ok).toBe(false);
    expect(problems.toSorted((a, b) => (a.key < b.key ? -1 : 1))).toEqual(KEYS.map(damaged));
    expect((await app.tasks.list()).map(({ key, problems }) => [key, problems])).toEqual(
      [...KEYS, 'sound'].sort().map((key) => [key, key === 'sound' ? undefined : [damaged(key)]]),
    );
    for (const key of KEYS) {
      await expect(app.tasks.trigger(key)).rejects.toThrow('is damaged');
      await expect(app.tasks.pause(key)).rejects.toThrow('is damaged');
      await expect(app.tasks.remove(key)).rejects.toThrow('is damaged');
      await expect(app.locks.runExclusive(key, () => {})).rejects.toThrow('is damaged');
    }
    expect(await Promise.all(KEYS.map((key) => site.readText(key)))).toEqual(texts);
    expect(site.logged(/is damaged/)).toHaveLength(KEYS.length);

    for (const key of KEYS) expect(await app.tasks.repair(key)).toBe(true);
    await waitFor(
      async () => (await app.tasks.list()).filter(({ nextRunAt }) => nextRunAt).length > KEYS.length,
      'the tasks to be declared again',
    );
    // Where the row cannot show that the key was free, it stays taken for a lease.
    site.aheadMs = 30_000;
    await Promise.all(KEYS.map((key) => app.runNow(key)));
    for (const key of KEYS) {
      expect((await app.tasks.history(key)).map(({ status }) => status)).toEqual(['succeeded', 'succeeded']);
      expect(await app.tasks.repair(key)).toBe(false);
    }
    await app.recovery();
    expect(site.logged(/no longer damaged/)).toHaveLength(KEYS.length);
  });

  test('an instance without the task names the damage, and its repair reaches the one that has it', async () => {
    const site = await Site.on(name);
    const [worker, observer] = [await site.boot(), await site.boot()];
    await worker.register('job', LEAP_DAY);
    await site.writeText('job', DAMAGES['cut-short'](await site.readText('job')));
    expect(await observer.tasks.list({ kind: 'declared' })).toMatchObject([{ problems: [damaged('job')] }]);
    // Redis has no index of edited rows, so there only an instance with the task reads one that is not yet due.
    const { tasks } = name === 'redis' ? worker : observer;
    expect((await tasks.health()).problems).toEqual([damaged('job')]);

    await observer.tasks.repair('job');
    // Well before the worker's own round of its rows, which takes minutes if it has thousands.
    await waitFor(() => observer.tasks.get('job'), 'the task to be declared again', { timeoutMs: 10_000 });
    expect(await observer.tasks.health()).toEqual({ ok: true, problems: [] });
  });

  test('a row that is restored goes on by itself', async () => {
    const site = await Site.on(name);
    const app = await site.boot();
    await app.register('job');
    await app.tasks.pause('job');
    await waitFor(async () => !(await app.tasks.get('job')).running, 'the run to end');
    const text = await site.readText('job');
    await site.writeText('job', '{"sequ');
    await waitFor(() => site.logged(/"job" is damaged/).length, 'the damage to be logged');

    await site.writeText('job', text);
    await app.tasks.resume('job');
    await app.nextRun('job');
    expect(await app.tasks.health()).toEqual({ ok: true, problems: [] });
  });

  test('a repair starts nothing beside a run that held the key', async () => {
    const site = await Site.on(name);
    const app = await site.boot();
    const run = await app.locks.startTask('job');
    await site.writeText('job', '{');
    await app.tasks.repair('job');
    expect(await app.locks.runExclusive('job', () => {})).toEqual({ ran: false, reason: 'held' });
    await app.locks.endTask(run);
  });
});

describeOn(SQL_STORES, (name) => {
  test.each([
    ['set back', (site: SqlSite) => site.set('job', { value: '0' })],
    ['repaired', (_, app) => app.tasks.repair('job')],
  ])("a task whose value was '2' is reported, and goes on once it is %s", async (_, mend) => {
    const site = await SqlSite.in(name);
    const [app, observer] = [await site.boot(), await site.boot()];
    await Promise.all([app.register('job'), app.register('other')]);
    await app.nextRun('job');
    await waitFor(async () => {
      await site.scene.sql(`UPDATE task_config SET value = '2' WHERE name = 'job' AND value = '0'`);
      return (await site.scene.sql(`SELECT 1 FROM task_config WHERE value = '2'`)).length;
    }, 'a moment between two runs');
    for (const { tasks } of [app, observer])
      expect((await tasks.health()).problems).toEqual([damaged('job')]);
    await app.nextRun('other');
    expect(await site.scene.sql(`SELECT name FROM task_config WHERE value = '2'`)).toEqual([{ name: 'job' }]);

    await mend(site, app);
    await app.nextRun('job');
    await observer.recovery();
    expect(new Set(app.ticks.job).size).toBe(app.ticks.job.length);
  });

  test('a row that was deleted by hand is declared again', async () => {
    const site = await SqlSite.in(name);
    const app = await site.boot();
    await app.register('job', LEAP_DAY);
    await site.scene.sql('DELETE FROM task_config');
    await app.tasks.health();
    await waitFor(() => app.tasks.get('job'), 'the task to be declared again');
  });
});
