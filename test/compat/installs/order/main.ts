// An app with the same hooks in each kind of module that Nest gives a different place in its order of hooks.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Global, Injectable, Module, type Type } from '@nestjs/common';
import { ModuleRef, NestFactory } from '@nestjs/core';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { TypeOrmModule } from '@nestjs/typeorm';
import { currentRun, ExclusiveCron, TaskLockModule, TaskManager } from 'nestjs-task-lock';
import { report, settings } from '../settings.js';

/** Two ticks come due in this time, so one that was wrongly allowed to start would show. */
const SLOW_MS = 2500;

let bootstrapHooksLeft = 0;

function hooksOf(place: string): Type {
  bootstrapHooksLeft++;

  @Injectable()
  class Hooks {
    // TaskManager itself cannot be injected into a provider that TaskLockModule's options wait for.
    constructor(private readonly modules: ModuleRef) {}

    @Cron('* * * * * *')
    @ExclusiveCron(`paused by ${place}`)
    async paused(): Promise<void> {
      report('paused task ran', { place });
    }

    @ExclusiveCron(`called by ${place}`)
    async called(): Promise<string> {
      return currentRun().key;
    }

    async onModuleInit(): Promise<void> {
      await this.hook('onModuleInit');
      const tasks = this.modules.get(TaskManager, { strict: false });
      const error = await tasks.pause(`paused by ${place}`).catch(String);
      report('paused', { place, error });
    }

    async onApplicationBootstrap(): Promise<void> {
      await this.hook('onApplicationBootstrap');
      if (--bootstrapHooksLeft > 0) return;
      await sleep(SLOW_MS);
      report('last bootstrap hook ended');
    }

    onModuleDestroy(): Promise<void> {
      return this.hook('onModuleDestroy');
    }

    beforeApplicationShutdown(): Promise<void> {
      return this.hook('beforeApplicationShutdown');
    }

    private async hook(hook: string): Promise<void> {
      report(hook, { place });
      report('called', { place, hook, result: await this.called().catch(String) });
    }
  }
  return Hooks;
}

@Injectable()
class Jobs {
  @Cron('* * * * * *')
  @ExclusiveCron('ticking', { catchUp: 'all' })
  async ticking(): Promise<void> {
    report('tick', { tick: currentRun().scheduledAt?.getTime() });
  }

  @ExclusiveCron('long')
  async untilShutdown(): Promise<void> {
    const signal = once(process, 'SIGTERM');
    report('long run started');
    await signal;
    report('signal', { at: Date.now() });
    await sleep(SLOW_MS);
    report('long run ended', { aborted: currentRun().signal.aborted });
  }
}

@Module({ providers: [hooksOf('a deep module'), Jobs] })
class DeepModule {}

@Module({ imports: [DeepModule] })
class MiddleModule {}

@Module({ imports: [MiddleModule] })
class FeatureModule {}

@Global()
@Module({ providers: [hooksOf('a global module')] })
class EarlyModule {}

/** Nest 12 starts a global module after those that it injects from, so this one has another place than the above. */
@Injectable()
class InjectingHooks extends hooksOf('a global module that injects TaskManager') {
  constructor(
    modules: ModuleRef,
    readonly tasks: TaskManager,
  ) {
    super(modules);
  }
}

@Global()
@Module({ providers: [InjectingHooks] })
class InjectingModule {}

const Config = hooksOf('the module of the options');

@Module({ providers: [Config], exports: [Config] })
class ConfigModule {}

const schedule = ScheduleModule.forRoot();
const lock = TaskLockModule.forRootAsync({
  imports: [ConfigModule],
  inject: [Config],
  useFactory: () => ({}),
});

@Module({
  imports: [
    EarlyModule,
    InjectingModule,
    FeatureModule,
    TypeOrmModule.forRoot(settings.database),
    ...(settings.firstImport === 'ScheduleModule' ? [schedule, lock] : [lock, schedule]),
  ],
  providers: [hooksOf('the root module')],
})
class AppModule {}

async function bootstrap(): Promise<void> {
  const app = await NestFactory.create(AppModule, { logger: ['error', 'warn'] });
  app.enableShutdownHooks();
  await app.listen(0, '127.0.0.1');
  await app.get(TaskManager).trigger('long');
}

process.on('disconnect', () => process.exit(1));
void bootstrap();
