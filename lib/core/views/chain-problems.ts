// What keeps a follower from running that its own row cannot show.
import { isKnown } from '../machine/commands/commands.js';
import type { TaskRow } from '../row/task-row.js';
import type { HealthProblem } from '../task.types.js';
import { quote } from '../text.js';

/** A damaged row may hold anything. */
export function upstreamOf(row: TaskRow | undefined): string | undefined {
  const follows: unknown = row?.state.declaration?.follows;
  return typeof follows === 'string' ? follows : undefined;
}

/** @param upstreams The rows of all keys up the chain, as far as the store has them. */
export function chainProblemsOf(
  row: TaskRow,
  upstreams: ReadonlyMap<string, TaskRow | undefined>,
): HealthProblem[] {
  const { key } = row;
  const follows = upstreamOf(row);
  if (follows === undefined) return [];
  const upstream = upstreams.get(follows);
  if (!upstream || !(upstream.damage || isKnown(upstream.state))) {
    const message =
      `Task ${quote(key)} follows ${quote(follows)}, which the store does not know. Check the spelling, or start ` +
      'the app that has that task.';
    return [{ code: 'UNKNOWN_UPSTREAM', key, message }];
  }
  const cycle = describeCycle(key, (each) => (each === key ? follows : upstreamOf(upstreams.get(each))));
  return cycle ? [{ code: 'FOLLOW_CYCLE', key, message: cycle }] : [];
}

/** Says so if the chain of upstreams leads back to `key`. */
export function describeCycle(
  key: string,
  followsOf: (key: string) => string | undefined,
): string | undefined {
  const chain = new Set([key]);
  let next = followsOf(key);
  for (; next !== undefined && !chain.has(next); next = followsOf(next)) chain.add(next);
  if (next !== key) return undefined;
  return (
    `Task ${quote(key)} follows ${[...chain, key].slice(1).map(quote).join(', which follows ')}. In a cycle nothing starts ` +
    'by itself, and one success would go round for ever. Give one of them a schedule in place of follows.'
  );
}
