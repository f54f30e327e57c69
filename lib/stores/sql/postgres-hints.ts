import { Subscription } from '../subscription.js';
import type { Database } from './database/database.js';
import type { PoolerSigns } from './database/pooler.js';
import type { Layout } from './rows/layout.js';
import { ask, type Script } from './script.js';

interface PostgresClient {
  on(event: 'notification', listener: (message: { payload?: string }) => void): void;
  once(event: 'end', listener: () => void): void;
}

/** Hints by NOTIFY and LISTEN. One of the store's own connections listens, and goes on serving other calls. */
export class PostgresHints {
  /** An expression. It goes by the table's id, which is the same whether an app names the schema or has it in its path. */
  private readonly channel: string;
  private subscription?: Subscription;

  constructor(
    private readonly database: Database,
    private readonly layout: Layout,
    private readonly pooler: PoolerSigns,
  ) {
    this.channel = `'task_lock_' || ${layout.dialect.literal(layout.tables.config.sql)}::regclass::oid`;
  }

  /** A transaction that notifies takes a lock on the whole server as it commits, so this is one of its own. */
  async send(senderId: string): Promise<void> {
    const statement = `SELECT pg_notify(${this.channel}, ${this.layout.dialect.literal(senderId)})`;
    await this.database.run(() => ask(statement));
  }

  listen(onHint: (senderId?: string) => void): void {
    this.subscription ??= new Subscription(() => this.listenOnce(onHint));
  }

  close(): void {
    this.subscription?.stop();
  }

  private async listenOnce(onHint: (senderId?: string) => void): Promise<void> {
    if (this.pooler.isPooled) return;
    let client!: PostgresClient;
    const onConnection = (raw: unknown): void => void (client = raw as PostgresClient);
    if (!(await this.database.run(() => this.startListening(), undefined, { onConnection }))) return;
    client.on('notification', ({ payload }) => onHint(payload));
    onHint();
    await new Promise<void>((resolve) => client.once('end', resolve));
  }

  private *startListening(): Script<boolean> {
    const { rows } = yield* ask(`SELECT ${this.channel} AS channel`);
    // Opening this very connection may have revealed a pooler, which would lend the listening session to the app.
    if (this.pooler.isPooled) return false;
    yield* ask(`LISTEN ${String(rows[0]!.channel)}`);
    return true;
  }
}
