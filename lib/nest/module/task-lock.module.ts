import {
  ConfigurableModuleBuilder,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
  Module,
} from '@nestjs/common';
import { WorkerPool } from '../../pool/worker-pool.js';
import { containerProbes } from '../internals/container-check.js';
import { schedulePackageProvider } from '../internals/schedule-package.js';
import { TimerProbe } from '../internals/schedulers.js';
import { scopeProbes } from '../internals/scope-check.js';
import { Reporter } from '../observe/reporter.service.js';
import { NamedPoolsModule } from '../pools/named-pools.module.js';
import { Pools } from '../pools/pools.js';
import { poolProviders } from '../pools/pools.providers.js';
import { TaskLockService } from '../services/task-lock.service.js';
import { TaskManager } from '../services/task-manager.service.js';
import type { TaskLockOptions } from '../settings/task-lock.options.js';
import { TASK_LOCK_OPTIONS } from '../settings/tokens.js';
import { TaskRegistry } from '../tasks/task-registry.service.js';
import { AppWiring } from './app-wiring.service.js';
import { engineProviders } from './engine.providers.js';
import { TaskLockFirstModule, TaskLockLastModule } from './hooks.module.js';
import { Lifecycle } from './lifecycle.service.js';

/** `useFactory`, or `useClass` or `useExisting` with a `createTaskLockOptions()` method. */
export type TaskLockAsyncOptions = ConfigurableModuleAsyncOptions<TaskLockOptions, 'createTaskLockOptions'>;

const { ConfigurableModuleClass } = new ConfigurableModuleBuilder<TaskLockOptions>({
  optionsInjectionToken: TASK_LOCK_OPTIONS,
  // Or Nest 10 would take a second import for the first, and ignore its options.
  alwaysTransient: true,
})
  .setClassMethodName('forRoot')
  .setFactoryMethodName('createTaskLockOptions')
  .build();

/** Import it once, in the root module. It is global. */
@Module({})
export class TaskLockModule extends ConfigurableModuleClass {
  static override forRoot(options: TaskLockOptions = {}): DynamicModule {
    // Behind a function, because Nest 10 serialises a module's values, and these may hold a DataSource or a client.
    return complete(super.forRootAsync({ useFactory: () => options }));
  }

  static override forRootAsync(options: TaskLockAsyncOptions): DynamicModule {
    return complete(super.forRootAsync(options));
  }
}

/** Not in `@Module`, so that a feature module which imports the bare class starts no second engine. */
function complete({ module, imports = [], providers = [] }: DynamicModule): DynamicModule {
  const services = [TaskLockService, TaskManager, Lifecycle];
  return {
    module,
    global: true,
    imports: [...imports, TaskLockFirstModule, TaskLockLastModule, NamedPoolsModule],
    providers: [
      ...providers,
      ...engineProviders,
      ...poolProviders,
      ...containerProbes,
      ...scopeProbes,
      schedulePackageProvider,
      TimerProbe,
      Reporter,
      TaskRegistry,
      AppWiring,
      ...services,
    ],
    exports: [...services, Pools, WorkerPool],
  };
}
