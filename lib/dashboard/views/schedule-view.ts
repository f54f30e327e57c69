import { toString as cronInWords } from 'cronstrue';
import { FIELDS, readExpression } from '../../core/schedule/cron/expression.js';
import { memoize } from '../../core/schedule/cron/memo.js';
import type { Schedule } from '../../core/task.types.js';
import { plural, wholeUnit } from '../words/amounts.js';
import type { ScheduleView } from './view.types.js';

/** A step that does not go evenly into its field is no rhythm: every 45 minutes would be 0:45 and 1:30. */
function withUnevenStepsListed(cron: string): string {
  const expression = readExpression(cron);
  if (!expression || cron.startsWith('@')) return expression?.portable ?? cron;
  const texts = FIELDS.map(({ name, min, max }) => {
    const { text, values } = expression.fields[name];
    const step = Number(/^(?:\*|\w+)\/(\d+)$/.exec(text)?.[1] ?? 1);
    return step === 1 || values.length * step === max - min + 1 ? text : values.join(',');
  });
  return texts.join(' ');
}

const describeCron = memoize((cron) => {
  try {
    const plain = withUnevenStepsListed(cron.replace(/\s+/g, ' '));
    const words = cronInWords(plain, { use24HourTimeFormat: true });
    return /^At [\d:]+$/.test(words) ? `${words}, every day` : words;
  } catch {
    // The scheduler reads a few forms that cronstrue does not.
    return cron;
  }
});

export function scheduleInWords({ cron, everyMs }: Schedule): string {
  if (cron !== undefined) return describeCron(cron);
  const unit = wholeUnit(everyMs);
  return `Every ${everyMs === unit.ms ? unit.long : plural(everyMs / unit.ms, unit.long)}`;
}

export function toScheduleView(schedule: Schedule | undefined): ScheduleView | undefined {
  return schedule && { ...schedule, words: scheduleInWords(schedule) };
}
