import { Injectable } from '@nestjs/common';
import { TaskHandler, type TaskHandlerOptions, type TaskRun } from 'nestjs-task-lock';

/** A provider for each handler, all of which do `job`. */
export function handlerProviders(
  handlers: Record<string, TaskHandlerOptions>,
  job: (run: TaskRun) => unknown,
) {
  return Object.entries(handlers).map(([name, options]) => {
    @Injectable()
    class HandlerProvider {
      @TaskHandler(name, options)
      async run(run: TaskRun) {
        await job(run);
      }
    }
    return HandlerProvider;
  });
}
