import type { Dialect } from '../dialects/dialect.js';
import { mariadbDialect, mysqlDialect } from '../dialects/mysql.dialect.js';
import { postgresDialect } from '../dialects/postgres.dialect.js';
import { sqliteDialect } from '../dialects/sqlite.dialect.js';
import { nameTables } from '../tables.js';
import { findGaps } from './gaps.js';

/** From the package's root. Users' scripts name these files, so they cannot move. */
export function plainSqlPath({ product }: Dialect): string {
  return `dist/sql/${product.toLowerCase()}.sql`;
}

/** What the build puts into the package: for each server, the statements that `schema: 'auto'` runs when it is empty. */
export function plainSqlFiles(): { path: string; text: string }[] {
  return [mysqlDialect, mariadbDialect, postgresDialect, sqliteDialect].map((dialect) => {
    // Options that name no schema, so the tables go wherever the client is connected.
    const tables = nameTables(dialect.identifier, { type: 'postgres' }, '');
    const statements = findGaps(dialect, tables, { tables: {}, versions: [] }).flatMap((gap) =>
      gap.statements.map((sql) => `${sql};\n`),
    );
    // No semicolon or quote in here, since some tools split a file at each of the one and pair up the other.
    const heading =
      `-- The tables of nestjs-task-lock, for ${dialect.product} ${dialect.oldestVersion} or newer.\n` +
      '-- With a tablePrefix, put it before the name of each table and index.\n';
    return { path: plainSqlPath(dialect), text: [heading, ...statements].join('\n') };
  });
}
