// The part of app.ts that has a task which keeps running, and sends broadcasts.
import { once } from 'node:events';
import type { TaskManager } from 'nestjs-task-lock';
import { preciseNow } from '../harness/serve.mjs';

export function alwaysCommands(manager: TaskManager, close: () => Promise<void>) {
  let startedAt: number | undefined;
  return {
    async keepRunning() {
      // As `enableShutdownHooks` does, but the process stays to be stopped like any other.
      process.once('SIGTERM', () => void close());
      const job = ({ signal }) => ((startedAt = preciseNow()), once(signal, 'abort'));
      await manager.register('feed', job, { keepRunning: true });
      return process.pid;
    },
    keptSince: () => startedAt,
    async timeBroadcast(instances: number) {
      const calledAt = performance.now();
      const records = await manager.broadcast('empty');
      const succeeded = records.filter(({ status }) => status === 'succeeded').length;
      if (succeeded !== instances) throw new Error(`A broadcast succeeded on ${succeeded} instances`);
      return performance.now() - calledAt;
    },
  };
}
