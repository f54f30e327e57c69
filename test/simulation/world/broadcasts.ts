// Calls of `broadcast`, noted with their answers.
import type { RunRecord } from '../../../lib/core/run.types.js';
import type { Instance } from './instance.js';
import type { Span } from './ledger.js';
import { HANDLERS } from './plan.js';
import type { World } from './world.js';

export interface BroadcastCall extends Span {
  /** No two calls have the same. */
  input: string;
  records?: RunRecord[];
}

export const isBroadcastKey = (key: string) => key.startsWith('broadcast:');

export async function broadcast(world: World, { engine }: Instance) {
  const call: BroadcastCall = { from: world.now, to: Infinity, input: world.newId() };
  world.ledger.broadcasts.push(call);
  call.records = await engine.broadcasts.send(world.random.pick(HANDLERS), call.input);
  call.to = world.now;
}
