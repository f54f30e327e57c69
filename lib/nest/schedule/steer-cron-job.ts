import { asTyped, resolveSchedule, zoneOf } from '../../core/schedule/schedule.js';
import type { ResolvedSchedule } from '../../core/row/task-row.js';
import { hostTimeZone, offsetMinutes } from '../../core/schedule/time-zone.js';
import { type CronJob, type CronTime, cronTimeClassOf } from '../internals/cron-job.js';
import { cronFieldsOf } from './nest-schedule.js';
import type { TimerControls } from './timer-controls.js';

/** Makes the job in Nest's `SchedulerRegistry` act on the task, in place of a timer of its own. */
export function steerCronJob(job: CronJob, controls: TimerControls): void {
  const DateTime = job.nextDate().constructor as unknown as {
    fromMillis(time: number, options: { zone?: string }): unknown;
  };
  const nextDates = (count = 0): unknown[] => {
    const zone = zoneOf(controls.schedule)?.replace(/^[+-]/, 'UTC$&');
    return controls.nextTicks(count).map((tick) => DateTime.fromMillis(tick, { zone }));
  };
  showSchedule(job, controls.schedule);
  Object.assign(job, {
    start: (): void => controls.switchTo(true),
    stop: (): void => controls.switchTo(false),
    setTime: (time: CronTime): void => {
      const fields = cronFieldsOf({ ...time, cronTime: time.source });
      controls.reschedule(resolveSchedule(fields, hostTimeZone()));
      job.cronTime = time;
    },
    nextDate: (): unknown => nextDates(1)[0],
    nextDates,
    lastDate: (): Date | null => controls.lastStartedAt ?? null,
  });
  // Version 3 of the `cron` package calls it `running`.
  for (const name of ['isActive', 'running'])
    Object.defineProperty(job, name, { get: () => controls.isOn() });
}

function showSchedule(job: CronJob, schedule: ResolvedSchedule): void {
  if (!('cron' in schedule)) return;
  const { cron, timeZone } = schedule;
  const CronTime = cronTimeClassOf(job);
  const offset = offsetMinutes(timeZone);
  try {
    job.cronTime = new CronTime(cron.replaceAll('?', '*'), offset === undefined ? timeZone : null, offset);
  } catch {
    // The `cron` package cannot read L, W or #. It times nothing here, so the text is all that it needs.
  }
  job.cronTime.source = asTyped(schedule).cron;
}
