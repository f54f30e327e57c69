// What a store finds by each row's `RowIndex`. The states here are empty, so a store that looks inside them finds nothing.
import { afterEach, expect, it } from '@jest/globals';
import { ALL_STATUSES, ANY_INSTANCE, EXPIRED, statusesWith } from '../../lib/core/row/row-index.js';
import { type KeyFilter, KEYS_PER_READ, POLL_PAGE_SIZE } from '../../lib/core/store/task-store.js';
import { readAll } from '../support/read-all.js';
import { changeUntilDone, type Harness, range, type WriteParts } from './harness.js';

const HOUR = 3_600_000;
/** Names that a collation, a prefix or a pattern would confuse. */
const NAMES = ['report', 'Report', 'report-2', 'rep_rt', 'rep', "报告 %_!'[a-z]^$/."];

const keysOf = (rows: { key: string }[]) => rows.map(({ key }) => key);

/** Needs a fixture of its own, since each rule starts from an empty store. */
export function indexRules(harness: Harness) {
  const putAll = (rows: Record<string, WriteParts>) => harness.putMany(Object.keys(rows), (key) => rows[key]);

  /** In the store's order, over pages of `limit`. */
  async function list(filter: KeyFilter, limit = 1000, after?: string) {
    const keys: string[] = [];
    do {
      const page = await harness.other.listKeys(filter, limit, after);
      expect(page.keys.length).toBeLessThanOrEqual(limit);
      keys.push(...page.keys);
      after = page.next;
    } while (after !== undefined);
    return keys;
  }

  async function deleteAll() {
    const keys = keysOf((await readAll(harness.store)).rows);
    while (keys.length > 0) await changeUntilDone(harness.store, keys.splice(0, 200), () => 'delete');
  }
  afterEach(deleteAll);

  it('reads the rows of many keys at once, and leaves out those that it lacks', async () => {
    const keys = range(KEYS_PER_READ).map((at) => `key-${at}`);
    await harness.putMany(keys, (key) => ({ state: { sequence: keys.indexOf(key) } }));
    const { rows } = await harness.other.read([...keys.slice(2), 'absent', keys[0].toUpperCase()]);
    expect(rows.map(({ key, state }) => [state.sequence, key]).sort()).toEqual(
      [...keys.entries()].slice(2).sort(),
    );
    expect((await harness.other.read([])).rows).toEqual([]);
  });

  it('polls every due row over its pages, also when all are due at the same time', async () => {
    const keys = range(2 * POLL_PAGE_SIZE + 1).map((at) => `key-${at}`);
    await harness.putMany(keys, () => ({ wakeAt: 5 }));
    const pages = await Promise.all(
      range(3).map((at) => harness.other.poll({ withinMs: 0, offset: at * POLL_PAGE_SIZE })),
    );
    expect(pages.map(({ rows }) => rows.length)).toEqual([POLL_PAGE_SIZE, POLL_PAGE_SIZE, 1]);
    expect(keysOf(pages.flatMap(({ rows }) => rows)).sort()).toEqual(keys.sort());
  });

  it('polls the earliest time of each queue that it is asked for, and none of its rows', async () => {
    const now = await harness.now();
    const queues = [...NAMES, EXPIRED];
    for (const [at, queue] of queues.entries())
      await putAll({ [`b${at}`]: { queue, wakeAt: 10 + at }, [`a${at}`]: { queue, wakeAt: 20 + at } });
    await putAll({
      unasked: { queue: 'unasked', wakeAt: 1 },
      recent: { queue: 'recent', wakeAt: now },
      later: { queue: 'later', wakeAt: now + HOUR },
      idle: { queue: 'idle' },
    });
    const poll = (withinMs: number) =>
      harness.other.poll({ withinMs, queues: [...queues, 'recent', 'later', 'idle', 'none'] });

    const old = queues.map((queue, at) => [queue, 10 + at] as const);
    expect((await poll(-HOUR)).queues).toEqual(new Map(old));
    expect((await poll(0)).queues).toEqual(new Map([...old, ['recent', now]]));
    expect(await poll(HOUR)).toEqual({
      now: expect.any(Number),
      rows: [],
      queues: new Map([...old, ['recent', now], ['later', now + HOUR]]),
      feeds: new Map(),
    });
  });

  it('polls the feed of each key that it is asked for', async () => {
    await putAll({
      ...Object.fromEntries(NAMES.map((key, feedAt) => [key, { feedAt }])),
      unasked: { feedAt: 1 },
      plain: {},
    });
    await putAll({ report: { feedAt: 2 ** 52 } });
    const { feeds } = await harness.other.poll({ withinMs: 0, upstreams: [...NAMES, 'plain', 'absent'] });
    expect(feeds).toEqual(new Map(NAMES.map((key, at) => [key, at || 2 ** 52])));
  });

  it.each([ANY_INSTANCE, EXPIRED, 'report'])(
    'lists and counts the queue %p, earliest first',
    async (queue) => {
      const now = await harness.now();
      const times = { c: 9, b: 10, a: now, later: now + HOUR, idle: undefined };
      await putAll(
        Object.fromEntries(Object.entries(times).map(([key, wakeAt]) => [key, { queue, wakeAt }])),
      );
      await putAll({ upper: { queue: 'Report', wakeAt: 1 }, longer: { queue: 'report-2', wakeAt: 1 } });

      const spans = [
        [-HOUR, ['c', 'b']],
        [0, ['c', 'b', 'a']],
        [HOUR, ['c', 'b', 'a', 'later']],
      ] as const;
      for (const [withinMs, keys] of spans) {
        const page = await harness.other.listQueue(queue, 10, withinMs);
        expect(page.rows).toEqual(keys.map((key) => ({ key, wakeAt: times[key] })));
        expect(page.now).toBeGreaterThanOrEqual(now);
        expect(await harness.other.readBacklogs([queue], withinMs)).toEqual([
          { tasks: keys.length, since: 9 },
        ]);
      }
      expect(keysOf((await harness.other.listQueue(queue, 2, 0)).rows)).toEqual(['c', 'b']);
      expect(keysOf((await harness.other.listQueue(queue, 10)).rows).sort()).toEqual(
        Object.keys(times).sort(),
      );
      expect([
        (await harness.other.listQueue(queue, 2)).rows.length,
        (await harness.other.readBacklogs([queue]))[0].tasks,
      ]).toEqual([2, 5]);
    },
  );

  it('lists the keys that pass a filter, in order and over pages of any size', async () => {
    const groups = [
      ['declared', 'boot'],
      ['stored', 'report'],
      ['stored', 'Report'],
      ['lock', ''],
      ['hidden', ''],
    ] as const;
    // 7 shares no factor with the number of rows, so the order of the keys mixes kinds and statuses.
    const rows = groups
      .flatMap(([kind, owner]) => ALL_STATUSES.map((status) => ({ kind, owner, status })))
      .map((index, at, all) => ({ key: `k${100 + ((at * 7) % all.length)}`, index }));
    await putAll(Object.fromEntries(rows.map(({ key, index }) => [key, index])));

    const filters: KeyFilter[] = [
      {},
      { kind: 'stored' },
      { kind: 'hidden' },
      { kind: 'stored', owner: 'report' },
      { kind: 'declared', owner: 'report' },
      { statuses: statusesWith('failed') },
      { kind: 'lock', statuses: [1] },
      { kind: 'stored', owner: 'Report', statuses: statusesWith('paused', 'running') },
      { kind: 'stored', search: 'K11' },
    ];
    for (const filter of filters) {
      const passing = rows.filter(
        ({ key, index: { kind, owner, status } }) =>
          (filter.kind ? kind === filter.kind : kind !== 'hidden') &&
          (filter.owner ?? owner) === owner &&
          (filter.statuses?.includes(status) ?? true) &&
          key.includes(filter.search?.toLowerCase() ?? ''),
      );
      const expected = keysOf(passing).sort();
      for (const limit of [1, 4, 1000])
        expect([filter, await list(filter, limit)]).toEqual([filter, expected]);
      expect(await list(filter, 4, 'k130')).toEqual(expected.filter((key) => key > 'k130'));
    }
  });

  it('keeps to one order of keys, whatever their characters and statuses', async () => {
    const keys = ['a', 'a\u0001', 'a ', 'aa', 'B', 'é', '任', '\uff5e', '🙂', '🙂a'];
    await harness.putMany(keys, () => ({}));
    const order = await list({});
    await harness.putMany(keys, (key) => ({ status: keys.indexOf(key) }));
    expect([order.toSorted(), await list({}), await list({}, 1)]).toEqual([keys.toSorted(), order, order]);
  });

  it('finds a few keys by their text among several pages of others', async () => {
    const keys = range(2500).map((at) => `k${1000 + at}${at % 800 === 5 ? '-Rare' : ''}`);
    await harness.putMany(keys, (key) => ({ status: Number(key[4]) % 3 }));
    expect(await list({ search: 'rARE' }, 2)).toEqual(keys.filter((key) => key.endsWith('Rare')));
  });

  it('steps through the owners of one kind', async () => {
    for (const [at, owner] of NAMES.entries())
      await putAll({
        [`a${at}`]: { kind: 'stored', owner },
        [`b${at}`]: { kind: 'stored', owner, status: 4 },
      });
    await putAll({ declared: { kind: 'declared', owner: 'boot' }, orphan: { kind: 'declared' } });

    const owners: string[] = [];
    for (let owner = ''; ([owner] = await harness.other.nextOwners('stored', [owner]))[0];)
      owners.push(owner);
    expect(owners.toSorted()).toEqual(NAMES.toSorted());
    expect(await harness.other.nextOwners('stored', owners)).toEqual([...owners.slice(1), undefined]);
    expect(await harness.other.nextOwners('declared', ['', 'boot'])).toEqual(['boot', undefined]);
    expect(await harness.other.nextOwners('lock', [''])).toEqual([undefined]);
  });

  it('counts the stored tasks of each handler, in all and by status', async () => {
    const handlers = range(150).map((at) => `handler-${at}`);
    await harness.putMany(handlers, (owner) => ({ kind: 'stored', owner }));
    await putAll({
      ...Object.fromEntries(
        [0, 0, 1, 1, 1, 10, 11].map((status, at) => [`k${at}`, { kind: 'stored', owner: 'report', status }]),
      ),
      upper: { kind: 'stored', owner: 'Report', status: 1 },
      declared: { kind: 'declared', owner: 'report', status: 1 },
      hidden: { kind: 'hidden', owner: 'report', status: 1 },
    });
    const counts = await harness.other.countStored([...handlers, 'report', 'absent']);
    const countsOf = (name: string) => {
      const found = counts.filter(
        ({ handler, status, tasks }) => handler === name && status !== 0 && tasks > 0,
      );
      return Object.fromEntries(found.map(({ status = 'all', tasks }) => [status, tasks]));
    };
    expect(['report', 'absent', ...handlers].map(countsOf)).toEqual([
      { all: 7, 1: 3, 10: 1, 11: 1 },
      {},
      ...handlers.map(() => ({ all: 1 })),
    ]);
  });

  it('suspects the rows whose problem has come, and those that are ahead of its clock', async () => {
    const now = await harness.now();
    await putAll({
      'problem-always': { problemAt: 0 },
      'problem-now': { problemAt: now },
      'problem-later': { problemAt: now + HOUR, passedAt: now },
      'ahead-1': { passedAt: now + HOUR },
      'ahead-2': { passedAt: now + HOUR },
      due: { wakeAt: 1 },
    });
    expect((await harness.other.findSuspects(10)).sort()).toEqual([
      'ahead-1',
      'ahead-2',
      'problem-always',
      'problem-now',
    ]);
    expect((await harness.other.findSuspects(1)).map((key) => key.split('-')[0]).sort()).toEqual([
      'ahead',
      'problem',
    ]);
  });

  it.each([
    ['is written with another index', () => putAll({ key: { kind: 'hidden' } })],
    ['is deleted', deleteAll],
  ])('no longer finds a row that %s', async (_, change) => {
    const { other } = harness;
    const finds = async () => [
      (await other.poll({ withinMs: 0, queues: ['report'] })).queues.size,
      (await other.poll({ withinMs: 0, upstreams: ['key'] })).feeds.size,
      (await other.readBacklogs(['report']))[0].tasks,
      (await list({})).length,
      (await list({ statuses: [1] })).length,
      (await other.nextOwners('stored', [''])).filter(Boolean).length,
      (await other.countStored(['report'])).find(({ status }) => status === undefined)?.tasks ?? 0,
      new Set(await other.findSuspects(10)).size,
    ];
    const times = { wakeAt: 1, problemAt: 1, passedAt: (await harness.now()) + HOUR };
    await putAll({
      key: { kind: 'stored', owner: 'report', status: 1, queue: 'report', feedAt: 1, ...times },
    });
    expect(await finds()).toEqual(range(8).fill(1));
    await change();
    expect(await finds()).toEqual(range(8).fill(0));
  });

  it.each([true, false])(
    'passes checkWritable(%p) from many at once, and keeps nothing of it',
    async (withHistory) => {
      await Promise.all(
        range(6).map((at) => (at % 2 ? harness.store : harness.other).checkWritable(withHistory)),
      );
      expect([(await readAll(harness.other)).rows, (await harness.other.liveInstances()).rows]).toEqual([
        [],
        [],
      ]);
      expect((await harness.other.listQueue(ANY_INSTANCE, 1)).rows).toEqual([]);
    },
  );
}
