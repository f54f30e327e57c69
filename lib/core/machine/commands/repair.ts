import { soundPartsOf } from '../../row/damage.js';
import type { Damage, TaskRow, TaskState } from '../../row/task-row.js';
import type { Draft } from '../draft.js';
import { tickOfAt } from '../stored/one-time.js';
import { BEFORE_FIRST_CLAIM, declarationOf } from '../stored/stored-task.js';
import { noteEarlyTicks, type RecentHistory } from '../ticks/clock-jump.js';
import { changeSchedule, readOverride } from '../ticks/declare.js';
import type { Step } from '../transition.js';
import { type Change, noteChange } from './changes.js';

/**
 * Starts a damaged row afresh, keeping only what no instance could declare again. Answers whether there was any damage.
 *
 * @param history If the store's clock was ahead, a fresh row would give out lower tokens than earlier runs had, and
 * would run their ticks again. The history tells which those were.
 */
export function repair(
  leaseMs: number,
  history: RecentHistory,
  change: Change = { action: 'repair' },
): Step<boolean> {
  let repaired = false;
  const onDamage = (draft: Draft, { intact }: Damage): void => {
    repaired = true;
    if (intact === 'state') return noteChange(draft, change);
    const { row, now } = draft;
    // A run that held the key cannot renew, but may not know yet. Nothing starts beside it.
    const hold = intact === 'was-free' ? {} : { minHoldFrom: now, minHoldUntil: now + leaseMs };
    draft.state = {
      adopted: row.state.adopted,
      sequence: history.records[0]?.sequence,
      repairedAt: now,
      ...hold,
      ...soundPartsOf(row.state),
    };
    noteEarlyTicks(draft, history);
    declareStored(draft);
    noteChange(draft, change);
  };
  return Object.assign(() => repaired, { onDamage });
}

function declareStored(draft: Draft): void {
  const { state, now } = draft;
  const { stored } = state;
  if (!stored) return;
  changeSchedule(draft, () => {
    state.declaration = declarationOf(stored, BEFORE_FIRST_CLAIM);
    readOverride(draft);
  });
  state.declaredAt = state.recheckAt = now;
  state.dueTicks = tickOfAt(stored);
}

/**
 * Whether `next` replaces a damaged row. Such a row may not show which fences it has set, so a store must not go by it.
 */
export function isRepair({ damage, state }: TaskRow, next: TaskState): boolean {
  return damage !== undefined || (next.repairedAt !== undefined && next.repairedAt !== state.repairedAt);
}
