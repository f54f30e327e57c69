export { TaskLockError, type TaskLockErrorCode } from './core/task-lock.error.js';
export type { TaskStore } from './core/task-store.js';
export type {
  CatchUp,
  ExclusiveResult,
  HealthProblem,
  ItemCounts,
  LockOptions,
  RunError,
  RunRecord,
  RunStatus,
  Schedule,
  SkipReason,
  TaskEvent,
  TaskHealth,
  TaskInfo,
  TaskOptions,
  TaskRun,
} from './core/task.types.js';
export { currentRun, tryCurrentRun } from './engine/run-context.js';
export { CronTask, type CronTaskOptions } from './nest/cron-task.js';
export { ExclusiveCron, type ExclusiveCronOptions } from './nest/exclusive-cron.decorator.js';
export { Pooled } from './nest/pooled.decorator.js';
export { InjectThreadPool, InjectWorkerPool } from './nest/pools/named-pools.module.js';
export type { TaskLockOptions } from './nest/task-lock.options.js';
export { TaskLockService } from './nest/task-lock.service.js';
export { TaskManager } from './nest/task-manager.service.js';
export type { ItemsFailedError } from './pool/items-failed.error.js';
export type { PoolOptions, ThreadPoolOptions } from './pool/pool-options.js';
export { ThreadPool } from './pool/thread-pool.js';
export { type ForEachOptions, WorkerPool } from './pool/worker-pool.js';
export { TaskLockMigration } from './stores/sql/task-lock.migration.js';
export { type TaskLockAsyncOptions, TaskLockModule } from './task-lock.module.js';
