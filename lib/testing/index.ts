export { TASK_LOCK_CLOCK, TASK_LOCK_STORE } from '../nest/settings/tokens.js';
export { MemoryTaskStore, type MemoryTaskStoreOptions } from './memory.store.js';
export { ManualClock, type ManualClockOptions } from './manual-clock.js';
export { withRun } from './test-runs.js';
export { withoutLock } from './without-lock.js';
