import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { DataSourceOptions } from 'typeorm';
import { quote } from '../../../core/text.js';
import { NO_DDL, withoutReplicas } from '../database/data-sources.js';
import { namesPooler } from '../database/pooler.js';
import { checkDriverType } from '../dialects/detect-dialect.js';
import { type Family, parseUrl, refusal, UrlParameters } from './connection-url.js';
import { postgresHost } from './ip-address.js';
import { readTls, type Tls } from './url-tls.js';

export interface ConnectionPlan {
  /** They have no `url`. */
  options: DataSourceOptions;
  /** What a server's URL says of it. */
  tls?: Tls;
  /** The URL's `schema`, in which the app's own tables are too. */
  searchPath?: string;
  /** Whether the URL says that it leads to a pooler such as PgBouncer. */
  behindPooler?: boolean;
}

interface Given {
  type: string;
  url?: unknown;
  host?: string;
  socketPath?: string;
  password?: unknown;
  database?: unknown;
  schema?: string;
  ssl?: unknown;
  replication?: { master?: { ssl?: unknown } };
  extra?: Record<string, unknown>;
}

/** Checks the connection options that the `dataSource` option holds. No message has a value that may be a password. */
export function readConnectionOptions(value: object): ConnectionPlan {
  const given = { ...value, ...NO_DDL } as unknown as Given;
  if (typeof given.type !== 'string' || !/^[\w-]+$/.test(given.type)) {
    throw refusal(
      "dataSource is of type object, but is neither a DataSource nor connection options with a type, such as { type: 'postgres', url }.",
    );
  }
  const type = checkDriverType(given.type);
  // The error of a connection would show it, password and all.
  const misplaced = (['host', 'database'] as const).find((name) =>
    /^(?!file:)\w+:\/\//.test(String(given[name])),
  );
  if (misplaced) throw refusal(`dataSource.${misplaced} is a URL. Give it as dataSource.url.`);
  if (type === 'better-sqlite3') return { options: readSqlite(given) };
  return readServer(primaryOf(given), type === 'postgres' ? 'postgres' : 'mysql');
}

function primaryOf(given: Given): Given {
  const { replication } = given;
  if (!replication) return given;
  if (!replication.master) throw refusal('dataSource.replication has no master.');
  // TypeORM reads only one of the two, and which depends on the driver.
  const ssl = replication.master.ssl ?? given.ssl;
  return { ...withoutReplicas(given as DataSourceOptions), ssl } as Given;
}

function readServer(given: Given, family: Family): ConnectionPlan {
  const { url, extra = {} } = given;
  const password = extra.password ?? given.password;
  // The drivers would show it in their own error.
  if (
    password &&
    typeof password !== 'string' &&
    !(family === 'postgres' && typeof password === 'function')
  ) {
    throw refusal(`dataSource.password is of type ${typeof password}, but must be a string.`);
  }
  if (url) return readUrl(given, family);
  const hasAddress = ['host', 'socketPath', 'connectionString', 'uri', 'stream'].some(
    (name) => name in extra || given[name as keyof Given],
  );
  // The drivers would take a server on this machine, where each instance has locks of its own.
  if ('url' in given && !hasAddress) throw urlIsMissing();
  return { options: given as DataSourceOptions };
}

function readUrl(given: Given, family: Family): ConnectionPlan {
  if (typeof given.url !== 'string' && !(given.url instanceof URL)) {
    throw refusal(`dataSource.url is of type ${typeof given.url}, but must be a string.`);
  }
  const { options: fromUrl, parameters } = parseUrl(String(given.url), family);
  const { ssl: extraSsl, ...extra } = given.extra ?? {};
  const options = { ...given, ...fromUrl, url: undefined, extra: { ...fromUrl.extra, ...extra } };
  const isSocket = family === 'postgres' && postgresHost(options).startsWith('/');
  const tls = readTls(parameters, family, extraSsl || given.ssl, isSocket);
  parameters.refuseTheRest();
  if (given.schema && fromUrl.schema && given.schema !== fromUrl.schema) {
    throw refusal(
      `dataSource.schema is ${quote(given.schema)}, but the schema in dataSource.url is ${quote(fromUrl.schema)}. Remove one of them.`,
    );
  }
  return {
    options: { ...options, ssl: tls.ssl } as DataSourceOptions,
    tls,
    searchPath: fromUrl.schema,
    behindPooler: namesPooler(given),
  };
}

function readSqlite(given: Given): DataSourceOptions {
  const text = given.url || given.database;
  if (typeof text !== 'string' || text === '') throw urlIsMissing();
  if (!given.url && !text.startsWith('file:')) return given as DataSourceOptions;
  const [, path, query] = /^file:(?:\/\/(?=\/))?([^?]+)(.*)$/.exec(text.trim()) ?? [];
  if (!path) throw refusal('dataSource.url must start with file: for the type better-sqlite3.');
  const parameters = new UrlParameters(new URLSearchParams(query));
  // TypeORM has one connection to SQLite, whatever it says.
  parameters.take('connection_limit');
  parameters.refuseTheRest();
  if (path === ':memory:') return { ...given, url: undefined, database: path } as DataSourceOptions;
  const database = resolve(path);
  // Or a wrong guess at the folder would make a second database beside the app's.
  if (!existsSync(database)) {
    throw refusal(
      `dataSource.url names the file ${quote(database)}, which does not exist. A relative path starts at the ` +
        "working directory, not at Prisma's schema. To have the file made, give its path as dataSource.database.",
    );
  }
  return { ...given, url: undefined, database } as DataSourceOptions;
}

function urlIsMissing(): Error {
  return refusal('dataSource has no url, nor another address. Check that its environment variable is set.');
}
