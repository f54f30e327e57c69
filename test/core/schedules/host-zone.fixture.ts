// Prints what a daily job at 05:00 comes to on this host. Node takes its zone from `TZ` only outside jest.
import { resolveTaskOptions } from '../../../lib/core/options/task-options.js';
import { nextTick } from '../../../lib/core/schedule/ticks.js';

function report(timeZone?: string) {
  const { declaration, warnings } = resolveTaskOptions({ cron: '0 5 * * *', timeZone }, 1000);
  const schedule: any = declaration.schedule;
  const time = new Date(nextTick(schedule, Date.now())).toTimeString().slice(0, 5);
  return { time, timeZone: (schedule.typed ?? schedule).timeZone, warnings };
}

console.log(JSON.stringify({ none: report(), local: report('local'), named: report('UTC') }));
