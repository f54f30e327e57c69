// The main.ts that the README leaves to the reader. readme-example.mjs writes app.module.ts.
import { NestFactory } from '@nestjs/core';
import { TaskManager } from 'nestjs-task-lock';
import { report } from '../settings.js';
import { AppModule } from './app.module.js';

interface Call {
  id: string;
  method: 'pause' | 'get' | 'history';
  args: [string];
}

async function bootstrap(): Promise<void> {
  const app = await NestFactory.create(AppModule, { logger: ['error', 'warn'] });
  app.enableShutdownHooks();
  await app.listen(0, '127.0.0.1');
  process.on('message', ({ id, method, args }: Call) => {
    const tasks = app.get(TaskManager);
    tasks[method](...args).then(
      (result: unknown) => report('answer', { id, result }),
      ({ code, message }) => report('answer', { id, error: { code, message } }),
    );
  });
  report('booted');
}

process.on('disconnect', () => process.exit(1));
void bootstrap();
