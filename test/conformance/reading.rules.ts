import { expect, it } from '@jest/globals';
import type { TaskState } from '../../lib/core/row/task-row.js';
import {
  KEYS_PER_READ,
  POLL_PAGE_SIZE,
  type RowWrite,
  SCAN_PAGE_SIZE,
} from '../../lib/core/store/task-store.js';
import { NEVER_STARTED } from '../../lib/core/machine/records.js';
import { readAll } from '../support/read-all.js';
import { creating, type Harness, newKey, range, record, write } from './harness.js';

const HOUR = 3_600_000;

/** Needs a fixture of its own, since it fills pages. */
export function readingRules(harness: Harness) {
  async function putMany(label: string, count: number, parts: (index: number) => Partial<RowWrite>) {
    const keys = range(count).map((index) => `${label}-${index}`);
    for (let from = 0; from < count; from += 200) {
      const targets = creating(keys.slice(from, from + 200));
      await harness.store.change(targets, ({ key }) => write(parts(keys.indexOf(key))));
    }
    return keys;
  }

  async function pollAll(withinMs: number) {
    const pages = [await harness.other.poll(withinMs)];
    while (pages.at(-1).next !== undefined) pages.push(await harness.other.poll(withinMs, pages.at(-1).next));
    return pages;
  }

  const keysOf = (rows: { key: string }[], label = '') =>
    [...new Set(rows.map(({ key }) => key))].filter((key) => key.startsWith(label)).sort();

  const oneOff = (forgetAt: number) => ({
    state: { sequence: 1, forgetAt },
    wakeAt: forgetAt,
    tidyAt: forgetAt,
  });

  it('reads the rows of many keys at once, and leaves out those that it lacks', async () => {
    const keys = await putMany(newKey(), KEYS_PER_READ, (sequence) => ({ state: { sequence } }));
    const { rows } = await harness.other.read([...keys.slice(2), 'absent', keys[0].toUpperCase()]);
    expect(rows.map(({ key, state }) => [state.sequence, key]).sort()).toEqual(
      [...keys.entries()].slice(2).sort(),
    );
    expect((await harness.other.read([])).rows).toEqual([]);
  });

  it('scans every row, over as many pages as it takes', async () => {
    const label = newKey();
    const keys = await putMany(label, 2 * SCAN_PAGE_SIZE + 1, () => ({ state: { sequence: 1 } }));
    expect(keysOf((await readAll(harness.other)).rows, label)).toEqual(keys.sort());
  });

  it('polls every due row over its pages, also when all are due at the same time', async () => {
    const label = newKey();
    const keys = await putMany(label, 2 * POLL_PAGE_SIZE + 1, () => ({ wakeAt: 5 }));
    const pages = await pollAll(0);
    expect(
      keysOf(
        pages.flatMap(({ rows }) => rows),
        label,
      ),
    ).toEqual(keys.sort());
  });

  it('polls one-off keys apart from the rows: only expired ones, and at most a page of them', async () => {
    const [label, now] = [newKey(), await harness.now()];
    await harness.put(`${label}-kept`, oneOff(now + HOUR));
    await harness.put(`${label}-gone`, oneOff(1));
    expect((await harness.other.poll(2 * HOUR)).expired).toEqual([`${label}-gone`]);

    await putMany(label, POLL_PAGE_SIZE + 1, () => oneOff(1));
    await harness.put(`${label}-due`, { wakeAt: now });
    const [first, ...others] = await pollAll(2 * HOUR);
    expect(first.expired).toHaveLength(POLL_PAGE_SIZE);
    expect(others.flatMap(({ expired = [] }) => expired)).toEqual([]);
    expect(
      keysOf(
        [first, ...others].flatMap(({ rows }) => rows),
        label,
      ),
    ).toEqual([`${label}-due`]);
  });

  it('counts as suspect each row that may have a problem, and no idle one-off key', async () => {
    const [label, now] = [newKey(), await harness.now()];
    const declaration = { catchUp: 'none', retries: 0, retryDelayMs: 0 } as TaskState['declaration'];
    const hostedBy = (bootId: string) => [{ bootId, since: 1, digest: 'digest' }];
    const task = (state: TaskState, wakeAt = now + HOUR) => ({
      state: { sequence: 1, declaration, declaredAt: now - HOUR, hosts: hostedBy('live'), ...state },
      wakeAt,
    });
    const watched = { ...declaration, maxSuccessAgeMs: HOUR / 2 };
    const error = { name: 'Error', message: NEVER_STARTED };
    const suspects = {
      due: task({}, now),
      overdue: task({ overdue: true }),
      'bad-override': task({ overrideProblem: 'No.' }),
      'never-started': task({ lastRun: record('key', 1, { status: 'lost', error }) }),
      'dead-host': task({ hosts: hostedBy('dead') }),
      'no-host': task({ hosts: undefined }),
      'never-succeeded': task({ declaration: watched }),
      stale: task({ declaration: watched, declaredAt: now, lastSuccessAt: now - HOUR }),
      'ahead-of-the-clock': task({ sequence: (now + HOUR) * 1000 }),
      'lost-its-declaration': task({ declaration: undefined }),
    };
    for (const [key, parts] of Object.entries(suspects)) await harness.put(`${label}-${key}`, parts);
    await harness.put(`${label}-one-off`, oneOff(now + HOUR));
    await harness.put(`${label}-expired`, oneOff(1));

    const find = async (liveBootIds?: string[]) =>
      keysOf((await readAll(harness.other, { suspects: { liveBootIds } })).rows, label);
    const expected = Object.keys(suspects).map((key) => `${label}-${key}`);
    expect(await find(['other', 'live'])).toEqual(expected.toSorted());
    expect(await find([])).toEqual(expected.toSorted());
    expect(await find()).toEqual(expect.arrayContaining(expected.filter((key) => !key.endsWith('host'))));
  });

  it.each([true, false])(
    'passes checkWritable(%p) from many at once, and keeps nothing of it',
    async (withHistory) => {
      const stored = async () => [
        keysOf((await readAll(harness.other)).rows),
        (await harness.other.liveInstances()).rows,
      ];
      const before = await stored();
      await Promise.all(
        range(6).map((at) => (at % 2 ? harness.store : harness.other).checkWritable(withHistory)),
      );
      expect(await stored()).toEqual(before);
      expect(await harness.other.pruneHistory(Date.UTC(2200, 0), 10)).toBe(0);
    },
  );
}
