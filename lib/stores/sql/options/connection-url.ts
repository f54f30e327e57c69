// A URL is taken apart here, because TypeORM drops its parameters on MySQL, TLS included, and pg gives some of Prisma's
// another meaning. No message has a part of the URL that may be a password.
import { unescape } from 'node:querystring';
import { TaskLockError } from '../../../core/task-lock.error.js';
import { quote } from '../../../core/text.js';
import { readChoice, readInteger } from '../../../core/options/values.js';
import { POOLER_PARAMETERS } from '../database/pooler.js';

export type Family = 'postgres' | 'mysql';

/** What a URL says, under TypeORM's names. What it leaves out is absent. */
export interface UrlOptions {
  host?: string;
  port?: number;
  socketPath?: string;
  username?: string;
  password?: string;
  database?: string;
  schema?: string;
  poolSize?: number;
  extra: Record<string, unknown>;
}

const SCHEMES: Record<Family, string[]> = {
  postgres: ['postgresql://', 'postgres://'],
  mysql: ['mysql://', 'mariadb://'],
};

/** They tune another library's pool, timeouts or results. The store has its own settings. */
const HARMLESS = [
  'connect_timeout',
  'pool_timeout',
  'socket_timeout',
  'max_connection_lifetime',
  'max_idle_connection_lifetime',
  'statement_cache_size',
  'prefer_socket',
  'connectTimeout',
  'acquireTimeout',
];

/** The driver has an option of the same name. */
const FOR_DRIVER: Record<Family, string[]> = {
  postgres: ['options', 'application_name', 'statement_timeout', 'sslnegotiation'],
  mysql: ['charset', 'timezone'],
};

/** Stands in for a host that the URL leaves out, since `URL` refuses a user or a port without one. */
const NO_HOST = 'no-host.invalid';

export const refusal = (message: string): TaskLockError => new TaskLockError('INVALID_OPTION', message);

/** Each is taken by the code that honours it, so that those which are left can be refused. */
export class UrlParameters {
  private readonly taken = new Set([...HARMLESS, ...POOLER_PARAMETERS]);

  constructor(private readonly all = new URLSearchParams()) {}

  /** The last value under any of these spellings. An empty one counts as none. */
  take(...names: string[]): string | undefined {
    for (const name of names) this.taken.add(name);
    return [...this.all].findLast(([name]) => names.includes(name))?.[1] || undefined;
  }

  /** What the value means. One that `meanings` does not list is refused. */
  choose<const Value>(names: string[], meanings: Record<string, Value>): Value | undefined {
    const text = this.take(...names);
    return text === undefined ? undefined : lookUp(`${names[0]} in dataSource.url`, text, meanings);
  }

  refuseTheRest(): void {
    const names = [...this.all.keys()];
    const index = names.findIndex((name) => !this.taken.has(name));
    if (index < 0) return;
    const password = names.slice(0, index).findLast((name) => this.taken.has(name));
    // After a password, it may be that password's second half.
    const which = password?.endsWith('password') ? `after ${password}` : quote(names[index]);
    throw refusal(
      `The parameter ${which} of dataSource.url is not supported. Remove it from this URL. The driver's own ` +
        'options go into dataSource.extra.',
    );
  }
}

export function lookUp<Value>(name: string, text: string, meanings: Record<string, Value>): Value {
  return meanings[readChoice(name, text, Object.keys(meanings))]!;
}

/** What the URL leaves out stays out, so that the driver fills it in as it does for the app: pg reads PGHOST and the like. */
export function parseUrl(text: string, family: Family): { options: UrlOptions; parameters: UrlParameters } {
  const url = toUrl(text.trim(), family);
  const parameters = new UrlParameters(url.searchParams);
  const number = (...names: string[]): number | undefined => {
    const value = parameters.take(...names);
    return value === undefined ? undefined : readInteger(`${names[0]} in dataSource.url`, value, 0);
  };
  // Unlike decodeURIComponent, and like Prisma and pg, `unescape` lets a stray % stand for itself.
  const hostname = url.hostname === NO_HOST ? '' : unescape(url.hostname).replace(/^\[(.*)\]$/, '$1');
  const schema = parameters.take('schema');
  const options = {
    host: parameters.take('host') ?? hostname,
    port: number('port') ?? Number(url.port),
    username: parameters.take('user') ?? unescape(url.username),
    password: parameters.take('password') ?? unescape(url.password),
    database: unescape(url.pathname.slice(1)),
    poolSize: number('connection_limit', 'connectionLimit'),
    // On MySQL, Prisma ignores `schema`, and lets a socket's path stand in brackets.
    ...(family === 'postgres'
      ? { schema }
      : { socketPath: parameters.take('socket', 'socketPath')?.replace(/^\((.*)\)$/, '$1') }),
  };
  return { options: { ...withoutEmpty(options), extra: readExtra(parameters, family) }, parameters };
}

function readExtra(parameters: UrlParameters, family: Family): Record<string, unknown> {
  const extra = withoutEmpty(
    Object.fromEntries(FOR_DRIVER[family].map((name) => [name, parameters.take(name)])),
  );
  if (family === 'postgres') return extra;
  const meanings = { true: true, 1: true, false: false, 0: false };
  const allowPublicKeyRetrieval = parameters.choose(['allowPublicKeyRetrieval'], meanings);
  return allowPublicKeyRetrieval === undefined ? extra : { ...extra, allowPublicKeyRetrieval };
}

function toUrl(text: string, family: Family): URL {
  if (!SCHEMES[family].some((scheme) => text.toLowerCase().startsWith(scheme))) {
    const hint = text.startsWith('prisma')
      ? "Give the database's direct URL, not that of Prisma Accelerate."
      : 'Check dataSource.type, and that no quotes are left around the URL.';
    throw refusal(`dataSource.url must start with ${SCHEMES[family].join(' or ')}. ${hint}`);
  }
  const withHost = text.replace(/^([^/]+\/\/(?:[^/]*@)?)(?=(?::\d+)?(?:[/?]|$))/, `$1${NO_HOST}`);
  const url = URL.canParse(withHost) ? new URL(withHost) : undefined;
  // A / ? or # in a password ends the host early, and the rest of the password would be shown as a host or a database.
  if (url && !url.hash && !`${url.pathname}${url.search}`.includes('@')) return url;
  throw refusal(
    `dataSource.url must have the form ${SCHEMES[family][0]}user:password@host:port/database, with one host. ` +
      'Percent-encode each / ? # and @ in the password and the parameters, as encodeURIComponent() does.',
  );
}

function withoutEmpty<Fields extends object>(fields: Fields): Partial<Fields> {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value)) as Partial<Fields>;
}
