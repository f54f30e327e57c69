import { deleteWhereIn, type Dialect, doubleQuote, onConflict, onConflictSet } from './dialect.js';

const literal = (text: string): string => `'${text.replaceAll("'", "''")}'`;

const now = `CAST(round(unixepoch('subsec') * 1000) AS integer)`;

/** SQLite limits both the arguments of a function and the depth of an expression, so a long text is joined from halves. */
function fromCodePoints(points: number[]): string {
  if (points.length <= 100) return `char(${points.join(',')})`;
  const half = points.length >> 1;
  return `(${fromCodePoints(points.slice(0, half))} || ${fromCodePoints(points.slice(half))})`;
}

export const sqliteDialect: Dialect = {
  product: 'SQLite',
  // The first with 'subsec'.
  oldestVersion: '3.42',

  identifier: doubleQuote,
  literal,
  parameter: (sql) => sql,
  now,

  updateByKey: (table) => `UPDATE ${table.sql}`,
  deleteByKey: deleteWhereIn,
  asExact: (column) => column,
  useIndex: (name) => `INDEXED BY ${doubleQuote(name)}`,
  onDuplicate: onConflict,
  ...onConflictSet,
  hasRowLocks: false,
  shareLock: '',

  rowsPerSearch: 10_000,
  // A session has no zone, so it is UTC.
  timeAsText: 'datetime(time)',
  timeAsSeconds: 'unixepoch(time)',
  timeFromSeconds: (seconds) => `datetime(${seconds}, 'unixepoch')`,

  fence: {
    identifier: doubleQuote,
    // A blob would be read in the file's encoding, which may be UTF-16.
    literal: (text) => fromCodePoints(Array.from(text, (it) => it.codePointAt(0)!)),
    // The clock has only milliseconds. Writers take turns, so each can count on from the last.
    inboxTimes: (table, name) => ({
      recordedAt: now,
      sequence: `max(${now} * 1000, (SELECT coalesce(max(seq), 0) + 1 FROM ${table} WHERE name = ${name}))`,
    }),
    // It takes the file's write lock even when it adds no row. A stale holder's row breaks NOT NULL.
    statement: ({ table, holds }) =>
      `INSERT INTO ${table} (name, token) SELECT NULL, NULL WHERE (${holds}) IS NOT 1`,
  },

  ddl: {
    exactString: (length) => `varchar(${length})`,
    longText: 'text',
    dateTime: 'datetime',
    tableOptions: '',
    altersColumnsTogether: false,
    hasPartialIndexes: true,
    isPaused: `yn = '0'`,
    valueText: 'value',
    length: 'length',
    // SQLite enforces no declared width.
    describeColumns: (table) => `
      SELECT lower(name) AS name, lower(type) AS type, NULL AS width, 'UTF8' AS charset, NULL AS engine,
        pk > 0 AS in_key, "notnull" AND dflt_value IS NULL AS required
      FROM pragma_table_info(${literal(table.name)})`,
    listIndexes: (table) => `SELECT name FROM pragma_index_list(${literal(table.name)})`,
    dropIndex: (_table, name) => `DROP INDEX ${doubleQuote(name)}`,
    tryLock: () => 'SELECT 1 AS locked',
    unlock: () => [],
  },
};
