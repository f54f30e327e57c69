// The `name` of a table from the Java scheduler ignores case, and may hold few characters.
import { expect, test } from '@jest/globals';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { openEngine } from '../conformance/open-engine.js';
import { SqlSite } from '../health/site.js';
import { javaTable } from '../sql/java-scheduler.js';
import { later } from '../sql/scene.js';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';

describeOn(['mysql', 'mariadb', 'sqlite'], (server) => {
  async function setUp(charset: string) {
    const site = await SqlSite.in(server);
    await site.scene.sql(javaTable(server, { charset }));
    await site.scene.sql(
      `INSERT INTO task_config (name, value) VALUES ('export', '0'), ('mail.host', 'smtp')`,
    );
    return async (handlers = {}) => {
      const engine = await openEngine(
        site.newStore({ legacyTimeZone: 'UTC' }),
        systemClock,
        { pollMs: 50 },
        handlers,
      );
      later(engine.close);
      return engine;
    };
  }
  const charsets = server === 'sqlite' ? ['utf8'] : ['latin1', 'utf8'];

  test.each(charsets)('in %s, handlers and inputs keep their case and every character', async (charset) => {
    const open = await setUp(charset);
    const names = ['report', 'Report', '报告 😀'];
    const runs = {};
    const app = await open();
    for (const [index, handler] of names.entries())
      await app.stored.schedule(`k${index}`, { handler, at: new Date(), input: handler });
    await expect(app.stored.schedule('K0', { handler: 'report' })).rejects.toMatchObject({
      code: 'INVALID_KEY',
    });
    expect(await app.stored.unschedule('K0').catch(() => false)).toBe(false);

    await open(Object.fromEntries(names.map((name) => [name, ({ input }) => (runs[name] = input)])));
    await waitFor(() => Object.keys(runs).length === 3, 'each handler to run');
    expect(runs).toEqual(Object.fromEntries(names.map((name) => [name, name])));
    expect(await app.control.list({ handler: 'Report' })).toMatchObject([{ key: 'k1' }]);
  });

  test.each(charsets)('in %s, pages and searches miss no key, whatever they are asked', async (charset) => {
    const app = await (await setUp(charset))();
    for (const key of ['a', 'B', 'c_d', 'D']) await app.stored.schedule(key, { handler: 'report' });
    const keys = async (filter: object) => (await app.control.list(filter)).map(({ key }) => key);
    expect([await keys({ limit: 2 }), await keys({ limit: 2, after: 'B' })]).toEqual([
      ['a', 'B'],
      ['c_d', 'D'],
    ]);
    expect([await keys({ search: 'd' }), await keys({ search: '_' })]).toEqual([['c_d', 'D'], ['c_d']]);
    for (const text of ['任', '😀']) {
      expect(await keys({ search: text })).toEqual([]);
      const refusedOrEmpty = await keys({ after: text }).catch(({ code }) => code);
      expect([[], 'INVALID_KEY']).toContainEqual(refusedOrEmpty);
    }
  });

  test.each(charsets)(
    'in %s, an upstream that the table cannot hold stops no other chain',
    async (charset) => {
      const open = await setUp(charset);
      const [exporter, app] = [await open(), await open()];
      const runs = [];
      const upstreams = { sound: 'export', case: 'EXPORT', emoji: '😀', setting: 'mail.host' };
      for (const [key, follows] of Object.entries(upstreams))
        await app.host(key, { follows }, ({ input }) => runs.push([key, input]));
      for (const result of [1, 2]) {
        await exporter.call('export', (run) => run.setResult(result));
        await waitFor(() => runs.length === result, 'the follower to run');
      }
      expect(runs).toEqual([
        ['sound', 1],
        ['sound', 2],
      ]);
      const { problems } = await app.control.health();
      expect(problems.map(({ code, key }) => `${code} ${key}`).sort()).toEqual(
        ['case', 'emoji', 'setting'].map((key) => `UNKNOWN_UPSTREAM ${key}`),
      );
      expect(app.events.filter(({ type }) => type === 'store-error')).toEqual([]);
    },
  );
});
