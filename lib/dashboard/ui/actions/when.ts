// When a task runs, between the fields of a form and the API.
import type { Schedule, TaskInfo } from '../../../core/task.types.js';
import { wholeUnit } from '../../words/amounts.js';
import { fromFieldTime, toFieldTime } from '../shared/format.js';
import { LOCAL_ZONE } from '../shared/time.js';

const MIN_INTERVAL_MS = 10;
const MAX_INTERVAL_MS = 3650 * 86_400_000;

/** The fields as typed. Those of the other kinds are kept, for a change of mind. */
export type WhenDraft = Record<'kind' | 'cron' | 'timeZone' | 'amount' | 'unitMs' | 'at', string>;

export type Bounds = Pick<TaskInfo, 'startAt' | 'endAt'>;

/** With none of these, the task runs only when it is triggered. */
export interface When {
  schedule?: Schedule;
  at?: Date;
  /** What is wrong with the draft. All else is for the server to judge. */
  problem?: string;
}

export function toDraft({ schedule, at }: When, zone: string, otherwise: 'cron' | 'never'): WhenDraft {
  const { cron = '0 * * * *', timeZone = LOCAL_ZONE, everyMs = 3_600_000 } = schedule ?? {};
  const unitMs = wholeUnit(everyMs).ms;
  let kind: string = at ? 'once' : otherwise;
  if (schedule) kind = schedule.everyMs === undefined ? 'cron' : 'interval';
  const amount = String(everyMs / unitMs);
  return { kind, cron, timeZone, amount, unitMs: String(unitMs), at: at ? toFieldTime(zone, at) : '' };
}

/** Also as an East Asian keyboard types it. `NaN` for all else, since a comma may be a point or a separator. */
export function readAmount(text: string): number {
  const plain = text.normalize('NFKC').trim();
  return /^\d*\.?\d+$/.test(plain) ? Number(plain) : NaN;
}

export function fromDraft({ kind, cron, timeZone, amount, unitMs, at }: WhenDraft, zone: string): When {
  if (kind === 'never') return {};
  if (kind === 'once') {
    const time = fromFieldTime(zone, at);
    return time ? { at: time } : { problem: 'Give a date and a time.' };
  }
  if (kind === 'cron') {
    // Left out, it would be the zone of whichever instance answers.
    if (timeZone.trim() === '') return { problem: 'Give a time zone, such as UTC or Asia/Shanghai.' };
    return { schedule: { cron: cron.normalize('NFKC').trim(), timeZone: timeZone.trim() } };
  }
  const everyMs = Math.round(readAmount(amount) * Number(unitMs));
  if (Number.isNaN(everyMs)) return { problem: 'Give the interval in digits, such as 15 or 1.5.' };
  if (everyMs >= MIN_INTERVAL_MS && everyMs <= MAX_INTERVAL_MS) return { schedule: { everyMs } };
  return { problem: `The interval must be from ${MIN_INTERVAL_MS} milliseconds to ten years.` };
}
