// Orders of requests that engines seldom produce, played on one row.
import { expect, test } from '@jest/globals';
import { setOverride } from '../../lib/core/machine/commands/commands.js';
import { once } from '../../lib/core/machine/commands/once.js';
import { isRepair, repair } from '../../lib/core/machine/commands/repair.js';
import { abandon } from '../../lib/core/machine/leases/lease.js';
import { unschedule } from '../../lib/core/machine/stored/stored-commands.js';
import { storedClaim } from '../../lib/core/machine/stored/stored-task.js';
import { resolveHandler } from '../../lib/core/options/stored-options.js';
import { MINUTE } from '../core/row.js';
import { DataRow } from './data-row.js';

const HOUR = 60 * MINUTE;
const NOW = { at: new Date(0) };
const LATER = { at: new Date(HOUR) };
const RETRIES = { retries: 3, retryDelayMs: 0 };

function stored(options: object) {
  const row = new DataRow();
  row.schedule(options);
  return row;
}

test('a claim takes nothing from a task that has moved to another handler, or from code to data', () => {
  const row = stored({ everyMs: 10 * MINUTE, handler: 'other' });
  expect([row.at(HOUR).claimStored({ catchUp: 'none' }), row.claim()]).toEqual([undefined, undefined]);
  expect(row.claimStored({ catchUp: 'all' }, 'other').holder.scheduledAt).toBe(10 * MINUTE);
});

test("a claim that finds the key held leaves the holder's options in force", () => {
  const row = stored(NOW);
  const { holder } = row.claimStored(RETRIES);
  expect(row.claimStored({ retries: 0 })).toBeUndefined();
  expect(row.release(holder, 'failed').willRetry).toBe(true);
});

test('a claim that is sent again gets the input that it claimed', () => {
  const row = stored({ ...NOW, input: 1 });
  const claim = storedClaim(resolveHandler('report', {}, 30_000));
  const first = row.apply((draft) => claim(draft, 'claim'));
  row.schedule({ ...NOW, input: 2 });
  expect(row.apply((draft) => claim(draft, 'claim'))).toEqual({ ...first, input: '1' });
});

test('an unschedule that is sent again leaves alone a task that was made since', () => {
  const row = stored(LATER);
  const step = once('command', {
    apply: unschedule,
    describe: (answer) => (answer === true ? { action: 'unschedule' } : undefined),
  });
  row.apply(step);
  row.schedule(NOW);
  expect([row.apply(step), row.runStored()]).toEqual([true, [0]]);
});

test('a new input during the run of a reminder does not make it due again', () => {
  const row = stored(NOW);
  const { holder } = row.claimStored();
  expect(row.schedule({ ...NOW, input: 'new' })).toBe('running');
  row.release(holder);
  expect(row.runStored()).toEqual([]);
});

test('a run of an earlier schedule gets no retry, also after a further change', () => {
  const row = stored({ ...NOW, ...RETRIES });
  const { holder } = row.claimStored();
  for (const input of [1, 2]) row.schedule({ ...LATER, ...RETRIES, input });
  expect([row.release(holder, 'failed').willRetry, row.runStored()]).toEqual([false, []]);
});

test.each([0, MINUTE])('a claim that is given back after %d ms brings no old tick back', (ms) => {
  for (const change of [(row: DataRow) => row.schedule(LATER), (row: DataRow) => row.apply(unschedule)]) {
    const row = stored(NOW);
    const { holder } = row.claimStored();
    change(row.at(ms));
    row.apply((draft) => abandon(draft, holder));
    expect(row.state.retries).toBeUndefined();
  }
});

test('a reminder whose claim is given back after its lease still runs, once', () => {
  const row = stored(NOW);
  const { holder } = row.claimStored();
  row.at(MINUTE).apply();
  row.apply((draft) => abandon(draft, holder));
  expect(row.runStored()).toEqual([0]);
});

test('a run may schedule its own key twice', () => {
  const row = stored(NOW);
  const ownToken = row.claimStored().holder.token;
  expect([1, 2].map((input) => row.schedule({ ...LATER, input }, { ownToken }))).toEqual([
    'replaced',
    'replaced',
  ]);
});

test('a run is superseded by a task that was made after its row was deleted', () => {
  const ownToken = stored(NOW).at(1).claimStored().holder.token;
  const row = new DataRow().at(2);
  row.schedule(LATER);
  expect(row.schedule(NOW, { ownToken })).toBe('superseded');
});

test('enabled: false drops the waiting ticks, and keeps a reminder back until it is enabled', () => {
  const [hourly, reminder] = [stored({ everyMs: HOUR }), stored({ ...NOW, enabled: false })];
  hourly.at(2 * HOUR).schedule({ everyMs: HOUR, enabled: false });
  expect([hourly.runStored(), reminder.runStored()]).toEqual([[], []]);
  reminder.schedule(NOW);
  expect(reminder.runStored()).toEqual([0]);
});

test('a new schedule clears the text of the override too', () => {
  const row = stored({ everyMs: HOUR });
  row.command((draft) => setOverride(draft, { everyMs: MINUTE }));
  row.schedule({ everyMs: 2 * HOUR });
  expect(row.row.controls.cronOverride).toBeUndefined();
});

test('a task that moves from code to data with its schedule keeps its waiting ticks', () => {
  const row = new DataRow({ everyMs: HOUR, catchUp: 'all' }).at(2 * HOUR);
  row.schedule({ everyMs: HOUR }, { liveness: { at: row.now, bootIds: new Set() } });
  expect(row.runStored()).toEqual([HOUR, 2 * HOUR]);
});

test('a reminder that a declaration takes over is not run by it', () => {
  const row = stored(NOW);
  row.declare({ catchUp: 'all' });
  expect(row.notices).toContainEqual({ type: 'taken-over', handler: 'report' });
  expect(row.runAll()).toEqual([]);
});

test.each([
  ['another handler', {}, { handler: 'other' }],
  ['an option that it no longer has', { catchUp: 'none' }, {}],
])('until its next claim, a task loses no tick to %s', (_, before, after: any) => {
  const row = stored({ everyMs: HOUR, ...before });
  row.claimStored({ catchUp: 'none' });
  row.schedule({ everyMs: HOUR, ...after });
  expect(row.at(3 * HOUR).claimStored({ catchUp: 'all' }, after.handler).holder.scheduledAt).toBe(HOUR);
});

test("a new input during a run leaves it its handler's retries", () => {
  const row = stored(NOW);
  const { holder } = row.claimStored(RETRIES);
  row.schedule({ ...NOW, input: 'new' });
  expect(row.release(holder, 'failed').willRetry).toBe(true);
});

test('a store can tell the repair of a stored task, and so fences the run that held it', () => {
  const row = stored({ everyMs: HOUR });
  const damaged = (row.row = { ...row.row, state: { ...row.state, holder: null } });
  row.apply(repair(MINUTE, { records: [], isWhole: true }));
  expect([isRepair(damaged, row.state), row.state.stored.handler]).toEqual([true, 'report']);
  expect([row.at(HOUR).runStored(), row.state.repairedAt]).toEqual([[HOUR], undefined]);
});
