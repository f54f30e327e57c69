// The Java scheduler's table and protocol, written from their description in docs/java.md.
import type { DataSource } from 'typeorm';

export function javaTable(server: string, { more = '', charset = 'utf8' } = {}) {
  const name = `name varchar(50) ${server === 'sqlite' ? 'COLLATE NOCASE' : ''} NOT NULL PRIMARY KEY`;
  const time = `time ${server === 'postgres' ? 'timestamp' : 'datetime'} NULL`;
  const options = server === 'mysql' || server === 'mariadb' ? `DEFAULT CHARSET=${charset}` : '';
  return `CREATE TABLE task_config (${name}, value varchar(50) DEFAULT '0', ${time}, yn int DEFAULT 1 ${more}) ${options}`;
}

const HOUR_MS = 3_600_000;

export class JavaScheduler {
  /** Moves this host's clock, to stand for time that has passed. */
  clockAheadMs = 0;

  constructor(
    private readonly db: DataSource,
    private readonly zoneHours: number,
  ) {}

  start(key: string, timeoutMs = HOUR_MS): Promise<boolean> {
    const isSqlite = this.db.options.type === 'better-sqlite3';
    return this.db.transaction(async (manager) => {
      const [row] = await manager.query(
        `SELECT value, CAST(time AS char(19)) AS time FROM task_config WHERE name = '${key}' ${isSqlite ? '' : 'FOR UPDATE'}`,
      );
      const ageMs = this.wallClock() - Date.parse(`${String(row.time).replace(' ', 'T')}Z`);
      if (row.value === '1' && ageMs <= timeoutMs) return false;
      await manager.query(this.mark(key, '1'));
      return true;
    });
  }

  async end(key: string) {
    await this.db.query(this.mark(key, '0'));
  }

  private mark(key: string, value: string) {
    const time = new Date(this.wallClock()).toISOString().slice(0, 19).replace('T', ' ');
    return `UPDATE task_config SET value = '${value}', time = '${time}' WHERE name = '${key}'`;
  }

  private wallClock() {
    return Date.now() + this.clockAheadMs + this.zoneHours * HOUR_MS;
  }
}
