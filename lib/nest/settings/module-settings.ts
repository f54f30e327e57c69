import { TaskLockError } from '../../core/task-lock.error.js';
import type { TaskFields } from '../../core/options/task-options.js';
import { inContext, invalidOption, readBoolean, readFields } from '../../core/options/values.js';
import { ENGINE_OPTIONS, type EngineSettings, resolveEngineSettings } from '../../engine/runtime/settings.js';
import { POOL_OPTIONS, type PoolSettings, resolvePoolSettings } from './pool-settings.js';
import { readOverrides } from './task-fields.js';
import type { TaskLockOptions } from './task-lock.options.js';

const SQL_OPTIONS = ['dataSource', 'connections', 'tablePrefix', 'schema', 'legacyTimeZone'] as const;
const MODULE_OPTIONS = [
  ...SQL_OPTIONS,
  'store',
  'enabled',
  'tasks',
  'onFailure',
  'around',
  ...ENGINE_OPTIONS,
  ...POOL_OPTIONS,
] as const;

export interface ModuleSettings {
  engine: EngineSettings;
  enabled: boolean;
  /** The `tasks` option. */
  overrides: ReadonlyMap<string, TaskFields>;
  pools: PoolSettings;
  onFailure: TaskLockOptions['onFailure'];
  around: TaskLockOptions['around'];
}

/** Checks the module's options before anything is opened. The SQL store checks the values of its own. */
export function resolveModuleSettings(options: TaskLockOptions): ModuleSettings {
  return inContext('TaskLockModule', () => {
    refuseUrl('the options', options, "an object, such as { dataSource: { type: 'postgres', url } }");
    const { enabled = true, tasks = {} } = readFields('the options', options, MODULE_OPTIONS);
    checkStore(options);
    const { onFailure, around } = options;
    if (onFailure !== undefined && typeof onFailure !== 'function')
      throw invalidOption('onFailure', onFailure, 'a function');
    if (around !== undefined && typeof around !== 'function')
      throw invalidOption('around', around, 'a function');
    return {
      engine: resolveEngineSettings(options),
      enabled: readBoolean('enabled', enabled),
      overrides: readOverrides(tasks),
      onFailure,
      around,
      pools: resolvePoolSettings(options),
    };
  });
}

/** Without showing it, since it may hold a password. */
function refuseUrl(name: string, value: unknown, rule: string): void {
  if (mayBeUrl(value)) throw new TaskLockError('INVALID_OPTION', `${name} is a URL, but must be ${rule}.`);
}

/** Also a connection string such as `host=db password=secret`. */
export function mayBeUrl(value: unknown): boolean {
  return typeof value === 'string' && /:\/\/|[@=]/.test(value);
}

function checkStore(options: TaskLockOptions): void {
  const { store } = options;
  if (store === undefined) return;
  const rule = 'a store of this package, such as new RedisTaskStore(client)';
  refuseUrl('store', store, rule);
  // Not the value, which may be a client that holds a password.
  if (typeof store?.connect !== 'function' || typeof store.storeKind !== 'string') {
    const kind = typeof store === 'object' ? (store?.constructor?.name ?? store) : store;
    throw invalidOption('store', kind, rule);
  }
  const unused = SQL_OPTIONS.find((name) => options[name] !== undefined);
  if (unused) {
    throw new TaskLockError('INVALID_OPTION', `${unused} has no effect beside store. Remove one of them.`);
  }
}
