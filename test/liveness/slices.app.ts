// The jobs of test/e2e, and one that works in synchronous slices.
import { TaskLockService } from 'nestjs-task-lock';
import { finish, type Job, perform, providersFor } from '../e2e/fixtures/jobs.js';
import { bootInstance, config, record } from '../e2e/harness/app.js';
import { workInSlices } from '../support/slices.js';

await bootInstance({ providers: providersFor(config.jobs) }, (app) => {
  const locks = app.get(TaskLockService);
  return {
    finish,
    runExclusive: (key: string, job: Job) => locks.runExclusive(key, (run) => perform(run, job), job.options),
    workInSlices: (sliceMs: number, count: number, options?: Job['options']) =>
      locks.runExclusive(
        'sliced',
        async (run) => {
          await perform(run, {});
          await workInSlices(sliceMs, count, () => record('slice'));
          return run.signal.aborted ? 'aborted' : 'kept';
        },
        options,
      ),
  };
});
