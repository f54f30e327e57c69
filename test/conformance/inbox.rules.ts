import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { queueOf } from '../../lib/core/limits/queues.js';
import { Round } from '../../lib/core/limits/round.js';
import { INBOX_ENTRIES_PER_CHANGE, toRefused, toWaiting } from '../../lib/core/row/inbox.js';
import type { KeyInbox, TaskRow } from '../../lib/core/row/task-row.js';
import type { ChangeOptions } from '../../lib/core/store/task-store.js';
import { changeUntilDone, Harness, range, type StoreFixture, write } from './harness.js';

const waiting = (key: string, sequence: number, id = `${key}-${sequence}`) => ({
  ...toWaiting({ id, key, value: { action: 'unschedule', instanceId: '任务 🙂' } }, 1000),
  sequence,
});

/** What a store does with entries that have been committed. How they get there is tested beside each store. */
export function inboxRules(createFixture: () => StoreFixture | Promise<StoreFixture>) {
  let harness: Harness;
  beforeEach(async () => (harness = new Harness()).open(await createFixture()));
  afterEach(() => harness.close());

  const hasInbox = async () => (await harness.other.poll({ withinMs: 0, inbox: true })).hasInbox ?? false;

  async function inboxesIn(keys: string[], options?: ChangeOptions) {
    const seen: Record<string, KeyInbox> = {};
    const statuses = await harness.other.change(
      keys.map((key) => ({ key, create: false })),
      (row) => void (seen[row.key] = row.inbox),
      options,
    );
    return { seen, statuses };
  }

  it("gives a change exactly its key's entries, in order, and a row for a key that has only those", async () => {
    await harness.putMany(['job', 'plain'], () => ({}));
    const entries = [waiting('job', 1, 'z'), waiting('job', 2, 'a'), waiting('new', 1)];
    await harness.store.putEntries([...entries, ...['JOB', 'job ', 'plain2'].map((key) => waiting(key, 3))]);
    expect(await inboxesIn(['job', 'new', 'plain', 'none'])).toEqual({
      seen: {
        job: { entries: entries.slice(0, 2), hasMore: false },
        new: { entries: [entries[2]], hasMore: false },
      },
      statuses: ['done', 'done', 'done', 'missing'],
    });
    expect((await inboxesIn(['job'], { renewal: true })).seen).toEqual({});
  });

  it('gives them for the due rows that a change finds', async () => {
    await harness.put('due', { queue: 'mail', wakeAt: 1 });
    await harness.store.putEntries([waiting('due', 1)]);
    const due = [{ queue: 'mail', limit: 5, except: [], onFound() {} }];
    expect((await inboxesIn([], { due })).seen.due.entries).toEqual([waiting('due', 1)]);
  });

  it("gives them for the rows that a round of a handler's groups picks, and lets it take them", async () => {
    const queue = queueOf('mail', 'tenant');
    const calls = [{ queue, at: 1, turn: 0 }];
    await changeUntilDone(harness.store, ['grouped'], () => ({ ...write({ queue, wakeAt: 1 }), calls }));
    await harness.put('plain', { queue: 'mail', wakeAt: 1 });
    await harness.store.putEntries([waiting('grouped', 1), waiting('plain', 1)]);
    const take = ({ inbox }: TaskRow) => write({ taken: inbox?.entries.map(({ id }) => id) });
    let round: Round;
    do {
      round = new Round('mail', undefined, 5, []);
      await harness.other.change([], take, {
        due: [{ queue: 'mail', limit: 5, except: [], round, onFound() {} }],
      });
    } while (round.isLost);
    expect(await harness.other.listInbox(5)).toEqual([]);
  });

  it('reads a bounded number, and says which keys may have more', async () => {
    const keys = ['a', 'b', 'c', 'd'];
    await harness.putMany(keys, () => ({}));
    const many = range(INBOX_ENTRIES_PER_CHANGE).map((sequence) => waiting('b', sequence));
    await harness.store.putEntries([waiting('a', 1), ...many, waiting('c', 1)]);
    expect((await inboxesIn(keys)).seen).toEqual({
      a: { entries: [waiting('a', 1)], hasMore: false },
      b: { entries: many.slice(0, -1), hasMore: true },
      c: { entries: [], hasMore: true },
    });
  });

  it('lets each entry be taken once, by changes that race', async () => {
    const keys = range(10).map((id) => `k${id}`);
    const take = ({ state, inbox }) =>
      inbox &&
      write({
        state: { sequence: (state.sequence ?? 0) + inbox.entries.length },
        taken: inbox.entries.map(({ id }) => id),
      });
    for (const round of range(5)) {
      await harness.store.putEntries(
        keys.flatMap((key) => range(2, 2 * round).map((at) => waiting(key, at))),
      );
      await Promise.all([harness.store, harness.other].map((each) => changeUntilDone(each, keys, take)));
    }
    const { rows } = await harness.other.read(keys);
    expect(rows.map(({ state }) => state.sequence)).toEqual(keys.map(() => 10));
    expect(await hasInbox()).toBe(false);
  });

  it('polls and lists what waits, by id, and neither what is refused', async () => {
    const entries = [waiting('c', 1, 'id1'), waiting('a', 1, 'id2'), waiting('b', 1, 'id3')];
    expect(await hasInbox()).toBe(false);
    await harness.store.putEntries(entries);
    expect(await hasInbox()).toBe(true);
    expect(await harness.other.listInbox(2)).toEqual([
      { id: 'id1', key: 'c' },
      { id: 'id2', key: 'a' },
    ]);
    expect(await harness.other.listInbox(2, 'id2')).toEqual([{ id: 'id3', key: 'b' }]);

    const refused = entries.map((entry) => toRefused(entry, 'No.'));
    await harness.store.putEntries(refused, ['id1', 'id2', 'id3']);
    await harness.store.pruneEntries(10);
    expect([await hasInbox(), await harness.other.listInbox(2)]).toEqual([false, []]);
    expect((await inboxesIn(['a'])).statuses).toEqual(['missing']);
    expect(await harness.other.findEntry(['inbox'], refused[0].id)).toEqual(refused[0]);
  });
}
