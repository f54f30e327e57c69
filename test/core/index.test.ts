// What the simulation's seeds do not reach of a row's index and its retention.
import { expect, test } from '@jest/globals';
import { repair } from '../../lib/core/machine/commands/repair.js';
import { withdraw } from '../../lib/core/machine/ticks/declare.js';
import { problemsOf } from '../../lib/core/views/problems.js';
import { MINUTE, Row } from './row.js';

const codesIn = (row) =>
  row.apply((draft) => problemsOf(draft, { at: row.now, bootIds: new Set(['a']) })).map(({ code }) => code);

test('a task whose last host has withdrawn has no owner, and is found as a problem', () => {
  const row = new Row({});
  expect(row.index).toMatchObject({ owner: 'a', problemAt: undefined });

  row.apply(withdraw);
  expect(codesIn(row)).toEqual(['NO_INSTANCE']);
  expect(row.index).toMatchObject({ owner: '', problemAt: 0 });
});

test('a success is found to be stale from the moment that it is', () => {
  const row = new Row({ maxSuccessAgeMs: MINUTE });
  row.release(row.at(5000).call());
  const { problemAt } = row.index;

  expect(codesIn(row.at(problemAt - 1))).toEqual([]);
  expect(codesIn(row.at(problemAt))).toEqual(['STALE_SUCCESS']);
});

test('an override that cannot be used is found as a problem', () => {
  const row = new Row({});
  row.editInSql({ cronOverride: 'soon' });

  expect(codesIn(row)).toEqual(['BAD_OVERRIDE']);
  expect(row.index.problemAt).toBe(0);
});

test('a repair keeps what the row says of retention, so that an app which keeps less cannot trim the history', () => {
  const row = new Row({});
  const { retention } = row.state;
  row.state.dueTicks = 'soon' as any;
  row.apply(repair(MINUTE, { records: [], isWhole: true }));

  expect(row.state.dueTicks).toBeUndefined();
  expect(row.state.retention).toEqual({ ...retention, maxRuns: 1000 });
});
