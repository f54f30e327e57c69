import { ConsoleLogger, Logger, type LoggerService } from '@nestjs/common';
import type { RunLogLevel } from '../../core/run.types.js';
import { invalidOption, readChoice, readFields } from '../../core/options/values.js';
import { runContext } from '../../engine/run/run-context.js';
import { messageOf } from './log-message.js';

const LEVELS: readonly RunLogLevel[] = ['verbose', 'debug', 'log', 'warn', 'error', 'fatal'];

/**
 * A logger for `app.useLogger` that passes everything on to `logger`. What it gets inside a run also goes to that run's
 * log: the message alone, and no other field of any object.
 *
 * @param options `level` is the lowest that is copied. Default: `'log'`.
 */
export function withRunLog<T extends LoggerService = ConsoleLogger>(
  logger: T = new ConsoleLogger() as LoggerService as T,
  options: { level?: RunLogLevel } = {},
): T {
  // Nest's `Logger` hands each line to the app's logger, which would be this one again.
  if (typeof logger?.log !== 'function' || logger instanceof Logger) {
    const name = (logger as object | null)?.constructor?.name ?? logger;
    throw invalidOption(
      'The logger given to withRunLog',
      name,
      'one that writes by itself, such as new ConsoleLogger()',
    );
  }
  const { level: lowest = 'log' } = readFields('the options of withRunLog', options, ['level']);
  const copied = LEVELS.slice(LEVELS.indexOf(readChoice('level', lowest, LEVELS)));
  return new Proxy(logger, {
    get(target, name): unknown {
      const member: unknown = Reflect.get(target, name);
      if (typeof member !== 'function' || name === 'constructor') return member;
      const level = copied.find((each) => each === name);
      return (...args: unknown[]): unknown => {
        if (level) runContext.getStore()?.addLine(level, messageOf(args));
        return member.apply(target, args);
      };
    },
  });
}
