import { isDeepStrictEqual } from 'node:util';
import { CronTime } from 'cron';
import { CronPattern } from 'croner';
import { checkDependency } from '../../dependency-change.js';
import { CRONER_OPTIONS, cronerValues, FIELDS, plainValues } from './expression.js';

const FINDING = 'it keeps the fields of an expression in another way, so tasks could run at the wrong times';

/** Each field has values of its own, and each starts at its least, so that a swap or a shift would show. */
const EXPRESSION = '0,9 0-2 0/10 1,31 JAN-APR 0,6';
const VALUES = [
  [0, 9],
  [0, 1, 2],
  [0, 10, 20],
  [1, 31],
  [1, 2, 3, 4],
  [0, 6],
];

/**
 * An expression is read from the undocumented fields of both libraries, and one that either fails to read is left to
 * the other. So if those fields changed, schedules would move with no error.
 */
export function checkCronLibraries(): void {
  const pattern = (text: string): CronPattern => new CronPattern(text, undefined, CRONER_OPTIONS);
  checkDependency('cron', FINDING, () => {
    const time = new CronTime(EXPRESSION, null, 0);
    return isDeepStrictEqual(
      FIELDS.map((field) => plainValues(time, field)),
      VALUES,
    );
  });
  checkDependency('croner', FINDING, () => {
    const read = pattern(EXPRESSION);
    const expandsNames = pattern('@daily').pattern === '0 0 * * *';
    return (
      expandsNames &&
      isDeepStrictEqual(
        FIELDS.map((field) => cronerValues(read, field)),
        VALUES,
      )
    );
  });
}
