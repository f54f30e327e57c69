// Nest apps on one real store, with an operator who can edit its rows and move its clock.
import 'reflect-metadata';
import { jest } from '@jest/globals';
import { Logger, type Provider } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import type { Redis } from 'ioredis';
import { TaskLockModule, type TaskLockOptions, TaskLockService, TaskManager } from 'nestjs-task-lock';
import { TaskLockDashboardModule } from 'nestjs-task-lock/dashboard';
import { RedisTaskStore } from 'nestjs-task-lock/redis';
import { DataSource } from 'typeorm';
import type { TaskStore } from '../../lib/core/store/task-store.js';
import { BY, join, partsOf, past, rowId } from '../../lib/stores/compare-and-set/layout.js';
import { ServerDatabase } from '../../lib/stores/sql/database/server.database.js';
import { SqliteDatabase } from '../../lib/stores/sql/database/sqlite.database.js';
import { mysqlDialect } from '../../lib/stores/sql/dialects/mysql.dialect.js';
import { postgresDialect } from '../../lib/stores/sql/dialects/postgres.dialect.js';
import { sqliteDialect } from '../../lib/stores/sql/dialects/sqlite.dialect.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { range } from '../conformance/harness.js';
import { bootApp } from '../dashboard/app.js';
import { deleteKeys, newPrefix, openClient } from '../redis/clients.js';
import { later, Scene } from '../sql/scene.js';
import { redisUrl, type SqlServerName, type TestDatabase } from '../support/servers.js';
import { waitFor } from '../support/wait.js';

export const SQL_STORES = ['mysql', 'mariadb', 'postgres', 'sqlite'] as const;
export const STORES = [...SQL_STORES, 'redis'] as const;
export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
/** A schedule that does not fire during a test. */
export const LEAP_DAY = { cron: '0 5 29 2 *', timeZone: 'UTC' };

export type App = Awaited<ReturnType<Site['boot']>>;

export abstract class Site {
  /** The warnings and errors of all its apps, since Nest has one logger for a process. */
  readonly logs: string[] = [];
  /** Added to the server's clock wherever the store reads it. */
  aheadMs = 0;
  /** What the server has sent to the apps. On Redis, values. */
  rowsReceived = 0;
  /** What the apps have sent. On Redis, scripts. */
  statementsSent = 0;
  private readonly logger = {
    log() {},
    warn: (message: string) => void this.logs.push(`warn: ${message}`),
    error: (message: string) => void this.logs.push(`error: ${message}`),
  };

  static on(name: (typeof STORES)[number]): Promise<Site> {
    return name === 'redis' ? RedisSite.at(redisUrl()) : SqlSite.in(name);
  }

  abstract newStore(): TaskStore;
  /** The JSON that holds the key's state. */
  abstract readText(key: string): Promise<string>;
  abstract writeText(key: string, text: string): Promise<void>;
  /** Copies the key's row to `<key>-1`, `<key>-2` and so on, much faster than apps could make them. */
  abstract copyRow(key: string, count: number): Promise<void>;
  abstract countRows(): Promise<number>;

  async boot(options: TaskLockOptions = {}) {
    const app = await Test.createTestingModule({
      imports: [TaskLockModule.forRoot({ store: this.newStore(), pollMs: 100, ...options })],
    })
      .setLogger(this.logger)
      .compile();
    await app.init();
    let closing: Promise<void>;
    const close = () => (closing ??= app.close());
    later(close);
    const tasks = app.get(TaskManager);
    const ticks: Record<string, number[]> = {};
    return {
      tasks,
      locks: app.get(TaskLockService),
      close,
      /** By key, the ticks that ran here. */
      ticks,
      register(key: string, task: object = { everyMs: 200 }) {
        ticks[key] ??= [];
        return tasks.register(key, (run) => run.scheduledAt && ticks[key].push(+run.scheduledAt), task);
      },
      async nextRun(key: string) {
        const { length } = ticks[key];
        await waitFor(() => ticks[key].length > length, `a run of ${key}`);
      },
      /** Runs the task once, to its end. */
      async runNow(key: string) {
        const { id } = await tasks.trigger(key);
        await waitFor(async () => (await tasks.getRun(id))?.finishedAt, `the triggered run of ${key}`);
      },
      problem: (code: string) =>
        waitFor(async () => (await tasks.health()).problems.find((it) => it.code === code), code),
      recovery: () => waitFor(async () => (await tasks.health()).ok, 'good health'),
    };
  }

  /** One more app, with the dashboard. Gives what reads a view as the page does. */
  async openDashboard(options: TaskLockOptions = {}, providers: Provider[] = []) {
    const imports = [TaskLockDashboardModule.forRoot({ unprotected: true })];
    const app = await bootApp('express', { imports, providers, store: this.newStore(), options });
    later(app.close);
    Logger.overrideLogger(this.logger);
    // A connection that is kept open would time out while SQLite blocks the event loop to copy rows.
    const send = (method: string, path: string) => app.send(method, path, {}, { connection: 'close' });
    const read = async (view: string) => (await send('GET', `/tasks/view/${view}`)).body;
    // Any command, even a refused one, makes the dashboard forget what it has read.
    return Object.assign(read, { forget: () => send('POST', '/tasks/api/tasks/none/cancel') });
  }

  logged(pattern: RegExp) {
    return this.logs.filter((line) => pattern.test(line));
  }
}

