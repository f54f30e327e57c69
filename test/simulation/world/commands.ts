// Calls of `trigger`, `retry`, `retryFailed` and `cancel`, noted with their answers.
import type { RunRecord } from '../../../lib/core/run.types.js';
import type { Instance } from './instance.js';
import type { Span } from './ledger.js';
import { HANDLERS } from './plan.js';
import type { World } from './world.js';

/** `to` is when it was acknowledged. One that failed may take effect at any time. */
export interface Call extends Span {
  answer?: boolean;
  /** The run that a retry names, or that a trigger has made. */
  runId?: string;
}

export interface TriggerCall extends Call {
  input?: string;
  scheduledAt?: number;
  shards?: number[];
}

export async function trigger(
  world: World,
  { engine }: Instance,
  key: string,
  { input, scheduledAt, shards }: { input?: string; scheduledAt?: Date; shards?: number[] },
) {
  const seen = world.ledger.of(key);
  seen.triggersAskedAt = Math.min(seen.triggersAskedAt, world.now);
  const call: TriggerCall = {
    from: world.now,
    to: Infinity,
    input,
    scheduledAt: scheduledAt?.getTime(),
    shards,
  };
  seen.triggers.push(call);
  const { id } = await engine.control.trigger(key, { input, scheduledAt, shards });
  Object.assign(call, { to: world.now, runId: id });
}

export function cancel(world: World, { engine }: Instance, key: string) {
  return note(world, world.ledger.of(key).cancels, () => engine.control.cancel(key));
}

/** Of the latest failed work, or of a run that the history shows as unsuccessful. */
export async function retry(world: World, instance: Instance, key: string) {
  const runId = world.random.chance(0.5) ? (await pickUnsuccessful(world, instance, key))?.id : undefined;
  const seen = world.ledger.of(key);
  seen.triggersAskedAt = Math.min(seen.triggersAskedAt, world.now);
  const send = () => instance.engine.control.retries.retry(key, { runId });
  const answer = await note(world, seen.retries, send, runId);
  world.log?.(instance.life.name, `hears ${answer} when it retries ${key} ${runId ?? ''}`);
}

/** Its answer is only a count, so it stands in the ledger of every key as a retry with no answer. */
export async function retryFailed(world: World, { engine }: Instance) {
  const call: Call = { from: world.now, to: Infinity };
  for (const key of world.plan.keys) world.ledger.of(key).retries.push(call);
  const count = await engine.control.retries.retryFailed({ handler: HANDLERS[0] });
  call.to = world.now;
  world.ledger.retriedInBulk += count;
}

/** Asks again for what an unsuccessful run was for, and for a sharded one mostly for some of its shards. */
export async function triggerAgain(world: World, instance: Instance, key: string) {
  const { random } = world;
  const record = await pickUnsuccessful(world, instance, key);
  if (!record) return;
  const scheduledAt = world.plan.handlers && random.chance(0.5) ? undefined : record.scheduledAt;
  if (!record.shards || random.chance(0.2)) return trigger(world, instance, key, { scheduledAt });
  const attempts = await instance.engine.control.records.getShards(record.id);
  const indexes = (records: RunRecord[]) => [...new Set(records.map(({ shard }) => shard.index))];
  const done = indexes(attempts.filter(({ status }) => status === 'succeeded'));
  const left = indexes(attempts).filter((index) => !done.includes(index));
  const shards = random.pick([left, left, left.slice(0, 1), [0]]).toSorted();
  if (shards.length > 0) await trigger(world, instance, key, { input: world.newId(), scheduledAt, shards });
}

async function pickUnsuccessful({ random }: World, { engine }: Instance, key: string) {
  const records = await engine.control.records.history(key, { limit: 20 });
  const unsuccessful = records.filter(
    ({ status, origin }) => origin !== 'call' && !['succeeded', 'running', 'skipped'].includes(status),
  );
  return random.chance(0.5) ? unsuccessful[0] : random.pick(unsuccessful);
}

async function note(world: World, calls: Call[], send: () => Promise<boolean>, runId?: string) {
  const call: Call = { from: world.now, to: Infinity, runId };
  calls.push(call);
  call.answer = await send();
  call.to = world.now;
  return call.answer;
}
