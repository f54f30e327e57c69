// The server's share of `health()`. It goes by the text of `lock_state`, because PostgreSQL before 16 cannot try to
// parse JSON without failing the statement. A healthy row that gets through costs only its reading.
import { PROBLEM_MARKS } from '../../../core/views/problems.js';
import { handlerMark } from '../../../core/row-marks.js';
import type { ScanFilter } from '../../../core/store/task-store.js';
import { IS_EDITED, type Layout } from './layout.js';
import { isOneOff } from './poll-rows.js';

const IS_CUT_SHORT = `length(replace(lock_state, '{', '')) <> length(replace(lock_state, '}', ''))`;

export function isSuspect(
  layout: Layout,
  { liveBootIds, liveHandlers = [] }: NonNullable<ScanFilter['suspects']>,
): string {
  const { dialect } = layout;
  const { now } = dialect;
  const has = (text: string): string => layout.stateHas(text);
  const numberOf = (field: string): string => dialect.numberAfter('lock_state', `"${field}":`);
  const hosted = liveBootIds
    ?.map((bootId) => `"bootId":"${bootId}"`)
    .concat(liveHandlers.map(handlerMark))
    .map(has);
  const lastSuccessAt = `CASE WHEN ${has('"lastSuccessAt":')} THEN ${numberOf('lastSuccessAt')} ELSE ${numberOf('declaredAt')} END`;
  const isDue = `lock_wake_at <= ${now}`;
  const taskHasProblem = [
    isDue,
    IS_EDITED,
    `value = '1' AND (lock_time IS NULL OR time <> lock_time)`,
    ...PROBLEM_MARKS.map(has),
    ...(hosted ? [`NOT (${['1 = 0', ...hosted].join(' OR ')})`] : []),
    `${has('"maxSuccessAgeMs":')} AND ${lastSuccessAt} + ${numberOf('maxSuccessAgeMs')} < ${now}`,
    `${numberOf('sequence')} / 1000 > ${now}`,
    IS_CUT_SHORT,
  ];
  // A row with no declaration may have lost it.
  const otherIsDamaged = [has('"hosts":'), `NOT (${has('"sequence":')})`, isDue, IS_CUT_SHORT];
  const any = (conditions: string[]): string => conditions.map((it) => `(${it})`).join(' OR ');
  return (
    `value IS NULL OR value NOT IN ('0', '1') OR lock_state NOT LIKE '{%}' OR CASE WHEN ${isOneOff(layout)} THEN 1 = 0 ` +
    `WHEN ${has('"declaration":')} THEN ${any(taskHasProblem)} ELSE ${any(otherIsDamaged)} END`
  );
}
