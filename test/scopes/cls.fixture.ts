// Schedules a task for each tenant from inside a caller's store, lets them overlap, and prints the tenants that each saw.
import { setImmediate as turn } from 'node:timers/promises';
import { Inject, Injectable, Scope } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { ClsModule, ClsService, InjectableProxy } from 'nestjs-cls';
import { ExclusiveCron, TaskHandler, TaskLockModule, TaskManager, WorkerPool } from 'nestjs-task-lock';
import { MemoryTaskStore } from 'nestjs-task-lock/testing';

const TENANTS = 12;
const report = { runs: {}, inherited: [], direct: undefined };

@InjectableProxy()
class Tenant {
  readonly name: string;
  constructor(@Inject(ClsService) cls: ClsService) {
    this.name = cls.get('tenant');
  }
}

@Injectable({ scope: Scope.REQUEST })
class Jobs {
  private readonly builtFor: string;
  constructor(
    @Inject(ClsService) private readonly cls: ClsService,
    @Inject(Tenant) private readonly tenant: Tenant,
    @Inject(WorkerPool) private readonly pool: WorkerPool,
  ) {
    this.builtFor = cls.get('tenant');
  }

  @TaskHandler('report', { maxPerInstance: 4 }) async report(run) {
    const seen = [this.builtFor];
    await this.pool.forEach([1, 2, 3], async () => {
      await turn();
      seen.push(this.cls.get('tenant'));
    });
    report.runs[run.input] = [...seen, this.tenant.name];
  }

  @ExclusiveCron('direct') async direct() {
    return this.cls.get('tenant');
  }
}

const lock = TaskLockModule.forRootAsync({
  inject: [ClsService],
  useFactory: (cls: ClsService) => ({
    store: new MemoryTaskStore(),
    pool: { concurrency: 2 },
    around: (run, next) =>
      cls.run(async () => {
        if (cls.has('tenant')) report.inherited.push(cls.get('tenant'));
        cls.set('tenant', run.input);
        await cls.proxy.resolve();
        return next();
      }),
  }),
});
const imports = [ClsModule.forRoot({ global: true }), ClsModule.forFeature(Tenant), lock];
const app = await (await Test.createTestingModule({ imports, providers: [Jobs] }).compile()).init();
const [cls, tasks] = [app.get(ClsService), app.get(TaskManager)];

let finished = 0;
const done = new Promise<void>((resolve) =>
  tasks.events.subscribe(({ type }) => type === 'finished' && ++finished === TENANTS + 1 && resolve()),
);
await cls.run(async () => {
  cls.set('tenant', 'caller');
  for (let index = 0; index < TENANTS; index++)
    await tasks.schedule(`t${index}`, { handler: 'report', at: new Date(), input: `tenant ${index}` });
  report.direct = await (await app.resolve(Jobs)).direct();
});
await done;
await app.close();
process.stdout.write(JSON.stringify(report), () => process.exit());
