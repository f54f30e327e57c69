import type { Provider } from '@nestjs/common';
import type * as Schedule from '@nestjs/schedule';

export type SchedulePackage = Pick<typeof Schedule, 'Cron' | 'Interval' | 'Timeout' | 'ScheduleModule'>;

/** Provides `@nestjs/schedule`, or `null` if it does not load. */
export const SCHEDULE_PACKAGE: unique symbol = Symbol.for('nestjs-task-lock:schedule-package');

/**
 * Not a plain import: for an app that never uses the package, npm may have added a version that its jest cannot load.
 * An app that does use it has loaded it already.
 */
export const schedulePackageProvider: Provider = {
  provide: SCHEDULE_PACKAGE,
  async useFactory(): Promise<SchedulePackage | null> {
    try {
      // Nest looks for hooks and methods in whatever a provider gives, so this is a plain object.
      const { Cron, Interval, Timeout, ScheduleModule } = await import('@nestjs/schedule');
      return { Cron, Interval, Timeout, ScheduleModule };
    } catch {
      return null;
    }
  },
};

/** The method as a class would hold it under this decorator, which a tracer may have made to wrap it. */
export function decorated(decorator: MethodDecorator, method: () => unknown = () => {}): () => unknown {
  const descriptor = { value: method, configurable: true, writable: true };
  return Reflect.decorate([decorator], { method }, 'method', descriptor).value as () => unknown;
}
