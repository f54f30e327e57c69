// What tests do with the app in shards.app.ts.
import { waitFor } from '../../support/wait.js';
import type { Cluster } from './cluster.mjs';
import type { Instance } from './instance.mjs';

export const fixture = 'test/e2e/fixtures/shards.app.ts';

export const createCharges = (instance: Instance) =>
  instance.call('query', 'CREATE TABLE charge (part varchar(40))');

/** Each as `<tick> <shard>`, sorted. */
export async function readCharges(instance: Instance): Promise<string[]> {
  return (await instance.call('query', 'SELECT part FROM charge')).map(({ part }) => part).sort();
}

/** Resolves to the ledger's entry, once a shard is waiting on the instance. */
export async function trapShard({ ledger }: Cluster, instance: Instance, trap: object) {
  const entry = ledger.waitForMore({ event: 'trap', instance: instance.name });
  await instance.call('setTrap', trap);
  return entry;
}

export function waitForEnd({ manager }: Instance, runId: string) {
  const readEnd = async () => {
    const run = await manager.getRun(runId);
    return run?.finishedAt && run;
  };
  return waitFor(readEnd, `the run ${runId} to end`);
}

/** Moves times in the row behind the holders' backs, as a jump of the store's clock would. */
export async function editState(instance: Instance, edit: (state: any) => void) {
  const state = JSON.parse((await instance.call('query', 'SELECT lock_data FROM task_config'))[0].lock_data);
  edit(state);
  await instance.call('query', `UPDATE task_config SET lock_data = '${JSON.stringify(state)}'`);
}
