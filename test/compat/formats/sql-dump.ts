// A SQL database as text and back, by the server's own catalogue and with none of the library's code.
import { DataSource, type DataSourceOptions } from 'typeorm';
import type { Dumpable } from './dumpable.js';

interface Catalogue {
  tables: string;
  define(database: DataSource, table: string): Promise<string[]>;
  quote(text: string): string;
}

const standardQuote = (text: string) => `'${text.replaceAll("'", "''")}'`;
const firstColumn = (rows: object[]): string[] => rows.map((row) => Object.values(row)[0]);

const MYSQL: Catalogue = {
  tables: 'SHOW TABLES',
  define: async (database, table) => [
    (await database.query(`SHOW CREATE TABLE ${table}`))[0]['Create Table'],
  ],
  quote: (text) => standardQuote(text.replaceAll('\\', '\\\\')),
};

const SQLITE: Catalogue = {
  tables: "SELECT name FROM sqlite_master WHERE type = 'table'",
  async define(database, table) {
    const query =
      'SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql IS NOT NULL ORDER BY type DESC, name';
    // SQLite alone gives a statement back as it was typed. Where its lines break is no part of the format.
    return firstColumn(await database.query(query, [table])).map((sql) =>
      sql.replace(/\s+/g, ' ').replaceAll('( ', '(').replaceAll(' )', ')'),
    );
  },
  quote: standardQuote,
};

const POSTGRES_COLUMNS = `
  SELECT concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
    'COLLATE ' || quote_ident(nullif(collname, 'default')), CASE WHEN attnotnull THEN 'NOT NULL' END,
    'DEFAULT ' || pg_get_expr(adbin, adrelid))
  FROM pg_attribute
  LEFT JOIN pg_collation ON pg_collation.oid = attcollation
  LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
  WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`;
const POSTGRES_CONSTRAINTS = `
  SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = $1::regclass AND contype <> 'n' ORDER BY 1`;
const POSTGRES_INDEXES = `
  SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = $1::regclass AND NOT indisprimary ORDER BY 1`;

const POSTGRES: Catalogue = {
  tables: 'SELECT tablename FROM pg_tables WHERE schemaname = current_schema()',
  async define(database, table) {
    const ask = async (query: string) => firstColumn(await database.query(query, [table]));
    const parts = [...(await ask(POSTGRES_COLUMNS)), ...(await ask(POSTGRES_CONSTRAINTS))];
    return [`CREATE TABLE ${table} (\n  ${parts.join(',\n  ')}\n)`, ...(await ask(POSTGRES_INDEXES))];
  },
  quote: standardQuote,
};

const CATALOGUES = { mysql: MYSQL, mariadb: MYSQL, postgres: POSTGRES, 'better-sqlite3': SQLITE };

/** Has the drivers give every value as the server's own text. */
const AS_TEXT = {
  mysql: { dateStrings: true, charset: 'utf8mb4' },
  mariadb: { dateStrings: true, charset: 'utf8mb4' },
  postgres: { extra: { types: { getTypeParser: () => String } } },
};

export async function openSql(options: DataSourceOptions): Promise<Dumpable> {
  const catalogue: Catalogue = CATALOGUES[options.type];
  const app = await new DataSource(options).initialize();
  const database = await new DataSource({ ...options, ...AS_TEXT[options.type] }).initialize();
  const tables = async () => firstColumn(await database.query(catalogue.tables)).sort();
  const literal = (value: string | number | null) =>
    value === null ? 'NULL' : catalogue.quote(String(value));

  async function schema() {
    const statements: string[] = [];
    for (const table of await tables()) statements.push(...(await catalogue.define(database, table)));
    return statements;
  }

  return {
    options: { dataSource: app },
    schema,
    async dump() {
      const statements = await schema();
      for (const table of await tables()) {
        for (const row of await database.query(`SELECT * FROM ${table} ORDER BY 1`)) {
          statements.push(`INSERT INTO ${table} VALUES (${Object.values(row).map(literal).join(', ')})`);
        }
      }
      return statements.map((statement) => `${statement};\n`).join('');
    },
    async load(text) {
      // No value has a line break of its own, since JSON escapes them.
      for (const statement of text.split(/;\r?\n/).filter(Boolean)) await database.query(statement);
    },
    query: (sql) => database.query(sql),
    async close() {
      await Promise.all([app.destroy(), database.destroy()]);
    },
  };
}