const CLOCKS = [mysqlDialect.now, postgresDialect.now, postgresDialect.runningNow, sqliteDialect.now];

export class SqlSite extends Site {
  private constructor(readonly scene: Scene) {
    super();
    const tap = (script) => this.tap(script);
    for (const { prototype } of [ServerDatabase, SqliteDatabase] as any[]) {
      const { run } = prototype;
      jest.spyOn(prototype, 'run').mockImplementation(function (start: any, ...rest) {
        return run.call(this, () => tap(start()), ...rest);
      });
    }
  }

  static async in(database: SqlServerName | TestDatabase) {
    return new SqlSite(await Scene.on(database));
  }

  newStore(options = {}) {
    return new SqlTaskStore(new DataSource(this.scene.database.options), options);
  }

  async readText(key: string) {
    return (await this.scene.sql(`SELECT lock_data FROM task_config WHERE name = '${key}'`))[0].lock_data;
  }

  writeText(key: string, text: string) {
    return this.set(key, { lock_data: text });
  }

  async set(key: string, columns: object) {
    const query = this.scene.operator.createQueryBuilder().update('task_config');
    await query.set(columns).where('name = :key', { key }).execute();
  }

  async copyRow(key: string, count: number) {
    const digits = Array.from({ length: 10 }, (_, digit) => `SELECT ${digit} AS d`).join(' UNION ALL ');
    const places = Array.from(String(count - 1), (_, place) => place);
    const number = places.map((place) => `t${place}.d * ${10 ** place}`).join(' + ');
    const [row] = await this.scene.sql(`SELECT * FROM task_config WHERE name = '${key}'`);
    // MySQL computes `lock_edited` itself.
    const columns = Object.keys(row)
      .filter((column) => !['name', 'lock_edited'].includes(column))
      .join(', ');
    await this.scene.sql(
      `INSERT INTO task_config (name, ${columns}) SELECT concat(name, '-', ${number} + 1), ${columns} ` +
        `FROM task_config, ${places.map((place) => `(${digits}) t${place}`).join(', ')} ` +
        `WHERE name = '${key}' AND ${number} < ${count}`,
    );
  }

  async countRows() {
    return Number((await this.scene.sql('SELECT count(*) AS n FROM task_config'))[0].n);
  }

  private *tap(script) {
    const shift = (sql: string) =>
      CLOCKS.reduce((text, now) => text.replaceAll(now, `(${now} + ${this.aheadMs})`), sql);
    let step = script.next([]);
    while (!step.done) {
      this.statementsSent += step.value.length;
      const replies = yield step.value.map(shift);
      for (const { rows } of replies) this.rowsReceived += rows.length;
      step = script.next(replies);
    }
    return step.value;
  }
}

export class RedisSite extends Site {
  private readonly prefix = newPrefix();

  private constructor(readonly client: Redis) {
    super();
  }

  static async at(url: string) {
    const { client, close } = await openClient('ioredis', url);
    const site = new RedisSite(client as Redis);
    later(() => deleteKeys(client, site.prefix).finally(close));
    return site;
  }

  newStore() {
    const client = {
      // So that each script comes as text, whose reading of the clock can be changed.
      evalsha: () => Promise.reject(new Error('NOSCRIPT')),
      eval: async (source: string, keyCount: number, ...rest: string[]) => {
        const shifted = source.replace(`redis.call('TIME')`, `$& time[1] = time[1] + ${this.aheadMs / 1000}`);
        this.statementsSent++;
        const reply = (await this.client.eval(shifted, keyCount, ...rest)) as unknown[];
        this.rowsReceived += reply.length;
        return reply;
      },
    };
    return new RedisTaskStore(client, { prefix: this.prefix });
  }

  // A row's item has its version and its controls on the first line, and its state on the second.
  async readText(key: string) {
    return (await this.client.hget(this.keyOf('items'), rowId(key))).replace(/^.*\n/, '');
  }

  async writeText(key: string, text: string) {
    const [controls] = / .*\n/.exec(await this.client.hget(this.keyOf('items'), rowId(key)));
    await this.client.hset(this.keyOf('items'), rowId(key), `edited-${performance.now()}${controls}${text}`);
  }

  async copyRow(key: string, count: number) {
    const item = await this.client.hget(this.keyOf('items'), rowId(key));
    const index: string[] = JSON.parse(await this.client.hget(this.keyOf('indexed'), rowId(key)));
    for (let first = 1; first <= count; first += 1000) {
      const copies = range(Math.min(1000, count + 1 - first), first).map((number) => ({
        id: rowId(`${key}-${number}`),
        entries: index.map((entry) =>
          join(...partsOf(entry).map((part) => (part === key ? `${key}-${number}` : part))),
        ),
      }));
      await Promise.all([
        this.client.hset(this.keyOf('items'), ...copies.flatMap(({ id }) => [id, item])),
        this.client.hset(
          this.keyOf('indexed'),
          ...copies.flatMap(({ id, entries }) => [id, JSON.stringify(entries)]),
        ),
        this.client.zadd(
          this.keyOf('index'),
          ...copies.flatMap(({ entries }) => entries.flatMap((entry) => [0, entry])),
        ),
      ]);
    }
  }

  countRows() {
    return this.client.zlexcount(this.keyOf('index'), `[${join(BY.kind, '')}`, `(${past(BY.kind)}`);
  }

  private keyOf(name: string) {
    return `${this.prefix}{task-lock}:${name}`;
  }
}
