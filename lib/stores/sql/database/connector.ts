import type { DataSource, QueryRunner } from 'typeorm';
import { DeadlineError, withDeadline } from '../../../core/store/deadline.js';
import { cloneDataSource, initializeWithin, withProbeEntity } from './data-sources.js';
import type { Driver, Session } from './driver.js';
import type { PoolerSigns } from './pooler.js';

export interface Connection {
  raw: unknown;
  session: Session;
}

export interface ConnectorSettings {
  size: number;
  deadlineMs: number;
  /** For a handshake, which takes many more round trips than a call does, and for a connection to prove alive. */
  connectMs: number;
  pooler: PoolerSigns;
}

/** Opens and closes connections. TypeORM makes them, so that they reach the server just as the app's do. */
export class Connector {
  /** By raw connection. TypeORM's pool counts each as in use for its whole life, and so never closes it as idle. */
  private readonly runners = new Map<unknown, QueryRunner>();
  private isClosed = false;

  private constructor(
    readonly dataSource: DataSource,
    private readonly driver: Driver,
    private readonly settings: ConnectorSettings,
  ) {}

  static async start(app: DataSource, driver: Driver, settings: ConnectorSettings): Promise<Connector> {
    const { size, connectMs } = settings;
    const dataSource = await cloneDataSource(app, {
      ...driver.poolOptions(app.options, size, connectMs),
      ...(await withProbeEntity(app)),
    });
    await initializeWithin(dataSource, connectMs);
    return new Connector(dataSource, driver, settings);
  }

  /** `onClose` is called when the connection has ended, whichever side ended it. */
  async open(onClose: (connection: Connection) => void): Promise<Connection> {
    const { deadlineMs, connectMs, pooler } = this.settings;
    const raw = await this.shakeHands();
    try {
      const connection = {
        raw,
        session: await withDeadline(this.driver.setUp(raw, deadlineMs, pooler), connectMs),
      };
      this.driver.onClose(raw, () => onClose(connection));
      return connection;
    } catch (error) {
      this.destroy(raw);
      throw error;
    }
  }

  async answers({ raw }: Connection): Promise<void> {
    await withDeadline(this.driver.send(raw, ['SELECT 1']), this.settings.connectMs);
  }

  /** That also rolls back, and needs no answer from the server. */
  destroy(raw: unknown): void {
    const runner = this.runners.get(raw);
    if (!this.runners.delete(raw)) return;
    this.driver.destroy(raw);
    void runner?.release();
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.abortHandshakes();
    for (const runner of this.runners.values()) void runner.release();
    // A server that does not answer the goodbye must not keep the process alive.
    await withDeadline(this.dataSource.destroy(), this.settings.deadlineMs).catch(() => {});
    for (const raw of this.runners.keys()) this.destroy(raw);
  }

  private async shakeHands(): Promise<unknown> {
    const runner = this.dataSource.createQueryRunner('master');
    let isWanted = true;
    const connecting = runner.connect().then((raw: unknown) => {
      this.runners.set(raw, runner);
      if (!isWanted || this.isClosed) this.destroy(raw);
      return raw;
    });
    try {
      return await withDeadline(connecting, this.settings.connectMs);
    } catch (error) {
      isWanted = false;
      if (error instanceof DeadlineError) this.abortHandshakes();
      throw error;
    }
  }

  private abortHandshakes(): void {
    for (const [raw, socket] of this.driver.sockets(this.dataSource)) {
      if (!this.runners.has(raw)) socket?.destroy(new Error('The connection was given up.'));
    }
  }
}
