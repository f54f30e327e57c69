// A job that saves checkpoints in all three ways, and stops when it is asked to.
import type { TaskRun } from '../../../lib/engine/run/task-run.js';
import type { Manager } from './connection.js';
import type { Host } from './host.js';
import type { JobEntry } from './ledger.js';
import type { World } from './world.js';

/** One call of `run.checkpoint`. No two have the same value. */
export interface Save {
  value: string;
  isInTransaction: boolean;
  storedAt: number;
  /** The job was told that it is stored. */
  isConfirmed?: boolean;
}

export async function saveUntil(world: World, host: Host, run: TaskRun, entry: JobEntry, until: number) {
  const { random, plan } = world;
  const { stopping } = run;
  const noteStopping = () => (entry.stoppingAt = world.now);
  Object.assign(entry, { readStoppingAt: world.now, stoppingAt: Infinity });
  if (stopping.aborted) noteStopping();
  else stopping.addEventListener('abort', noteStopping);
  // A careless job saves once more after it was told to stop.
  do {
    await saveOne(world, host, run, entry);
    await host.sleep(Math.min(random.between(0, plan.leaseMs / 2), Math.max(0, until - world.now)) + 1);
    if (random.chance(0.3)) await saveOne(world, host, run, entry);
  } while (world.now < until && !stopping.aborted);
}

async function saveOne(world: World, host: Host, run: TaskRun, entry: JobEntry) {
  const way = world.random.pick(['alone', 'manager', 'function', 'rolled back'] as const);
  const value = `${entry.token} ${entry.saves.length}`;
  const save: Save = { value, isInTransaction: way !== 'alone', storedAt: Infinity };
  entry.saves.push(save);
  const onCommit = () => {
    world.log?.(host.life.name, `commits the checkpoint ${value}`);
    save.storedAt = world.now;
  };
  const inOurs = () =>
    run.transaction(async (manager) => {
      await run.checkpoint(value, Object.assign(manager, { onCommit }));
      if (way === 'rolled back') throw new Error('The page could not be written.');
    });
  const inItsOwn = () =>
    run.fenced(async (fence) => {
      const manager: Manager = { onCommit };
      await run.checkpoint(value, () => manager);
      await fence(() => manager);
      await manager.commit();
    });
  const saving = way === 'alone' ? run.checkpoint(value) : way === 'function' ? inItsOwn() : inOurs();
  save.isConfirmed = await saving.then(
    () => true,
    () => false,
  );
}
