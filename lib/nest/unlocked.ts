import { valueOf } from '../engine/perform.js';
import { type Job, Run } from '../engine/run.js';
import type { ExclusiveResult } from '../core/task.types.js';
import { type TaskStatement, wire } from './wiring.js';

/** Makes the decorated methods of one object run with no app and no lock, each call in a run of its own. */
export function runUnlocked(provider: object, newRun: (key: string) => Run): void {
  wire(provider, {
    async runExclusive<T>({ key }: TaskStatement, job: Job<T>): Promise<ExclusiveResult<T>> {
      const enclosing = Run.around().find((run) => run.view.key === key);
      return {
        ran: true,
        value: enclosing ? await enclosing.join(job) : valueOf<T>(await newRun(key).execute(job)),
      };
    },
  });
}
