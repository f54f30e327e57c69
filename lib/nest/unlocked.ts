import { valueOf } from '../engine/perform.js';
import { type Job, Run } from '../engine/run.js';
import { WorkerPool } from '../pool/worker-pool.js';
import { type TaskStatement, wire } from './wiring.js';

/** Makes the decorated methods of one object run with no app and no lock, each call in a run of its own. */
export function runUnlocked(provider: object, newRun: (key: string) => Run): void {
  const pool = new WorkerPool();
  const runWithoutLock = async <T>({ key }: TaskStatement, job: Job<T>): Promise<T> => {
    const enclosing = Run.around().find((run) => run.view.key === key);
    return enclosing ? enclosing.join(job) : valueOf<T>(await newRun(key).execute(job));
  };
  wire(provider, {
    runWithoutLock,
    runExclusive: async (task, job) => ({ ran: true, value: await runWithoutLock(task, job) }),
    // With no module there are no names to check, and no sizes.
    pool: () => pool,
  });
}
