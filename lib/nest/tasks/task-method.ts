import type { DeclaredTask } from '../../engine/run/declared-task.js';
import type { NestTimer } from '../internals/timer-marks.js';

/** The method of a provider in which discovery found a task. */
export interface TaskMethod {
  task: DeclaredTask;
  instance: object;
  property: string | symbol;
  /** Its `@Cron` or `@Interval`. */
  timer?: NestTimer;
  /** About its further timers, which have no effect. */
  warnings: string[];
}
