// Calls of `schedule` and `unschedule`, by the operator or by a handler's own run.
import type { StoredDefinition } from '../../../lib/core/row/task-row.js';
import type { ScheduleResult } from '../../../lib/core/task.types.js';
import type { Instance } from './instance.js';
import type { JobEntry, Life, Span } from './ledger.js';
import { HANDLERS, randomSchedule, randomTiming } from './plan.js';
import type { InboxNote } from './transactions.js';
import type { World } from './world.js';

export interface Definition {
  handler: string;
  at?: number;
  /** Its handler and schedule. */
  work: string;
  /** JSON text. No two definitions share it. */
  input: string;
}

/** `to` is when it was acknowledged. One that failed may take effect at any time. */
export interface Scheduling extends Span {
  life: Life;
  /** Absent for `unschedule`. */
  definition?: Definition;
  /** The run that asked for its own key. */
  by?: JobEntry;
  /** For a call with `ifVersion`: the input that its caller had read, or `null` if there was no task. */
  expected?: string | null;
  answer?: ScheduleResult | boolean;
  /** The code of its error. */
  refusal?: string;
  settledAt: number;
  isEnqueue?: true;
  inbox?: InboxNote;
}

export type StoredOptions = ReturnType<typeof randomDefinition>;

export function toDefinition({
  handler,
  at,
  schedule,
  input,
}: Omit<StoredDefinition, 'options'>): Definition {
  const when =
    at === undefined ? ('cron' in schedule ? schedule.cron : `every ${schedule.everyMs}`) : `at ${at}`;
  return { handler, at, work: `${handler} ${when}`, input };
}

export function definitionOf(options: StoredOptions) {
  return toDefinition({
    handler: options.handler,
    ...('at' in options ? { at: options.at.getTime() } : { schedule: options }),
    input: JSON.stringify(options.input),
  });
}

export function randomDefinition(world: World) {
  const { random, plan, now } = world;
  const at = new Date(Math.round(now + plan.leaseMs * random.pick([-50, 0, random.next(), random.next()])));
  const catchUp = random.pick([undefined, undefined, 'none', 'all'] as const);
  const group = plan.groups && random.pick(plan.groups);
  return {
    // Mostly the same, so that tasks compete for its room.
    handler: HANDLERS[random.chance(0.8) ? 0 : 1],
    ...(random.chance(plan.oneTimeShare) ? { at } : { ...randomSchedule(random, plan.periodsMs), catchUp }),
    retries: random.pick([undefined, undefined, 0, 2]),
    ...(plan.timed && randomTiming(random, plan)),
    group,
    // The checks tell the group by this.
    input: { version: world.newId(), ...(group && { group }) },
  };
}

/** Reads the task, thinks for a while, and replaces or creates it unless someone else has. */
export async function edit(world: World, instance: Instance, key: string) {
  const task = await instance.engine.control.get(key);
  await instance.host.sleep(world.plan.leaseMs * world.random.pick([0, 0.1, 0.5]));
  const read = { ifVersion: task?.version ?? null, input: task?.version ? JSON.stringify(task.input) : null };
  await schedule(world, instance, key, randomDefinition(world), { read });
}

/** Without `options`, unschedules. */
export async function schedule(
  world: World,
  { engine, life }: Instance,
  key: string,
  options?: StoredOptions,
  { by, read }: { by?: JobEntry; read?: { ifVersion: string | null; input: string | null } } = {},
) {
  const definition = options && definitionOf(options);
  const entry: Scheduling = { from: world.now, to: Infinity, settledAt: Infinity, life, definition, by };
  entry.expected = read?.input;
  world.ledger.of(key).schedulings.push(entry);
  const what = options
    ? `schedules ${key} as ${definition.work} with ${options.input.version}`
    : `unschedules ${key}`;
  world.log?.(life.name, by ? `${what}, inside ${by.id}` : what);
  try {
    entry.answer = await (options
      ? engine.stored.schedule(key, options, { ifVersion: read?.ifVersion })
      : engine.stored.unschedule(key));
    entry.to = world.now;
    world.log?.(life.name, `hears "${entry.answer}" when it ${what}`);
  } catch (error) {
    entry.refusal = error.code;
    throw error;
  } finally {
    entry.settledAt = world.now;
  }
}
