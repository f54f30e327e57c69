import { quote } from '../../core/text.js';
import { readTimerMarks, type TimerMark } from '../internals/timer-marks.js';

const DECORATORS = { cron: '@Cron', interval: '@Interval', timeout: '@Timeout' };

/**
 * A warning for each of a method's timers that nothing will follow, as far as they can be seen.
 *
 * @param layers The forms of the method, outermost first.
 */
export function droppedTimers(layers: unknown[]): string[] {
  const marks = layers.flatMap(readTimerMarks);
  // We take the first schedule that we find. Without one, Nest looks at the outermost form alone.
  const followed =
    marks.find(({ kind, isLast }) => isLast && kind !== 'timeout') ??
    readTimerMarks(layers[0]).find(({ isLast }) => isLast);
  const cause = followed
    ? `a method has one timer, and this one follows ${describe(followed)}. Move it to a method of its own.`
    : "a decorator above it replaces the method without copying Nest's metadata. Move it to the top.";
  const dropped = marks.filter(({ options }) => options !== followed?.options).map(describe);
  return [...new Set(dropped)].map((timer) => `${timer} has no effect, because ${cause}`);
}

function describe({ kind, options }: TimerMark): string {
  return `${DECORATORS[kind]}(${quote(options.cronTime ?? options.timeout)})`;
}
