// The least that a lock in SQL can cost: ShedLock's protocol on the raw driver. One conditional UPDATE takes the
// key and one releases it, each in autocommit and by the server's clock. It keeps no history.
import mysql from 'mysql2/promise';
import pg from 'pg';
import { config, lockCommands, serve } from '../harness/serve.mjs';

const CONNECTIONS = 10;
const OWNER = `floor:${process.pid}`;

function onMysql(uri) {
  const pool = mysql.createPool({ uri, connectionLimit: CONNECTIONS, trace: false });
  return {
    pool,
    update: async (sql, values) => (await pool.execute(sql, values))[0].affectedRows,
    take: `UPDATE shedlock SET lock_until = NOW(6) + INTERVAL 30 SECOND, locked_at = NOW(6), locked_by = ?
      WHERE name = ? AND lock_until <= NOW(6)`,
    release: 'UPDATE shedlock SET lock_until = NOW(6) WHERE locked_by = ? AND name = ?',
  };
}

function onPostgres(connectionString) {
  const pool = new pg.Pool({ connectionString, max: CONNECTIONS });
  return {
    pool,
    update: async (sql, values) => (await pool.query(sql, values)).rowCount,
    take: `UPDATE shedlock SET lock_until = now() + interval '30 seconds', locked_at = now(), locked_by = $1
      WHERE name = $2 AND lock_until <= now()`,
    release: 'UPDATE shedlock SET lock_until = now() WHERE locked_by = $1 AND name = $2',
  };
}

const { pool, update, take, release } = (config.store.name === 'mysql' ? onMysql : onPostgres)(
  config.store.url,
);

async function takeAndRelease(key) {
  for (const sql of [take, release]) {
    if ((await update(sql, [OWNER, key])) !== 1) throw new Error(`No row for ${key} matched: ${sql}`);
  }
}

async function createRows(keys) {
  await pool.query(`CREATE TABLE shedlock (name varchar(64) PRIMARY KEY, lock_until timestamp(6) NOT NULL,
    locked_at timestamp(6) NOT NULL, locked_by varchar(255) NOT NULL)`);
  await pool.query(`INSERT INTO shedlock VALUES ${keys.map((key) => `('${key}', now(), now(), '')`).join()}`);
}

serve({ ...lockCommands(takeAndRelease), createRows, close: () => pool.end() });
