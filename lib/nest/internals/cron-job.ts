// The job that Nest keeps for a `@Cron`. It comes from Nest's copy of the `cron` package, which may be another version
// than ours.
import { checkDependency } from '../../core/dependency-change.js';

export interface CronTime {
  source: unknown;
  timeZone?: string;
  utcOffset?: number;
}

export interface CronJob {
  cronTime: CronTime;
  nextDate(): { setZone(zone: string): unknown };
}

type CronTimeClass = new (source: string, timeZone: string | null, utcOffset?: number) => CronTime;

export function cronTimeClassOf(job: CronJob): CronTimeClass {
  return job.cronTime.constructor as CronTimeClass;
}

/** `setTime()` is given a `CronTime`, whose fields are not documented. Without its zone, the host's would be used. */
export function checkCronJob(job: CronJob): void {
  const finding = 'its cron jobs keep their time in another way, so setTime() could store a wrong schedule';
  checkDependency('@nestjs/schedule', finding, () => {
    const CronTime = cronTimeClassOf(job);
    const { source, timeZone } = new CronTime('0 5 * * *', 'UTC');
    const { utcOffset } = new CronTime('0 5 * * *', null, 60);
    return source === '0 5 * * *' && timeZone === 'UTC' && utcOffset === 60;
  });
}
