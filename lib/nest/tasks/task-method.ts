import type { DeclaredTask } from '../../engine/run/declared-task.js';
import type { Wiring } from '../decorators/wiring.js';
import type { NestTimer } from '../internals/timer-marks.js';

/** The method of a provider in which discovery found a task. */
export interface TaskMethod {
  task: DeclaredTask;
  /** For a scoped provider, its placeholder. */
  instance: object;
  property: string | symbol;
  /** A direct call, for Nest's `fireOnTick`. */
  call: (wiring: Wiring) => unknown;
  /** Its `@Cron` or `@Interval`. */
  timer?: NestTimer;
  /** About its further timers, which have no effect. */
  warnings: string[];
}
