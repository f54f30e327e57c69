import type { DataSource, DataSourceOptions } from 'typeorm';
import type { TaskStore } from '../../core/store/task-store.js';
import type { FailureInfo, RunRecord } from '../../core/run.types.js';
import type { TaskOptions } from '../../core/task.types.js';
import type { TaskRun } from '../../engine/run/task-run.js';
import type { PoolOptions, ThreadPoolOptions } from '../../pool/pool-options.js';

export interface TaskLockOptions {
  /**
   * The database that keeps the locks: a DataSource, its name in `@nestjs/typeorm`, or connection options such as
   * `{ type: 'postgres', url }`, which the module opens and closes. Default: the app's default DataSource.
   */
  dataSource?: DataSource | string | DataSourceOptions | { type: 'better-sqlite3'; url: string | undefined };
  /** The most connections that the SQL store opens for itself. At least 2, since one is kept for renewals. Default: 6. */
  connections?: number;
  /** Keeps the tasks somewhere other than SQL, such as a `RedisTaskStore`. */
  store?: TaskStore;
  /** Goes before each table's name, to separate apps that share a database. Default: none. */
  tablePrefix?: string;
  /** `'auto'` creates or upgrades the tables at boot. `'verify'` only checks them. Default: `'auto'`. */
  schema?: 'auto' | 'verify';
  /** The zone of the `time` column, which a Java scheduler shares. Required for its table. Default: the session's. */
  legacyTimeZone?: string;
  /** Names this instance in the history. It need not be unique. Default: `host:pid`. */
  instanceId?: string;
  /** `false`: this instance declares no task, and starts no scheduled or triggered run. Default: true. */
  enabled?: boolean;
  /** Options by key, which beat those in the code. This is how configuration reaches a task. */
  tasks?: Record<string, TaskOptions>;
  /** How long a key stays taken after its holder dies. Default: 30 seconds. */
  leaseMs?: number;
  /** How soon this instance sees what others have changed. Default: 1 second. */
  pollMs?: number;
  /** How many scheduled or triggered runs this instance takes at once. Default: no limit. */
  maxConcurrentRuns?: number;
  /** How long shutdown waits for runs before it aborts them. Default: 20 seconds. */
  shutdownTimeoutMs?: number;
  /** How much history to keep, or `false` for none. Default: 14 days, and 1000 records for each task, with no inputs. */
  history?: false | { keepDays?: number; maxPerTask?: number; inputs?: boolean };
  /**
   * Called on one instance for a scheduled or triggered run that did not succeed, was not cancelled and will not be
   * retried. It is called again if that instance dies during the call, but not if it throws. Shutdown waits up to 5
   * seconds for it.
   */
  onFailure?: (record: RunRecord, info: FailureInfo) => unknown;
  /**
   * Wraps each run that the library starts, as in `(run, next) => cls.run(next)`, but no direct call. It must call `next`
   * once. The run fails if it does not, or if it or the job throws. Default: none.
   */
  around?: (run: TaskRun, next: () => Promise<unknown>) => unknown;
  /** The default `WorkerPool`. Default: 5 at once. */
  pool?: PoolOptions;
  /** Further pools by name, for `@InjectWorkerPool`, `@Pooled` and `CronTask`. Default: none. */
  pools?: Record<string, PoolOptions>;
  /** Pools of threads by name, for `@InjectThreadPool`. They need the package piscina. Default: none. */
  threadPools?: Record<string, ThreadPoolOptions>;
}
