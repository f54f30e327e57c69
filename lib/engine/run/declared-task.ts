import type { HandlerSettings } from '../../core/options/stored-options.js';
import type { TaskSettings } from '../../core/options/task-options.js';
import type { Job } from './run.js';

/** A task whose code this instance has, with its options checked. A decorator, a `CronTask` and `register` each make one. */
export interface DeclaredTask extends TaskSettings {
  key: string;
  /** Where it comes from, for messages: `Class.method`. */
  label: string;
  job: Job;
}

/** The code for stored tasks that this instance has under a name. */
export interface DeclaredHandler extends HandlerSettings {
  label: string;
  job: Job;
}
