export { TaskLockError, type TaskLockErrorCode } from './core/task-lock.error.js';
export { NonRetryableError, RetryAfterError } from './core/retry-errors.js';
export type { TaskStore } from './core/store/task-store.js';
export type {
  FailureInfo,
  ItemCounts,
  Progress,
  RunError,
  RunLog,
  RunLogLevel,
  RunOrigin,
  RunRecord,
  RunStatus,
  Shard,
  ShardCounts,
  SkipReason,
} from './core/run.types.js';
export type {
  CatchUp,
  CommandOptions,
  EnqueueOptions,
  ExclusiveResult,
  HandlerInfo,
  HealthProblem,
  InstanceInfo,
  LockOptions,
  OneTimeOutcome,
  PendingRunInfo,
  Schedule,
  ScheduleBounds,
  ScheduleResult,
  StoredTaskOptions,
  TaskChange,
  TaskEvent,
  TaskFilter,
  TaskHandlerOptions,
  TaskHealth,
  TaskInfo,
  TaskKind,
  TaskLimits,
  TaskOptions,
  TransactionTasks,
  WhenLost,
} from './core/task.types.js';
export type { TaskRun } from './engine/run/task-run.js';
export { currentRun, tryCurrentRun } from './engine/run/run-context.js';
export { CronTask, type CronTaskOptions } from './nest/cron-task/cron-task.js';
export { ExclusiveCron, type ExclusiveCronOptions } from './nest/decorators/exclusive-cron.decorator.js';
export { TaskHandler } from './nest/decorators/task-handler.decorator.js';
export { withRunLog } from './nest/observe/with-run-log.js';
export { Pooled } from './nest/pools/pooled.decorator.js';
export { InjectThreadPool, InjectWorkerPool } from './nest/pools/named-pools.module.js';
export type { TaskLockOptions } from './nest/settings/task-lock.options.js';
export { TaskLockService } from './nest/services/task-lock.service.js';
export { TaskManager } from './nest/services/task-manager.service.js';
export type { ItemsFailedError } from './pool/items-failed.error.js';
export type { PoolOptions, ThreadPoolOptions } from './pool/pool-options.js';
export { ThreadPool } from './pool/thread-pool.js';
export { type ForEachOptions, WorkerPool } from './pool/worker-pool.js';
export { TaskLockFormat2Migration, TaskLockMigration } from './migration/typeorm-migrations.js';
export { type TaskLockAsyncOptions, TaskLockModule } from './nest/module/task-lock.module.js';
