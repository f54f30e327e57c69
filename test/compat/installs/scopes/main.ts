// Scoped providers and `around` on this app's Nest, in runs and in a real request. It prints what each of them saw.
import { AsyncLocalStorage } from 'node:async_hooks';
import { Controller, Get, Inject, Injectable, Module, Scope } from '@nestjs/common';
import { type ContextId, ContextIdFactory, NestFactory, REQUEST } from '@nestjs/core';
import { Cron, Interval, ScheduleModule } from '@nestjs/schedule';
import {
  CronTask,
  currentRun,
  ExclusiveCron,
  TaskHandler,
  TaskLockModule,
  TaskManager,
  type TaskRun,
} from 'nestjs-task-lock';
import { MemoryTaskStore } from 'nestjs-task-lock/testing';

type RunOrRequest = Partial<TaskRun> & { url?: string };

const storage = new AsyncLocalStorage<string>();
const seen: Record<string, unknown> = {};
const logs: unknown[] = [];
const tenants = new Map<unknown, ContextId>();
let connections = 0;

ContextIdFactory.apply({
  attach(contextId, request) {
    const tenant = (request as RunOrRequest).input ?? 'none';
    if (!tenants.has(tenant)) tenants.set(tenant, ContextIdFactory.create());
    return {
      resolve: (info) => (info.isTreeDurable ? tenants.get(tenant)! : contextId),
      payload: { tenant },
    };
  },
});

@Injectable({ scope: Scope.REQUEST })
class Context {
  constructor(@Inject(REQUEST) readonly request: RunOrRequest) {
    if (request.input === 'unknown') throw new Error('No such tenant.');
  }

  note(): void {
    const run = currentRun();
    const isOwn =
      this.request === run && ContextIdFactory.getByRequest(run) === ContextIdFactory.getByRequest(run);
    seen[run.key] = isOwn && storage.getStore() === run.id;
  }
}

@Injectable({ scope: Scope.REQUEST, durable: true })
class Connection {
  readonly number = ++connections;
  constructor(@Inject(REQUEST) readonly payload: object) {}
}

@Injectable()
class Jobs {
  constructor(@Inject(Context) private readonly context: Context) {}

  @Cron('* * * * * *')
  @ExclusiveCron('cron')
  async cron(): Promise<void> {
    this.context.note();
  }

  @ExclusiveCron('direct')
  async direct(): Promise<string> {
    return `${currentRun().key} for ${this.context.request.url}`;
  }
}

@Injectable({ scope: Scope.REQUEST })
class Reports {
  constructor(
    @Inject(Context) private readonly context: Context,
    @Inject(Connection) private readonly connection: Connection,
  ) {}

  @TaskHandler('report')
  report(run: TaskRun): void {
    const { number, payload } = this.connection;
    seen[run.key] = { isOwn: this.context.request === run, number, payload };
  }
}

@Injectable({ scope: Scope.TRANSIENT })
class Transient {
  private runs = 0;

  @Interval(1000)
  @ExclusiveCron('interval')
  async interval(): Promise<void> {
    seen.interval = ++this.runs === 1;
  }
}

@Injectable({ scope: Scope.REQUEST })
class Sweep extends CronTask<number> {
  constructor(
    @Inject('everyMs') everyMs: number,
    @Inject(Context) private readonly context: Context,
  ) {
    super('sweep', { everyMs });
  }

  protected findTaskList(): number[] {
    return [1];
  }

  protected doOneTask(): void {
    this.context.note();
  }
}

@Controller()
class Routes {
  constructor(@Inject(Jobs) private readonly jobs: Jobs) {}

  @Get('call')
  call(): Promise<string> {
    return this.jobs.direct();
  }
}

@Module({
  imports: [
    ScheduleModule.forRoot(),
    TaskLockModule.forRoot({
      store: new MemoryTaskStore(),
      around: (run, next) => storage.run(run.id, next),
    }),
  ],
  controllers: [Routes],
  providers: [Context, Connection, Jobs, Reports, Transient, Sweep, { provide: 'everyMs', useValue: 1000 }],
})
class AppModule {}

async function main(): Promise<void> {
  const keep = (message: unknown): void => void logs.push(message);
  const app = await NestFactory.create(AppModule, { logger: { log() {}, warn: keep, error() {} } });
  await app.listen(0, '127.0.0.1');
  const tasks = app.get(TaskManager);
  const finished = (key: string): Promise<void> =>
    new Promise((resolve) =>
      tasks.events.subscribe((event) => {
        if (event.type !== 'finished' || event.key !== key) return;
        if (event.record.error) seen[key] = event.record.error.message;
        resolve();
      }),
    );
  const ticks = Promise.all(['cron', 'interval', 'sweep'].map(finished));
  for (const [key, input] of Object.entries({ a1: 'a', b1: 'b', a2: 'a', broken: 'unknown' }))
    await Promise.all([finished(key), tasks.schedule(key, { handler: 'report', at: new Date(), input })]);
  await ticks;
  seen.request = await (
    await fetch(`${await app.getUrl()}/call`, { headers: { connection: 'close' } })
  ).text();
  await app.close();
  process.stdout.write(JSON.stringify({ ...seen, logs }));
}

void main();
