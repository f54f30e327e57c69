// Boots an app whose task is on a singleton, and one whose task is on a request-scoped provider, and prints how each went.
import { Scope } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { ExclusiveCron, TaskLockModule } from 'nestjs-task-lock';
import { MemoryTaskStore } from 'nestjs-task-lock/testing';

class Jobs {
  @ExclusiveCron('job') async run() {}
}

async function boot(scope: Scope) {
  const app = await Test.createTestingModule({
    imports: [TaskLockModule.forRoot({ store: new MemoryTaskStore() })],
    providers: [{ provide: Jobs, useClass: Jobs, scope }],
  }).compile();
  return app.init().then(
    () => 'booted',
    ({ code, message }) => ({ code, message }),
  );
}

const report = { plain: await boot(Scope.DEFAULT), scoped: await boot(Scope.REQUEST) };
process.stdout.write(JSON.stringify(report), () => process.exit());
