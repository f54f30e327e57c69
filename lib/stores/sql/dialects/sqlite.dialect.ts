import { deleteWhereIn, type Dialect, doubleQuote, onConflict, onConflictSet } from './dialect.js';

const literal = (text: string): string => `'${text.replaceAll("'", "''")}'`;

export const sqliteDialect: Dialect = {
  product: 'SQLite',
  // The first with 'subsec'.
  oldestVersion: '3.42',

  identifier: doubleQuote,
  literal,
  parameter: (sql) => sql,
  now: `CAST(round(unixepoch('subsec') * 1000) AS integer)`,

  updateByKey: (table) => `UPDATE ${table.sql}`,
  deleteByKey: deleteWhereIn,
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
    literal: (text) => `(${Array.from(text, (it) => `char(${it.codePointAt(0)})`).join(' || ')})`,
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
