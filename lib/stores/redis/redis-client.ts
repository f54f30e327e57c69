// The two clients, by the shape of the two commands that we use, so that neither package has to be installed.
import { TaskLockError } from '../../core/task-lock.error.js';

interface Ioredis {
  eval(script: string, keyCount: number, ...keysAndArguments: string[]): Promise<unknown>;
  evalsha(sha: string, keyCount: number, ...keysAndArguments: string[]): Promise<unknown>;
}

interface NodeRedis {
  eval(script: string, input: { keys: string[]; arguments: string[] }): Promise<unknown>;
  evalSha(sha: string, input: { keys: string[]; arguments: string[] }): Promise<unknown>;
}

export type RedisClient = Ioredis | NodeRedis;

/** Both clients route these to the node that has the keys, and put their own `keyPrefix` before each key. */
export interface Evaluator {
  bySource(source: string, keys: string[], args: string[]): Promise<unknown>;
  bySha(sha: string, keys: string[], args: string[]): Promise<unknown>;
}

export function evaluatorFor(client: RedisClient): Evaluator {
  if (isNodeRedis(client)) {
    const promising = withPromises(client);
    return {
      bySource: (source, keys, args) => promising.eval(source, { keys, arguments: args }),
      bySha: (sha, keys, args) => promising.evalSha(sha, { keys, arguments: args }),
    };
  }
  if (isIoredis(client)) {
    return {
      bySource: (source, keys, args) => client.eval(source, keys.length, ...keys, ...args),
      bySha: (sha, keys, args) => client.evalsha(sha, keys.length, ...keys, ...args),
    };
  }
  throw new TaskLockError(
    'INVALID_OPTION',
    `RedisTaskStore was given ${describe(client)}, but needs a client of ioredis or node-redis. ` +
      'Pass new Redis(url), or await createClient({ url }).connect().',
  );
}

/** node-redis can also take callbacks, as it did up to version 3. Its commands then return nothing. */
function withPromises(client: NodeRedis): NodeRedis {
  const { options } = client as { options?: { legacyMode?: boolean } };
  if (options?.legacyMode && 'v4' in client) return client.v4 as NodeRedis;
  // What `legacy()` returns has its commands as own members, and no way back to its client.
  if (
    Object.hasOwn(client, 'EVALSHA') &&
    'multi' in client &&
    !Object.hasOwn(client, 'multi') &&
    !('connect' in client)
  ) {
    throw new TaskLockError(
      'INVALID_OPTION',
      'RedisTaskStore was given the result of client.legacy(), which takes callbacks. Pass the client itself.',
    );
  }
  return client;
}

export function isNodeRedis(client: unknown): client is NodeRedis {
  return typeof (client as Partial<NodeRedis> | undefined)?.evalSha === 'function';
}

function isIoredis(client: unknown): client is Ioredis {
  return typeof (client as Partial<Ioredis> | undefined)?.evalsha === 'function';
}

/** Only the kind of value, because a URL or an options object may hold a password. */
function describe(value: unknown): string {
  if (value === undefined || value === null) return String(value);
  if (typeof value !== 'object') return `a ${typeof value}`;
  return 'then' in value ? 'a promise' : 'an object that cannot run scripts';
}
