// Nest apps on one real store, with an operator who can edit its rows and move its clock.
import 'reflect-metadata';
import { jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import type { Redis } from 'ioredis';
import { TaskLockModule, type TaskLockOptions, TaskLockService, TaskManager } from 'nestjs-task-lock';
import { TaskLockDashboardModule } from 'nestjs-task-lock/dashboard';
import { RedisTaskStore } from 'nestjs-task-lock/redis';
import { DataSource } from 'typeorm';
import type { TaskStore } from '../../lib/core/store/task-store.js';
import { ServerDatabase } from '../../lib/stores/sql/database/server.database.js';
import { SqliteDatabase } from '../../lib/stores/sql/database/sqlite.database.js';
import { mysqlDialect } from '../../lib/stores/sql/dialects/mysql.dialect.js';
import { postgresDialect } from '../../lib/stores/sql/dialects/postgres.dialect.js';
import { sqliteDialect } from '../../lib/stores/sql/dialects/sqlite.dialect.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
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
  async openDashboard(options: TaskLockOptions = {}) {
    const imports = [TaskLockDashboardModule.forRoot({ unprotected: true })];
    const app = await bootApp('express', { imports, store: this.newStore(), options });
    later(app.close);
    Logger.overrideLogger(this.logger);
    return async (view: string) => (await app.get(`/tasks/view/${view}`)).body;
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
    return (await this.scene.sql(`SELECT lock_state FROM task_config WHERE name = '${key}'`))[0].lock_state;
  }

  writeText(key: string, text: string) {
    return this.set(key, { lock_state: text });
  }

  async set(key: string, columns: object) {
    const query = this.scene.operator.createQueryBuilder().update('task_config');
    await query.set(columns).where('name = :key', { key }).execute();
  }

  async copyRow(key: string, count: number) {
    const digits = Array.from({ length: 10 }, (_, digit) => `SELECT ${digit} AS d`).join(' UNION ALL ');
    const places = Array.from(String(count - 1), (_, place) => place);
    const number = places.map((place) => `t${place}.d * ${10 ** place}`).join(' + ');
    const columns = 'value, yn, lock_state, lock_wake_at, lock_tidy_at, lock_paused';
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

  async readText(key: string) {
    return (await this.client.hget(this.keyOf('rows'), key)).replace(/^\S+ /, '');
  }

  async writeText(key: string, text: string) {
    await this.client.hset(this.keyOf('rows'), key, `edited-${performance.now()} ${text}`);
  }

  async copyRow(key: string, count: number) {
    const script = `
      local key = ARGV[1]
      local row, wakeAt = redis.call('HGET', KEYS[1], key), redis.call('ZSCORE', KEYS[2], key)
      local tidyAt = redis.call('HGET', KEYS[3], key)
      for number = 1, ARGV[2] do
        redis.call('HSET', KEYS[1], key .. '-' .. number, row)
        if wakeAt then redis.call('ZADD', KEYS[2], wakeAt, key .. '-' .. number) end
        if tidyAt then redis.call('HSET', KEYS[3], key .. '-' .. number, tidyAt) end
      end`;
    await this.client.eval(script, 3, ...['rows', 'wake', 'tidy'].map((it) => this.keyOf(it)), key, count);
  }

  countRows() {
    return this.client.hlen(this.keyOf('rows'));
  }

  private keyOf(name: string) {
    return `${this.prefix}{task-lock}:${name}`;
  }
}
