export { TaskLockDashboardModule } from './dashboard.module.js';
export type { TaskLockDashboardAsyncOptions, TaskLockDashboardOptions } from './dashboard.options.js';
