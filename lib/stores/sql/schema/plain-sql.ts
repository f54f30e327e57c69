import type { Dialect } from '../dialects/dialect.js';
import { mariadbDialect, mysqlDialect } from '../dialects/mysql.dialect.js';
import { postgresDialect } from '../dialects/postgres.dialect.js';
import { sqliteDialect } from '../dialects/sqlite.dialect.js';
import { nameTables, type Tables } from '../tables.js';
import { findGaps } from './gaps.js';

interface SqlFile {
  name?: string;
  /** No semicolon or quote, since some tools split a file at each of the one and pair up the other. */
  heading: string[];
  statements(dialect: Dialect, tables: Tables): string[];
}

/** The statements that `schema: 'auto'` runs in an empty database. */
const NEW_TABLES: SqlFile = {
  heading: ['The tables of nestjs-task-lock.'],
  statements: (dialect, tables) =>
    findGaps(dialect, tables, { tables: {}, versions: [] }).flatMap((gap) => gap.statements),
};

/** From the package's root. Users' scripts name these files, so they cannot move. */
export function plainSqlPath({ product }: Dialect, name?: string): string {
  return `dist/sql/${product.toLowerCase()}${name ? `-${name}` : ''}.sql`;
}

/** What the build puts into the package: the file for each server. */
export function plainSqlFiles(file: SqlFile = NEW_TABLES): { path: string; text: string }[] {
  return [mysqlDialect, mariadbDialect, postgresDialect, sqliteDialect].map((dialect) => {
    // Options that name no schema, so the tables go wherever the client is connected.
    const tables = nameTables(dialect.identifier, { type: 'postgres' }, '');
    const heading = [
      ...file.heading,
      `For ${dialect.product} ${dialect.oldestVersion} or newer.`,
      'With a tablePrefix, put it before the name of each table and index.',
    ];
    const statements = file.statements(dialect, tables).map((sql) => `${sql};\n`);
    const text = [heading.map((line) => `-- ${line}\n`).join(''), ...statements].join('\n');
    return { path: plainSqlPath(dialect, file.name), text };
  });
}
