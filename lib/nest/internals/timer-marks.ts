// Reads what the decorators of @nestjs/schedule leave on a method. The package does not export the keys.
import { isDeepStrictEqual } from 'node:util';
import { dependencyChanged } from '../../core/dependency-change.js';
import { decorated, type SchedulePackage } from './schedule-package.js';

const TIMER_TYPES = { cron: 1, timeout: 2, interval: 3 };
const OPTION_KEYS = {
  cron: 'SCHEDULE_CRON_OPTIONS',
  timeout: 'SCHEDULE_TIMEOUT_OPTIONS',
  interval: 'SCHEDULE_INTERVAL_OPTIONS',
};

export interface NestCronOptions {
  cronTime?: unknown;
  timeZone?: unknown;
  utcOffset?: unknown;
  disabled?: boolean;
  initialDelay?: unknown;
}

/** What `@Cron` or `@Interval` says. */
export type NestTimer = { name?: string } & (
  ({ kind: 'cron' } & NestCronOptions) | { kind: 'interval'; timeout?: unknown }
);

/** From the first of a method's forms that has one. */
export function readNestTimer(layers: unknown[]): NestTimer | undefined {
  for (const layer of layers) {
    if (typeof layer !== 'function') continue;
    const read = <T>(key: string): T => Reflect.getMetadata(key, layer) as T;
    const type = read<number | undefined>('SCHEDULER_TYPE');
    const name = read<string | undefined>('SCHEDULER_NAME');
    if (type === TIMER_TYPES.cron) return { ...read<object>(OPTION_KEYS.cron), kind: 'cron', name };
    if (type === TIMER_TYPES.interval) {
      return { ...read<object>(OPTION_KEYS.interval), kind: 'interval', name };
    }
  }
  return undefined;
}

/** What one `@Cron`, `@Interval` or `@Timeout` has left on a method. */
export interface TimerMark {
  kind: keyof typeof TIMER_TYPES;
  /** One object for each use of a decorator, which wrappers copy along. */
  options: { cronTime?: unknown; timeout?: unknown };
  /** The last to be applied is the only one that Nest follows. */
  isLast: boolean;
}

/** Of several decorators of one kind on the same function, only the last leaves a mark. */
export function readTimerMarks(layer: unknown): TimerMark[] {
  if (typeof layer !== 'function') return [];
  return (['cron', 'interval', 'timeout'] as const).flatMap((kind) => {
    const options = Reflect.getMetadata(OPTION_KEYS[kind], layer) as TimerMark['options'] | undefined;
    return options
      ? [{ kind, options, isLast: Reflect.getMetadata('SCHEDULER_TYPE', layer) === TIMER_TYPES[kind] }]
      : [];
  });
}

/** A `@Cron` that we cannot read would be left to Nest's own timer, which calls it on every instance. */
export function checkTimerMarks({ Cron, Interval, Timeout }: SchedulePackage): void {
  const cron = { name: 'probe', timeZone: 'UTC', utcOffset: 60, disabled: true, initialDelay: 1 };
  const has = (found: object | undefined, wanted: object): boolean =>
    isDeepStrictEqual({ ...found }, { ...found, ...wanted });
  // The types allow a zone or an offset, but the decorator only notes them.
  const withCron = decorated(Cron('0 5 * * *', cron as never));
  const holds =
    has(readNestTimer([withCron]), { kind: 'cron', cronTime: '0 5 * * *', ...cron }) &&
    has(readNestTimer([decorated(Interval('probe', 5))]), { kind: 'interval', name: 'probe', timeout: 5 }) &&
    has(readTimerMarks(decorated(Timeout(5)))[0], { kind: 'timeout', isLast: true });
  if (holds) return;
  throw dependencyChanged(
    '@nestjs/schedule',
    'its decorators mark a method in another way, so its own timer would run locked jobs on every instance (if a ' +
      'test mocks them, give TaskLockModule the option enabled: false instead)',
  );
}
