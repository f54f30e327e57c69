import type { Provider } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import type { Clock } from '../../core/clock.js';
import { toRunError } from '../../core/text.js';
import { inContext } from '../../core/options/values.js';
import { WorkerPool } from '../../pool/worker-pool.js';
import { labelOf } from '../decorators/wrap-method.js';
import { listPrototypes } from '../internals/container.js';
import { Reporter } from '../observe/reporter.service.js';
import type { ModuleSettings } from '../settings/module-settings.js';
import { DEFAULT_POOL } from '../settings/pool-settings.js';
import { TASK_LOCK_CLOCK, TASK_LOCK_SETTINGS } from '../settings/tokens.js';
import { poolUsesOf } from './pool-uses.js';
import { checkPoolName, Pools } from './pools.js';

export const poolProviders: Provider[] = [
  {
    provide: Pools,
    inject: [TASK_LOCK_SETTINGS, ModulesContainer, TASK_LOCK_CLOCK, Reporter],
    useFactory: openPools,
  },
  { provide: WorkerPool, inject: [Pools], useFactory: (pools: Pools) => pools.worker(DEFAULT_POOL) },
];

async function openPools(
  { pools: settings }: ModuleSettings,
  modules: ModulesContainer,
  clock: Clock,
  reporter: Reporter,
): Promise<Pools> {
  // Here, so that no constructor is ever handed a pool that does not exist.
  for (const prototype of listPrototypes(modules.values())) {
    for (const { kind, name, property = 'constructor' } of poolUsesOf(prototype)) {
      inContext(labelOf(prototype, property), () => checkPoolName(settings, kind, name));
    }
  }
  const pools = await Pools.open(settings, clock, (message, error) =>
    reporter.log.error(message, toRunError(error).stack),
  );
  reporter.watchPools(() => pools.all);
  return pools;
}
