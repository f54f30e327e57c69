// Why an expression is refused. Each text follows "The cron expression …".
import { quote } from '../../text.js';
import {
  type Field,
  FIELDS,
  isDayImpossible,
  readExpression,
  readField,
  splitFields,
  WEEKDAY,
} from './expression.js';

export const EXAMPLE = 'Use five or six fields, such as "0 5 * * *" for 05:00 daily.';
const AWS_FORM =
  'AWS writes minute, hour, day, month, weekday and year, whereas six fields here start with the second.';
const PRESETS = '@yearly, @monthly, @weekly, @weekdays, @weekends, @daily, @hourly, @minutely or @secondly';
const FULL_NAME =
  /\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|sun|mon|tue|wed|thu|fri|sat)(?!l\b)[a-z]+/i;

/** Forms that other schedulers take, and what comes of copying. The first that fits is the cause. */
const FOREIGN_FORMS: [RegExp, (found: string) => string][] = [
  [
    /[\p{C}\p{Default_Ignorable_Code_Point}]/u,
    (found) =>
      `has the invisible character ${codeOf(found)}. Type the expression again, rather than paste it.`,
  ],
  [/^["'`“‘].*["'`”’]$/, () => 'has quotes around it. Remove them.'],
  [
    /\b(CRON_)?TZ ?=| ((UTC|GMT)?[+-]\d\d?:\d\d|(UTC|GMT)([+-]\d+)?|[a-z]{4,}\/[a-z][\w/+-]+)$/i,
    () => 'has a time zone in it. Leave only the fields, and give the zone as timeZone.',
  ],
  [
    /^(@?every\b|rate ?\()/i,
    () =>
      'is an interval. Give it as everyMs, such as 300000 for 5 minutes, or in cron_override as "@every 300000ms".',
  ],
  [/^cron ?\(/i, () => `is in AWS's form. ${AWS_FORM} Remove "cron(", ")" and the year.`],
  [
    /^@reboot$/i,
    () => "is not a schedule. To run a job at boot, use Nest's @Timeout or TaskManager.trigger().",
  ],
  [/^@/, () => `is not a known name. Use five or six fields, or one of ${PRESETS}.`],
  [/(^| )(#|\/\/)/, () => 'has a comment in it. Leave only the fields.'],
  [
    /^(\S+ ){5,}(\.?\/[a-z]|(?!\w{3,6}day)[a-z]{4,})/i,
    () => 'ends in a command, as a line of a crontab does. Leave only the fields.',
  ],
  [/[,/-] | [,-]/, () => 'has a space inside a field. Remove it, as in "1,3" or "1-5".'],
  [/[^a-z\d*?,/#+ -]/iu, (found) => `has the character ${quote(found)}. ${EXAMPLE}`],
];

/** For an expression that cannot be read. */
export function whyInvalid(cron: string): string {
  for (const [form, explain] of FOREIGN_FORMS) {
    const [found] = form.exec(cron) ?? [];
    if (found) return explain(found);
  }
  const texts = cron.split(' ');
  if ((texts.length === 7 && /^[\d*?]/.test(texts[6]!)) || (texts.length === 6 && /^\d{4}/.test(texts[5]!))) {
    return 'is not valid: its last field is a year, and a schedule has none. Remove it, and check the year in the job.';
  }
  if (texts.length !== 5 && texts.length !== 6) {
    return `is not valid: it has ${texts.length} field${texts.length === 1 ? '' : 's'}. ${EXAMPLE}`;
  }
  const fields = splitFields(cron);
  const field = FIELDS.find((each) => !readField(each, fields[each.name]))!;
  const text = fields[field.name];
  return (
    misplacedQuestionMark(cron) ??
    `is not valid: its ${field.name} field, ${quote(text)}, ${fieldProblem(field, text)}`
  );
}

function fieldProblem(field: Field, text: string): string {
  const [name] = FULL_NAME.exec(text) ?? [];
  if (name) return `has the name ${quote(name)}. Use its first three letters, ${quote(name.slice(0, 3))}.`;
  if (field.name === 'weekday' && /^l$/i.test(text)) return 'is Saturday in Quartz. Write "SAT".';
  if (field.name === 'day' && /^l-\d/i.test(text)) {
    return 'counts back from the last day, as Quartz can. List the days that it may be, and check the date in the job.';
  }
  if (/\/0+(,|$)/.test(text)) return 'has a step of 0. Use one of at least 1.';
  for (const [, low, high] of text.matchAll(/(\w+)-(\w+)/g)) {
    const [from = NaN, to = NaN] = [low!, high!].map((end) => readField(field, end)?.values[0]);
    if (from > to)
      return `runs backwards. Write two ranges, such as "${from}-${field.max},${field.min}-${to}".`;
  }
  const range = field.name === 'weekday' ? '0 to 7, or SUN to SAT' : `${field.min} to ${field.max}`;
  return `must be * or values from ${range}, alone or in lists, ranges and steps. ${EXAMPLE}`;
}

/** For a valid expression that may run at other times than its author meant. */
export function whyMistaken(cron: string): string | undefined {
  if (!isDayImpossible(readExpression(cron)!.fields))
    return misplacedQuestionMark(cron) ?? quartzWeekday(cron);
  return 'has a day that its months do not have, so it would follow its weekday field and run on all their days. Correct the day.';
}

/** It is read as `*`, which makes AWS's `0 12 * * ? *` hourly. */
function misplacedQuestionMark(cron: string): string | undefined {
  if (!cron.includes('?')) return undefined;
  const fields = splitFields(cron);
  const name = (['second', 'minute', 'hour', 'month'] as const).find((each) => fields[each].includes('?'));
  return (
    name &&
    `has "?" in its ${name} field, but "?" belongs in a day field. ${AWS_FORM} If it comes from AWS, remove ` +
      'the year, so that "0 12 * * ? *" becomes "0 12 * * ?". Otherwise write "*".'
  );
}

/** A `?` shows that the expression may come from Quartz, which numbers the weekdays differently. */
function quartzWeekday(cron: string): string | undefined {
  if (!cron.includes('?')) return undefined;
  const { weekday } = splitFields(cron);
  if (/(?<![#/\d])\d/.test(weekday)) {
    return (
      'has "?" and a weekday as a number. In Quartz and AWS 1 is Sunday, but here, as in Spring, 1 is Monday, so ' +
      'an expression from there would run a day late. Name the days, such as "MON-FRI".'
    );
  }
  const step = weekday.split(',').find(stepsOnToSunday);
  return (
    step &&
    `has "?" and the step ${quote(step)}. In Quartz and AWS that ends on Saturday, but here it would go on to ` +
      'Sunday. List the days, such as "MON,WED,FRI".'
  );
}

function stepsOnToSunday(text: string): boolean {
  return /^(?!sun)[a-z]{3}\//i.test(text) && readField(WEEKDAY, text)?.values[0] === 0;
}

function codeOf(character: string): string {
  return `U+${character.codePointAt(0)!.toString(16).toUpperCase().padStart(4, '0')}`;
}
