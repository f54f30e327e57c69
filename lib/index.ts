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
export { ExclusiveCron, type ExclusiveCronOptions } from './nest/exclusive-cron.decorator.js';
export type { TaskLockOptions } from './nest/task-lock.options.js';
export { TaskLockService } from './nest/task-lock.service.js';
export { TaskManager } from './nest/task-manager.service.js';
export { TaskLockMigration } from './stores/sql/task-lock.migration.js';
export { type TaskLockAsyncOptions, TaskLockModule } from './task-lock.module.js';
