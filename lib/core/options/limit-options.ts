// Checks a handler's limits, and a stored task's group.
import type { TaskLimits, TaskHandlerOptions } from '../task.types.js';
import {
  fitsInKey,
  invalidOption,
  MAX_DURATION_MS,
  MAX_KEY_LENGTH,
  readFields,
  readInteger,
} from './values.js';

export const LIMIT_FIELDS = ['concurrency', 'rate', 'perGroup'] as const;

export type HandlerLimits = Pick<TaskHandlerOptions, (typeof LIMIT_FIELDS)[number]>;

/** `undefined` if there is no limit at all. */
export function readHandlerLimits({
  perGroup,
  ...own
}: Record<keyof HandlerLimits, unknown>): HandlerLimits | undefined {
  const ofGroups =
    perGroup === undefined
      ? undefined
      : readLimits('perGroup.', readFields('perGroup', perGroup, ['concurrency', 'rate']));
  return ofGroups ? { ...readLimits('', own), perGroup: ofGroups } : readLimits('', own);
}

function readLimits(
  path: string,
  { concurrency, rate }: { concurrency?: unknown; rate?: unknown },
): TaskLimits | undefined {
  const limits: TaskLimits = {};
  if (concurrency !== undefined) limits.concurrency = readInteger(`${path}concurrency`, concurrency, 1);
  if (rate !== undefined) {
    if (typeof rate !== 'object')
      throw invalidOption(`${path}rate`, rate, 'an object such as { max: 20, perMs: 1000 }');
    const { max, perMs } = readFields(`${path}rate`, rate, ['max', 'perMs']);
    limits.rate = {
      max: readInteger(`${path}rate.max`, max, 1),
      perMs: readInteger(`${path}rate.perMs`, perMs, 1, MAX_DURATION_MS),
    };
  }
  return (limits.concurrency ?? limits.rate) ? limits : undefined;
}

/** A tenant's id is often a number, and the same id from a URL is text. Both must name one group. */
export function readGroup(group: unknown): string {
  const text = Number.isSafeInteger(group) || typeof group === 'bigint' ? `${group as number}` : group;
  if (typeof text === 'string' && text.trim() !== '' && fitsInKey(text)) return text;
  throw invalidOption(
    'group',
    group,
    `a whole number, or text of 1 to ${MAX_KEY_LENGTH} characters with no NUL or half a surrogate pair. For no group, leave it out`,
  );
}
