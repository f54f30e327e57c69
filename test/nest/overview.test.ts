// `instances`, `handlers` and the filter by state. What each store adds to them is in the conformance suite.
import { ExclusiveCron, TaskHandler } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, MINUTE, refusal, START, store } from './app.js';

const worker = (instanceId: string, handler = {}) =>
  boot({ options: { instanceId }, providers: [jobs([TaskHandler('report', handler)])] });

test('an instance is listed from its start to its shutdown, and sees itself at once', async () => {
  const first = await worker('pod');
  await clock.advance(MINUTE);
  await worker('pod', { enabled: false });
  const { manager } = await boot({ options: { instanceId: 'admin' } });
  expect(await manager.instances()).toContainEqual(expect.objectContaining({ instanceId: 'admin' }));
  await clock.advance(MINUTE);

  const listed = await manager.instances();
  expect(listed).toMatchObject([
    { instanceId: 'admin', startedAt: new Date(START + MINUTE), handlers: [] },
    { instanceId: 'pod', startedAt: new Date(START), handlers: ['report'] },
    { instanceId: 'pod', startedAt: new Date(START + MINUTE), handlers: [] },
  ]);
  expect(await first.manager.instances()).toEqual(listed);
  await first.app.close();
  expect(await manager.instances()).toEqual([listed[0], listed[2]]);
  expect(await manager.handlers()).toEqual([]);
});

test('handlers() reads no row into the app', async () => {
  const { manager } = await worker('pod');
  await manager.schedule('a', { handler: 'report', everyMs: HOUR });
  await clock.advance(0);
  store.calls.length = 0;
  expect(await manager.handlers()).toMatchObject([{ name: 'report', instances: 1, tasks: 1 }]);
  expect(store.calls).toEqual([
    'liveInstances',
    'nextOwners',
    'nextOwners',
    'countStored',
    'readBacklogs',
    'findEdited',
  ]);
});

test('during an outage they reject, and give no empty list', async () => {
  const { manager } = await worker('pod');
  store.down = true;
  await expect(manager.instances()).rejects.toMatchObject(refusal('STORE_UNAVAILABLE'));
  await expect(manager.handlers()).rejects.toMatchObject(refusal('STORE_UNAVAILABLE'));
  store.down = false;
});

test('an unknown state is refused with the known ones, and an empty one counts as left out', async () => {
  const { manager } = await boot({ providers: [jobs([ExclusiveCron('a', { everyMs: HOUR })])] });
  for (const state of ['stuck', 'constructor', ['failed'], true] as any[]) {
    await expect(manager.list({ state })).rejects.toMatchObject(
      refusal('INVALID_OPTION', 'state', 'running', 'paused', 'failed', 'pending'),
    );
  }
  expect(await manager.list({ state: '' as any })).toMatchObject([{ key: 'a' }]);
});
