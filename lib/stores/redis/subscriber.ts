// A client that subscribes can do nothing else, so we subscribe on a duplicate of the app's. It is given up at its first
// failure: left to reconnect, it would keep timers that we cannot clear, and ioredis would leave a refusal unhandled.
import { isNodeRedis, type RedisClient } from './redis-client.js';

/** What the two clients have between them, standalone, in a cluster or through Sentinel. */
interface Duplicate {
  on(event: string, listener: (...args: string[]) => void): unknown;
  connect(): Promise<unknown>;
  subscribe(channel: string, listener?: (message: string) => void): Promise<unknown>;
  /** Only node-redis from version 5 has it. */
  destroy?(): unknown;
  disconnect(): unknown;
}

interface Original {
  isCluster?: boolean;
  duplicate(...overrides: object[]): Duplicate;
}

const FAILURE_EVENTS = ['error', 'node-error', 'end'];

/** Listens on a new connection until that fails or `signal` aborts, and then closes it. */
export type Subscribe = (
  channel: string,
  signal: AbortSignal,
  onHint: (senderId?: string) => void,
) => Promise<void>;

/** `undefined` for a client that cannot be duplicated, such as a pool of node-redis. */
export function subscriberFor(client: RedisClient): Subscribe | undefined {
  return 'duplicate' in client ? (...args) => subscribe(client, ...args) : undefined;
}

async function subscribe(
  client: RedisClient,
  ...[channel, signal, onHint]: Parameters<Subscribe>
): Promise<void> {
  signal.throwIfAborted();
  const subscriber = duplicate(client);
  let isOver = false;
  let end!: () => void;
  const ended = new Promise<void>((resolve) => {
    end = () => {
      if (isOver) return;
      isOver = true;
      resolve();
      void close(subscriber);
    };
  });
  for (const event of FAILURE_EVENTS) subscriber.on(event, end);
  signal.addEventListener('abort', end);

  const begin = async (): Promise<void> => {
    await subscriber.connect();
    // Older versions of node-redis go on with a handshake that was under way when they were closed.
    if (isOver) return close(subscriber);
    subscriber.on('message', (_, senderId) => onHint(senderId));
    await (isNodeRedis(client)
      ? subscriber.subscribe(channel, (senderId) => onHint(senderId))
      : subscriber.subscribe(channel));
    onHint();
  };
  try {
    await Promise.race([begin().then(() => ended), ended]);
  } finally {
    signal.removeEventListener('abort', end);
    end();
  }
}

function duplicate(client: RedisClient): Duplicate {
  const original = client as unknown as Original;
  // Without `clientSideCache`, the duplicate would share the app's cache and empty it whenever it closes.
  if (isNodeRedis(client))
    return original.duplicate({ legacyMode: false, minimizeConnections: true, clientSideCache: undefined });
  if (original.isCluster) return original.duplicate([], { lazyConnect: true, clusterRetryStrategy: null });
  return original.duplicate({
    lazyConnect: true,
    retryStrategy: null,
    sentinelRetryStrategy: null,
    disconnectTimeout: 0,
  });
}

async function close(subscriber: Duplicate): Promise<void> {
  try {
    await (subscriber.destroy ? subscriber.destroy() : subscriber.disconnect());
  } catch {
    // It was closed already.
  }
}
