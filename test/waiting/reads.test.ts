import { expect, test } from '@jest/globals';
import { resolveLockOptions } from '../../lib/core/options/task-options.js';
import { LEASE, outcomeOf, Rig } from '../engine/rig.js';

test('a key that is asked for without pause does not keep the waiters of another from being served', async () => {
  const rig = new Rig();
  const [holder, app] = [rig.instance(), rig.instance()];
  app.intercept = (send, method) => (method === 'read' ? rig.sleep(50).then(send) : send());
  void holder.run('busy', () => rig.sleep(3000));
  void holder.run('quiet', () => rig.sleep(500));
  await rig.advance(0);

  const terms = { ...resolveLockOptions({}, LEASE), waitMs: 5000 };
  const served = [];
  for (const key of ['busy', 'quiet']) void app.engine.runExclusive(key, () => served.push(key), terms);
  while (rig.time < 2000) {
    await app.run('busy', () => {});
    await rig.advance(20);
  }
  expect(served).toEqual(['quiet']);
});

test('a wait does not go by a read that began before its trigger', async () => {
  const rig = new Rig();
  const [worker, app] = [rig.instance(), rig.instance()];
  await worker.host('job', () => rig.sleep(10_000));
  void worker.run('job', () => rig.sleep(1000));
  app.intercept = (send, method) =>
    method === 'read' ? send().then((it) => rig.sleep(100).then(() => it)) : send();
  await rig.advance(0);
  void app.engine.runExclusive('job', () => {}, { ...resolveLockOptions({}, LEASE), waitMs: 500 });
  await rig.advance(50);
  const record = outcomeOf(app.engine.waiting.triggerAndWait('job'));
  await rig.advance(20_000);
  expect(await record).toMatchObject({ status: 'succeeded' });
});

test('the last attempt is found behind pages of later records, and when its instance keeps no history', async () => {
  const rig = new Rig();
  const [worker, silent, app] = [rig.instance(), rig.instance({ history: false }), rig.instance()];
  await worker.host('job', () => {});
  await silent.host('unrecorded', () => {});
  app.intercept = (send, method) => (method === 'read' ? rig.sleep(5000).then(send) : send());
  const records = ['job', 'unrecorded'].map((key) => outcomeOf(app.engine.waiting.triggerAndWait(key)));
  await rig.advance(2000);
  for (let calls = 0; calls < 70; calls++) await worker.run('job', () => {});
  await rig.advance(20_000);
  expect(await Promise.all(records)).toMatchObject([{ status: 'succeeded' }, { status: 'succeeded' }]);
});

test('a wait rejects when the row is damaged, since no run can end', async () => {
  const rig = new Rig();
  const app = rig.instance();
  await app.host('job', () => rig.sleep(5000));
  const damage = ({ now, rows }) => ({
    now,
    rows: rows.map((row) => ({ ...row, state: { ...row.state, hosts: 7 } })),
  });
  app.intercept = (send, method) => (method === 'read' ? send().then(damage) : send());
  const outcome = outcomeOf(app.engine.waiting.triggerAndWait('job'));
  await rig.advance(1000);
  expect((await outcome).error.message).toContain('is damaged');
});
