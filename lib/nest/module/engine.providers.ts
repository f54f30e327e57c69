import type { Provider } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import type { Clock } from '../../core/clock.js';
import { checkCronLibraries } from '../../core/schedule/cron/library-check.js';
import type { TaskStore } from '../../core/store/task-store.js';
import { inContext } from '../../core/options/values.js';
import { Engine } from '../../engine/engine.js';
import { systemClock } from '../../engine/runtime/system-clock.js';
import { ConnectionOptionsStore } from '../../stores/sql/options/options.store.js';
import { SqlTaskStore } from '../../stores/sql/sql.store.js';
import { Reporter } from '../observe/reporter.service.js';
import { Pools } from '../pools/pools.js';
import { type ModuleSettings, resolveModuleSettings } from '../settings/module-settings.js';
import type { TaskLockOptions } from '../settings/task-lock.options.js';
import {
  TASK_LOCK_CLOCK,
  TASK_LOCK_OPTIONS,
  TASK_LOCK_SETTINGS,
  TASK_LOCK_STORE,
} from '../settings/tokens.js';
import { findDataSource, isConnectionOptions } from './find-data-source.js';

export const engineProviders: Provider[] = [
  { provide: TASK_LOCK_CLOCK, useValue: systemClock },
  { provide: TASK_LOCK_SETTINGS, inject: [TASK_LOCK_OPTIONS], useFactory: resolveModuleSettings },
  // It depends on the settings so that a misspelt option is reported before what follows from it.
  {
    provide: TASK_LOCK_STORE,
    inject: [TASK_LOCK_OPTIONS, ModuleRef, TASK_LOCK_SETTINGS],
    useFactory: chooseStore,
  },
  // It depends on the pools so that a mistake in them leaves no connection open.
  {
    provide: Engine,
    inject: [TASK_LOCK_STORE, TASK_LOCK_SETTINGS, TASK_LOCK_CLOCK, Reporter, Pools],
    useFactory: openEngine,
  },
];

async function chooseStore(options: TaskLockOptions, moduleRef: ModuleRef): Promise<TaskStore> {
  if (options.store) return options.store;
  const { dataSource } = options;
  if (isConnectionOptions(dataSource))
    return inContext('TaskLockModule', () => new ConnectionOptionsStore(dataSource, options));
  const found = await findDataSource(dataSource, moduleRef);
  return inContext('TaskLockModule', () => new SqlTaskStore(found, options));
}

async function openEngine(
  taskStore: TaskStore,
  { engine: settings, onFailure }: ModuleSettings,
  clock: Clock,
  reporter: Reporter,
): Promise<Engine> {
  checkCronLibraries();
  const hooks = { ...(await reporter.createHooks()), onFailure };
  const warn = (message: string): void => hooks.warn(message);
  const upgrade = {
    keepMs: settings.keepMs,
    waitMs: settings.leaseMs,
    log: (message: string) => reporter.log.info(message),
  };
  const store = await reporter.connect(taskStore, { deadlineMs: settings.deadlineMs, clock, warn, upgrade });
  return new Engine({ store, settings, clock, hooks });
}
