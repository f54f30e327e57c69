// Rare races in `health()`, each cut down to its few steps.
import { expect, test } from '@jest/globals';
import { trigger } from '../../lib/core/machine/work/trigger-and-retry.js';
import { transition } from '../../lib/core/machine/transition.js';
import { never, Rig } from '../engine/rig.js';

test.each([
  ['stays as it is', false, [expect.stringContaining('its row is locked')]],
  ['keeps changing, as under a backlog', true, []],
])('a row that is busy at every look and %s', async (_, isChanging, messages) => {
  const rig = new Rig();
  const app = rig.instance({ maxConcurrentRuns: 1 });
  await Promise.all([app.host('slow', never), app.host('job', () => {}, { everyMs: 1000, catchUp: 'all' })]);
  await app.control.trigger('slow');
  await rig.advance(20_000);

  const actor = { bootId: 'other', instanceId: 'other', keepMs: 1000, newId: () => 'id' };
  const step = (draft) => trigger(draft, { runId: 'run' });
  app.intercept = async (send, method, [targets]) => {
    if (method !== 'change' || targets[0].key !== 'job') return send();
    if (isChanging) await rig.store.change(targets, (row, now) => transition(row, [step], now, actor).write);
    return targets.map(() => 'busy');
  };
  const health = app.control.health();
  await rig.advance(1000);

  expect((await health).problems.map(({ message }) => message)).toEqual(messages);
});
