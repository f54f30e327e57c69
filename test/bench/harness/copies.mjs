// Fills a store with copies of what the library wrote for the key `task-0`, which is many times quicker than a call for
// each key. The server makes the copies, from texts in which `NUMBER` stands for each copy's number. They take the place
// of the original. It works on format 1 too, for the measures of an earlier release and of the migration.
import { runRedis, runSql } from '../../support/launchers/index.mjs';
import { range } from './stats.mjs';
import { runOn } from './stores.mjs';

const KEY = 'task-0';
const NUMBER = '<n>';
/** Redis answers nobody while a script runs. */
const COPIES_AT_ONCE = 10_000;
/** A time has 13 digits. A sequence has three more after them, and an index entry on Redis three zeros before them. */
const TIMES = /(?<=(?:\b|\\u0000)(?:000)?)[1-9]\d{12}(?=(?:\d{3})?\b)/g;

/**
 * @param {object} copies
 * @param {number} copies.count The keys go from `task-0` to `task-${count - 1}`.
 * @param {boolean} [copies.rows] Without rows, the original's row stays.
 * @param {number} [copies.histories] How many copies of the original's history each key gets, a second apart.
 * @param {number} [copies.agoMs] All times are this much earlier.
 */
export async function copyTask(store, { count, rows = true, histories = 0, agoMs = 0 }) {
  const { row, history, ids } = await (store.name === 'redis' ? readFromRedis : readFromSql)(store);
  if (rows) {
    await row.remove();
    await copy(row, count, (text) => toTemplate(text, agoMs));
  }
  await history.remove();
  for (let age = histories - 1; age >= 0; age--) {
    // Real ids grow with time too.
    const withNewId = (text, id) => text.replaceAll(id, `${id}-${9999 - age}-${NUMBER}`);
    await copy(history, count, (text) => ids.reduce(withNewId, toTemplate(text, agoMs + 1000 * age)));
  }
  await analyze(store);
}

const toTemplate = (text, agoMs) =>
  text.replaceAll(KEY, `task-${NUMBER}`).replace(TIMES, (time) => String(time - agoMs));

async function copy(original, count, template) {
  for (let from = 0; from < count; from += COPIES_AT_ONCE)
    await original.insert(template, from, Math.min(from + COPIES_AT_ONCE, count) - 1);
}

/** Otherwise the plans would depend on whether the server has yet looked at the new rows by itself. */
export async function analyze({ name, url }) {
  if (name === 'postgres') await runSql(url, 'VACUUM ANALYZE');
  if (name === 'mysql') await runSql(url, 'ANALYZE TABLE task_config, task_run');
}

async function readFromSql(store) {
  const run = (sql) => runOn(store, sql);
  const hundred = range(100)
    .map((digits) => `SELECT ${digits} AS d`)
    .join(' UNION ALL ');
  await run(
    `CREATE TABLE numbers AS SELECT 100 * a.d + b.d AS n FROM (${hundred}) a, (${hundred}) b ORDER BY n`,
  );
  const read = async (tables) => {
    const originals = [];
    for (const table of tables)
      for (const row of await run(`SELECT * FROM ${table}`)) originals.push({ table, row });
    return {
      rows: originals.map(({ row }) => row),
      remove: () => Promise.all(tables.map((table) => run(`DELETE FROM ${table}`))),
      async insert(template, first, last) {
        for (const { table, row } of originals) {
          const values = valuesOf(store, row, template, `CONCAT(${first} + n)`);
          await run(`INSERT INTO ${table} (${Object.keys(values).join()})
            SELECT ${Object.values(values).join()} FROM numbers WHERE n <= ${last - first}`);
        }
      },
    };
  };
  const row = await read(['task_config']);
  const isFormat1 = 'lock_state' in row.rows[0];
  const history = await read(isFormat1 ? ['task_run'] : ['task_run', 'task_lock_change']);
  return { row, history, ids: history.rows.map(({ id }) => id) };
}

/** By column, the SQL for a copy's value. */
function valuesOf(store, row, template, number) {
  const values = {};
  for (const [column, value] of Object.entries(row)) {
    // MySQL computes `lock_edited` itself.
    if (value === null || column === 'lock_edited') continue;
    const text = value instanceof Date ? value.toISOString().slice(0, 19) : template(String(value));
    // Only MySQL reads a backslash as an escape.
    const literal = `'${store.name === 'mysql' ? text.replaceAll('\\', '\\\\') : text}'`;
    values[column] = text.includes(NUMBER) ? `REPLACE(${literal}, '${NUMBER}', ${number})` : literal;
  }
  // A row whose length differs from this counts as edited by hand.
  if (values.lock_size) values.lock_size = `LENGTH(${values.lock_data})`;
  return values;
}

const COPY_ON_REDIS = `
local commands = cjson.decode(ARGV[1])
for n = tonumber(ARGV[2]), tonumber(ARGV[3]) do
  for _, it in ipairs(commands) do
    redis.call(it[1], it[2], (string.gsub(it[3], '${NUMBER}', n)), (string.gsub(it[4], '${NUMBER}', n)))
  end
end`;

async function readFromRedis({ url }) {
  const fields = await readFields(url);
  // Format 1 has a hash of records. Format 2 has them among its items, each after its kind.
  const ids = fields
    .filter(
      ({ key, field }) =>
        key.endsWith(':records') || (key.endsWith(':items') && /^(run|change)\0/.test(field)),
    )
    .map(({ field }) => field.split('\0').at(-1));
  const isHistory = ({ field }) => ids.some((id) => field.includes(id));
  const part = (originals) => ({
    remove: () =>
      Promise.all(
        originals.map(({ isHash, key, field }) => runRedis(url, isHash ? 'HDEL' : 'ZREM', key, field)),
      ),
    insert(template, first, last) {
      const commands = originals.map(({ isHash, key, field, value }) =>
        isHash
          ? ['HSET', key, template(field), template(value)]
          : ['ZADD', key, template(value), template(field)],
      );
      return runRedis(url, 'EVAL', COPY_ON_REDIS, 0, JSON.stringify(commands), first, last);
    },
  });
  const ofRow = fields.filter((each) => each.field.includes(KEY) && !isHistory(each));
  return { row: part(ofRow), history: part(fields.filter(isHistory)), ids };
}

/** Every field of a hash with its value, and every member of a sorted set with its score. */
async function readFields(url) {
  const fields = [];
  for (const key of await runRedis(url, 'KEYS', '*')) {
    const isHash = (await runRedis(url, 'TYPE', key)) === 'hash';
    const flat = await runRedis(url, ...(isHash ? ['HGETALL', key] : ['ZRANGE', key, 0, -1, 'WITHSCORES']));
    for (let at = 0; at < flat.length; at += 2)
      fields.push({ isHash, key, field: flat[at], value: flat[at + 1] });
  }
  return fields;
}
