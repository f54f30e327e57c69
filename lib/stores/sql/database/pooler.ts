// A pooler in transaction mode, such as PgBouncer, lends its few server sessions to all clients in turn. A setting or
// a prepared statement that we left in one would reach the app, so in doubt a connection counts as pooled.
import type { SqlRow } from '../script.js';

/** Follows the reason of a call that got no answer. The pooler queues it in silence, so we cannot know for sure. */
export const FULL_POOLER_ADVICE =
  "If a pooler such as PgBouncer has no server connection free, the store waits behind the app's transactions. " +
  "Raise the pooler's pool size (default_pool_size) above the number of transactions that all instances keep open " +
  'at once, or run fewer at once.';

const SESSION_AGE =
  "SELECT date_part('epoch', clock_timestamp() - backend_start) * 1000 AS ms FROM pg_stat_activity " +
  'WHERE pid = pg_backend_pid()';

/** Prisma's `pgbouncer=true`, and Supabase's `supa=base-pooler.x` and `workaround=supabase-pooler.vercel`. */
export const POOLER_PARAMETERS = ['pgbouncer', 'supa', 'workaround'];

/** Whether a URL among the options says that it leads to a pooler. */
export function namesPooler(options: object): boolean {
  const { url, replication, extra } = options as {
    url?: string | URL;
    replication?: { master?: { url?: string } };
    extra?: { connectionString?: string };
  };
  return [url, replication?.master?.url, extra?.connectionString].some((each) => {
    // Not through `URL`, which refuses some that pg takes.
    const parameters = new URLSearchParams(/\?([^#]*)/.exec(String(each).trim())?.[1]);
    const [flag, ...marks] = POOLER_PARAMETERS.map((name) => parameters.getAll(name).at(-1) ?? '');
    return !/^(false|0|)$/i.test(flag!) || marks.some((mark) => mark.includes('pooler'));
  });
}

/** Whether a store's connections to PostgreSQL lead through a pooler. One that does settles it for all that follow. */
export class PoolerSigns {
  private readonly startedAt = performance.now();

  /** Make it before the store's first connection. */
  constructor(public isPooled: boolean) {}

  /** @param greetingPid The process id in the new connection's greeting. pg-native does not tell it. */
  async examine(greetingPid: number | undefined, read: (sql: string) => Promise<SqlRow[]>): Promise<void> {
    if (this.isPooled) return;
    // A pooler greets with a process id of its own making.
    const [backend] = await read('SELECT pg_backend_pid() AS pid');
    if (Number(backend!.pid) !== greetingPid || (await this.isOlderThanStore(read))) this.isPooled = true;
  }

  /** A made-up id can be the real one by chance. But a session that was there before the store is not its own. */
  private async isOlderThanStore(read: (sql: string) => Promise<SqlRow[]>): Promise<boolean> {
    // Some hosts let nobody read that view.
    const [age] = await read(SESSION_AGE).catch(() => []);
    return Number(age?.ms) > performance.now() - this.startedAt;
  }
}
