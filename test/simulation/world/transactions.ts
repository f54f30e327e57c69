// Calls of `enqueue`, and the app's transactions with their calls of `inTransaction`.
import type { Instance } from './instance.js';
import type { JobEntry, Span } from './ledger.js';
import { HANDLERS } from './plan.js';
import { definitionOf, randomDefinition, type Scheduling } from './scheduling.js';
import type { World } from './world.js';

/** What the simulated store takes for a transaction. */
export interface Transaction {
  /** For each entry that has reached the server, see `InboxNote`. `commit` makes it visible. */
  entries: { id: string; order: number; commit: () => void }[];
}

/**
 * A call whose transaction has committed. It counts as a `Scheduling` from that commit until a write takes its entry,
 * made by the instance that writes.
 */
export interface InboxNote {
  id: string;
  /** Its place among all calls, in the order in which they were sent. */
  order: number;
  /** How many writes have taken it. */
  taken: number;
}

/** One answer of `get`. */
export interface Look extends Span {
  input?: string;
}

function randomEnqueue(world: World) {
  const input = { version: world.newId() };
  const delayMs = Math.round(world.plan.leaseMs * world.random.pick([0, 0, 0.5]));
  // Its `at` is noted once it is stored.
  const definition = {
    handler: HANDLERS[0],
    work: `enqueued ${input.version}`,
    input: JSON.stringify(input),
  };
  return { input, delayMs, definition };
}

export async function enqueue(world: World, { engine, life }: Instance, key: string) {
  const { input, delayMs, definition } = randomEnqueue(world);
  const call: Scheduling = {
    from: world.now,
    to: Infinity,
    settledAt: Infinity,
    life,
    definition,
    isEnqueue: true,
  };
  world.ledger.of(key).schedulings.push(call);
  world.log?.(life.name, `enqueues ${key} with ${input.version}`);
  try {
    await engine.stored.enqueue(definition.handler, input, { key, delayMs });
    call.to = world.now;
  } finally {
    call.settledAt = world.now;
  }
}

/** Resolves to whether it has committed. */
export async function transact(world: World, instance: Instance, key: string, by?: JobEntry) {
  const { random } = world;
  const { engine, host, life, connection } = instance;
  const transaction: Transaction = { entries: [] };
  const tasks = engine.inTransaction(transaction);
  const calls: Partial<Scheduling>[] = [];
  do {
    const action = by ? 'schedule' : random.pick(['schedule', 'schedule', 'enqueue', 'unschedule']);
    world.log?.(life.name, `sends ${action} of ${key} in a transaction`);
    let call: Partial<Scheduling> = {};
    if (action === 'unschedule') await tasks.unschedule(key);
    else if (action === 'schedule') {
      const options = randomDefinition(world);
      call = { definition: definitionOf(options), by };
      await tasks.schedule(key, options);
    } else {
      const { input, delayMs, definition } = randomEnqueue(world);
      call = { definition, isEnqueue: true };
      await tasks.enqueue(definition.handler, input, { key, delayMs });
    }
    calls.push(call);
  } while (!by && random.chance(0.4));

  if (random.chance(0.3)) await host.sleep(world.faultMs());
  if (random.chance(0.15)) return false;
  await connection.onServer(() => {
    for (const [at, { id, order, commit }] of transaction.entries.entries()) {
      const call = calls[at];
      const times = { from: world.now, to: Infinity, settledAt: Infinity };
      world.ledger
        .of(key)
        .schedulings.push({ ...times, ...call, inbox: { id, order, taken: 0 } } as Scheduling);
      world.log?.(life.name, `commits ${call.definition?.input ?? 'an unschedule'} for ${key} as ${id}`);
      commit();
    }
  });
  return true;
}

export async function look(world: World, { engine }: Instance, key: string) {
  const from = world.now;
  const task = await engine.control.get(key);
  world.ledger
    .of(key)
    .looks.push({ from, to: world.now, input: task?.handler && JSON.stringify(task.input) });
}
