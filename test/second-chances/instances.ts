// Apps that can be cut off from the store or killed, and what their `onFailure` was told.
import { beforeEach } from '@jest/globals';
import { type RunRecord, TaskLockError, type TaskManager, type TaskRun } from 'nestjs-task-lock';
import { clock, type SetUp, store } from '../nest/app.js';
import { at, runs, worker } from '../stored/workers.js';

export const LEASE = 30_000;

export let alerts: RunRecord[];
beforeEach(() => void (alerts = []));

export const ALERTING = { options: { onFailure: (record: RunRecord) => void alerts.push(record) } };

/** A one-time task that is due as the test starts. */
export const mail = { handler: 'report', at: at(0), input: { to: 'ann' } };

export const starts = () => runs.map(({ after }) => after);

/** A job that goes on for longer than any test. */
export const hang = () => clock.sleep(3000 * 86_400_000);

/** Oldest first. */
export async function statuses(manager: TaskManager, key: string) {
  return (await manager.history(key, { limit: 1000 })).map(({ status }) => status).reverse();
}

export const keysIn = async (manager: TaskManager, state: 'failed' | 'pending') =>
  (await manager.list({ state })).map(({ key }) => key);

/** Gives `start` the set-up of an app that has a link of its own to the store. */
export async function mortal<Booted extends { app: { close(): Promise<void> } }>(
  start: (setUp: SetUp) => Promise<Booted>,
  options: SetUp['options'] = {},
) {
  const link = { isCut: false };
  const connect = async (settings) =>
    new Proxy(await store.connect(settings), {
      get: (connection, name) =>
        connection[name] &&
        ((...args) =>
          link.isCut && name !== 'close'
            ? Promise.reject(new TaskLockError('STORE_UNAVAILABLE', 'The link is cut.'))
            : connection[name](...args)),
    });
  const booted = await start({
    ownStore: true,
    options: {
      ...ALERTING.options,
      shutdownTimeoutMs: 0,
      ...options,
      store: { storeKind: 'memory', connect } as any,
    },
  });
  /** The store hears nothing more from it. */
  const kill = () => ((link.isCut = true), booted.app.close());
  return { ...booted, link, kill };
}

export const mortalWorker = (options: Parameters<typeof worker>[0], body: (run: TaskRun) => unknown) =>
  mortal((setUp) => worker(options, body, setUp));
