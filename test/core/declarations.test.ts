import { expect, test } from '@jest/globals';
import { cancel, remove, setOverride } from '../../lib/core/machine/commands/commands.js';
import { trigger } from '../../lib/core/machine/work/trigger-and-retry.js';
import { Row } from './row.js';

const [OLD, NEW] = [{ everyMs: 1000 }, { everyMs: 7000 }];

test('an unchanged declaration keeps the ticks that are due', () => {
  const row = new Row({ ...OLD, catchUp: 'all' });
  row.at(2500).declare({ ...OLD, catchUp: 'all' }, 'b');
  expect(row.runAll()).toEqual([1000, 2000]);
});

test('new code takes over when the old has gone, and a late old instance cannot undo that', () => {
  const row = new Row(OLD);
  expect(row.at(10).declare(NEW, 'b', ['a', 'b'])).toMatchObject({ backers: ['a'] });
  expect(row.state.nextTickAt).toBe(1000);
  expect(row.at(20).declare(NEW, 'b', ['b'])).toBeUndefined();
  expect(row.at(30).declare(OLD, 'c', ['b', 'c'])).toMatchObject({ backers: ['b'] });
  expect(row.state.nextTickAt).toBe(7000);
});

test('an instance that declared after the list of live ones was read is not taken for dead', () => {
  const row = new Row().at(50);
  row.declare(NEW, 'b');
  expect(row.declare(OLD, 'c', ['c'])).toMatchObject({ backers: ['b'] });
});

test('a schedule that was dropped from the code is cleared', () => {
  const row = new Row(OLD);
  row.at(10).declare({}, 'b');
  expect(row.wake.wakeAt).toBeUndefined();
});

test("an override survives a deploy, and a reset brings in the new code's schedule", () => {
  const row = new Row(OLD);
  row.command((draft) => setOverride(draft, { everyMs: 500 }));
  row.at(10).declare(NEW, 'b');
  expect([row.state.nextTickAt, row.row.controls.cronOverride]).toEqual([500, '@every 500ms']);
  row.command((draft) => setOverride(draft, undefined));
  expect([row.state.nextTickAt, row.row.controls.cronOverride]).toEqual([7000, undefined]);
});

test("text typed into cron_override takes the task's zone, and bad text leaves the declared schedule", () => {
  const row = new Row({ cron: '0 9 * * *', timeZone: '+02:00' });
  const hourAfter = (cronOverride) => {
    row.editInSql({ cronOverride });
    row.apply();
    return new Date(row.state.nextTickAt).getUTCHours();
  };
  expect(hourAfter(' 0 5 * * * ')).toBe(3);
  expect(hourAfter('at five')).toBe(7);
  expect(row.state.overrideProblem).toContain('"at five"');
  expect(hourAfter('')).toBe(7);
  expect(row.state.overrideProblem).toBeUndefined();
});

test('a command that is sent again acts once', () => {
  const row = new Row({});
  const send = () => row.command((draft) => trigger(draft, { runId: 't' }), 'first');
  expect([send(), send()]).toEqual([true, true]);
  expect(row.command((draft) => trigger(draft, { runId: 'u' }))).toMatchObject({ code: 'TRIGGER_PENDING' });
  row.release(row.claim());
  send();
  expect(row.runAll()).toEqual([]);

  row.call();
  row.command(cancel, 'stop');
  row.release(row.state.holder, 'cancelled');
  row.call();
  row.command(cancel, 'stop');
  expect(row.state.holder.cancel).toBeUndefined();
});

test('a trigger that is cancelled before it starts leaves a record under its id', () => {
  const row = new Row({});
  row.command((draft) => trigger(draft, { runId: 't' }));
  expect([row.command(cancel), row.command(cancel)]).toEqual([true, false]);
  expect(row.history).toMatchObject([{ id: 't', status: 'cancelled' }]);
});

test('a task cannot be removed while it is held', () => {
  const row = new Row({});
  const holder = row.call();
  expect(row.apply(remove)).toMatchObject({ code: 'HELD' });
  row.release(holder);
  row.apply(remove);
  expect(row.deleted).toBe(true);
});
