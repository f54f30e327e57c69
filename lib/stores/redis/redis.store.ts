import { TaskLockError } from '../../core/task-lock.error.js';
import type { StoreConnection, StoreSettings, TaskStore } from '../../core/store/task-store.js';
import { quote } from '../../core/text.js';
import { upgradeRedis } from '../../migration/redis.js';
import { type Evaluator, evaluatorFor, type RedisClient } from './redis-client.js';
import { INSPECT, OPEN, redisKeys } from './redis-scripts.js';
import { RedisBackend } from './redis.backend.js';
import { RedisConnection } from './redis.connection.js';
import { asBootError, ScriptRunner } from './script-runner.js';
import { type Subscribe, subscriberFor } from './subscriber.js';

export interface RedisTaskStoreOptions {
  /** Goes before the name of each key, as in `'billing:'`, and separates apps that share a Redis. Default: none. */
  prefix?: string;
}

/** Keeps tasks in Redis, standalone or cluster. `run.transaction` is not available on it. */
export class RedisTaskStore implements TaskStore {
  readonly storeKind: string = 'redis';
  private readonly evaluator: Evaluator;
  private readonly subscribe?: Subscribe;
  private readonly prefix: string;

  /** @param client The app's own ioredis or node-redis client. The app connects it, and closes it. */
  constructor(client: RedisClient, options: RedisTaskStoreOptions = {}) {
    this.evaluator = evaluatorFor(client);
    this.subscribe = subscriberFor(client);
    this.prefix = prefixIn(options);
  }

  /** @internal */
  async connect(settings: StoreSettings): Promise<StoreConnection> {
    const runner = new ScriptRunner(this.evaluator, redisKeys(this.prefix), settings.deadlineMs);
    try {
      const [policy, maxMemory] = (await runner.run(INSPECT)).values;
      checkEviction(policy, Number(maxMemory), settings);
      await upgradeRedis(this.evaluator, this.prefix, settings.upgrade);
      const [createdAt] = (await runner.run(OPEN)).values;
      const backend = new RedisBackend(runner, (message) => settings.warn(message), createdAt);
      return new RedisConnection(backend, runner, this.subscribe);
    } catch (error) {
      throw asBootError(error);
    }
  }
}

function prefixIn(options: RedisTaskStoreOptions): string {
  if (typeof options !== 'object' || options === null) {
    throw invalid(`options must be an object such as { prefix: 'billing:' }, not ${quote(options)}.`);
  }
  const { prefix = '', ...others } = options;
  const [unknown] = Object.keys(others);
  if (unknown !== undefined) throw invalid(`there is no option ${quote(unknown)}. The only one is "prefix".`);
  if (typeof prefix !== 'string') {
    throw invalid(`prefix must be a string such as 'billing:', not ${quote(prefix)}.`);
  }
  if (/^[^{]*\{\}/.test(prefix)) {
    throw invalid(
      `the empty braces in prefix ${quote(prefix)} would scatter the keys over a cluster. Remove them.`,
    );
  }
  return prefix;
}

function invalid(problem: string): TaskLockError {
  return new TaskLockError('INVALID_OPTION', `RedisTaskStore: ${problem}`);
}

/** Our keys never expire, so the `volatile-*` policies leave them alone. */
function checkEviction(policy: string | undefined, maxMemory: number, settings: StoreSettings): void {
  if (!policy) {
    return settings.warn(
      'Could not read the maxmemory-policy of Redis, because INFO was refused. Allow INFO, or make sure that ' +
        'the policy is noeviction or volatile-*: any other can drop a lock that is held.',
    );
  }
  if (!policy.startsWith('allkeys')) return;
  const risk =
    `The maxmemory-policy of Redis is ${quote(policy)}. Once it reaches a maxmemory, it can drop stored tasks and ` +
    'locks that are held, so that work is lost or runs twice. Set the policy to noeviction or volatile-*, or use a ' +
    'Redis that is no cache.';
  if (maxMemory > 0) throw new TaskLockError('UNSUPPORTED', risk);
  settings.warn(risk);
}
