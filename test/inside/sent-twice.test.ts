// A request is sent again when its answer was lost.
import { setPaused } from '../../lib/core/machine/commands/commands.js';
import { once } from '../../lib/core/machine/commands/once.js';
import { MINUTE, Row } from '../core/row.js';

test('a command that is sent twice leaves one change', () => {
  const row = new Row({ everyMs: MINUTE });
  const pause = once('id', {
    apply: (draft) => setPaused(draft, true),
    describe: () => ({ action: 'pause' }),
  });
  const countChanges = () => row.apply((draft) => (pause(draft), draft.entries.length));
  expect([countChanges(), countChanges()]).toEqual([1, 0]);
});

test.each([
  ['in time', 0, 'failed'],
  ['after the run was found lost', 40_000, 'lost'],
])('a release that is sent twice, %s, gives one failure', (_, afterMs, status) => {
  const row = new Row({ everyMs: MINUTE }).at(MINUTE);
  const holder = row.claim();
  row.at(MINUTE + afterMs).apply();
  row.release(holder, 'failed');
  row.release(holder, 'failed');
  expect(row.notices.filter(({ type }) => type === 'failed')).toMatchObject([{ record: { status } }]);
});
