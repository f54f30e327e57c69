// A run from startTask whose endTask comes late, or never.
import { execFileSync } from 'node:child_process';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { beforeEach, expect, test } from '@jest/globals';
import { resolveLockOptions } from '../../lib/core/options/task-options.js';
import { bundle } from '../support/bundle.mjs';
import { waitFor } from '../support/wait.js';
import { LEASE, Rig } from './rig.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');
const TERMS = resolveLockOptions({ timeoutMs: 1000 }, LEASE);

let rig: Rig, a;
beforeEach(() => {
  rig = new Rig();
  a = rig.instance();
});

const finished = () => a.events.filter(({ type }) => type === 'finished').map(({ record }) => record.status);

test('2,000 runs that are never ended are forgotten with their leases, whoever reaps them', async () => {
  const start = async (_, index) => new WeakRef(await a.engine.startTask(`key-${index}`, TERMS));
  const runs = await Promise.all(Array.from({ length: 2000 }, start));
  // The leases end on this side first, so nobody has reaped them yet.
  await rig.advance(990);
  // V8 keeps a few of them for as long as it is optimizing their closures on another thread.
  const countKept = () => (collectGarbage(), runs.filter((run) => run.deref()).length);
  await waitFor(() => countKept() === 0, 'the runs to be collected');
  expect(a.warnings).toHaveLength(2000);
});

// In a process of its own: once a FinalizationRegistry with work pending is collected, as that of an earlier test's
// engine can be, Node 20 stops calling any.
test('nor is the id of a forgotten run kept', async () => {
  const script = await bundle(new URL('forgotten-runs.fixture.ts', import.meta.url));
  const output = execFileSync(process.execPath, ['--expose-gc', script], { encoding: 'utf8' });
  expect(JSON.parse(output)).toEqual({ hasForgotten: false, hasLive: true });
});

test('closing does not wait for a run whose lease has ended', async () => {
  await a.engine.startTask('job', TERMS);
  await rig.advance(1000);
  let isClosed = false;
  void a.engine.close().then(() => (isClosed = true));
  await rig.advance(0);
  expect(isClosed).toBe(true);
  expect(a.warnings).toEqual([expect.stringContaining('timeoutMs')]);
});

test.each([
  ['succeeded', undefined],
  ['failed', new Error('bad')],
])('a late endTask still records and reports that the run %s', async (status, error) => {
  const run = await a.engine.startTask('job', TERMS);
  await rig.advance(990);
  // Another instance reaps it, before this one's timer fires.
  rig.time = 1000;
  await rig.instance().run('job', () => {});
  collectGarbage();
  await rig.advance(0);
  await a.engine.endTask(run, error);
  expect(await a.statuses('job')).toEqual(['succeeded', status]);
  expect(finished()).toEqual([status]);
});

test('closing waits for the release of a late endTask', async () => {
  const run = await a.engine.startTask('job', TERMS);
  await rig.advance(990);
  a.intercept = (send, method) => (method === 'change' ? rig.sleep(5).then(send) : send());
  void a.engine.endTask(run);
  const closed = a.engine.close().then(finished);
  await rig.advance(1000);
  expect(await closed).toEqual(['succeeded']);
});
