// A stored task is a declaration that no instance hosts. This keeps that declaration in step with `state.stored`.
import type {
  Declaration,
  InheritedOptions,
  ResolvedSchedule,
  StoredTask,
  TaskState,
} from '../../row/task-row.js';
import { Draft, orNone } from '../draft.js';
import { settleOutcome } from './one-time.js';

/** Until a claim brings the handler's own options. It loses no tick, whatever those turn out to be. */
export const BEFORE_FIRST_CLAIM = { catchUp: 'all', retries: 0, retryDelayMs: 10_000 } as const;

export type TickOptions = Omit<InheritedOptions, 'timeoutMs' | 'leaseMs'>;

export function declarationOf(stored: StoredTask, inherited: TickOptions): Declaration {
  const { options, at } = stored;
  return {
    schedule: scheduleInForce(stored),
    // The instant of `at` waits in `dueTicks`, and only 'all' keeps it there however late it gets.
    catchUp: at === undefined ? (options.catchUp ?? inherited.catchUp) : 'all',
    retries: options.retries ?? inherited.retries,
    retryDelayMs: options.retryDelayMs ?? inherited.retryDelayMs,
    maxRetryDelayMs: options.maxRetryDelayMs ?? inherited.maxRetryDelayMs,
    whenLost: options.whenLost ?? inherited.whenLost,
    maxSuccessAgeMs: options.maxSuccessAgeMs,
    description: options.description,
  };
}

/** A declaration in code wins over data, so that data never fails a boot. */
export function takeOver(draft: Draft): void {
  const { state } = draft;
  if (!state.stored) return;
  const { handler, at } = state.stored;
  if (at !== undefined) state.dueTicks = orNone(state.dueTicks?.filter((tick) => tick !== at));
  state.stored = state.failedWork = undefined;
  draft.notices.push({ type: 'taken-over', handler });
}

/** A one-time task has a declaration only while it has work. Without one, its row expires like a one-off key's. */
export function retireIfFinished(draft: Draft): void {
  settleOutcome(draft);
  const { state } = draft;
  const { stored, holder } = state;
  if (!stored?.claimed) return;
  const hasWork = state.trigger ?? state.retries ?? (holder && holder.origin !== 'call');
  state.declaration = hasWork ? (state.declaration ?? declarationOf(stored, BEFORE_FIRST_CLAIM)) : undefined;
}

/** Why no schedule can be laid over the task's own, if so. */
export function whyNoOverride({ stored, declaration }: TaskState): string | undefined {
  if (stored?.at !== undefined)
    return 'It runs once, so it takes no schedule. Call schedule() with another at.';
  if (declaration?.follows !== undefined) return 'It follows another task, so it takes no schedule.';
  return undefined;
}

function scheduleInForce({ schedule, options }: StoredTask): ResolvedSchedule | undefined {
  return options.enabled === false ? undefined : schedule;
}
