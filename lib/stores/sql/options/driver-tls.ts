// Each driver ignores some TLS options without a word, and which ones depends on its version. So we note which fields of
// `ssl` it reads during the boot, and keep no list of versions.
import type { DataSourceOptions } from 'typeorm';
import { dependencyChanged } from '../../../core/dependency-change.js';
import { isTaskLockError, TaskLockError } from '../../../core/task-lock.error.js';
import { mysqlStream, postgresSsl, type ServerOptions } from './ip-address.js';

/** A URL's `sslmode` rests on these, and every release that we know of reads them. */
const BASIC_CHECKS = ['rejectUnauthorized', 'verifyIdentity', 'ca'];

/** The fields of `ssl` without which the driver would accept a server, or a kind of encryption, that the app rules out. */
const CHECKS = [
  ...BASIC_CHECKS,
  'checkServerIdentity',
  'ciphers',
  'crl',
  'ecdhCurve',
  'maxVersion',
  'minDHSize',
  'minVersion',
  'secureContext',
  'secureOptions',
  'secureProtocol',
  'sigalgs',
];

interface MysqlPackage {
  createPool(options: object): {
    config?: { connectionConfig?: { allowPublicKeyRetrieval?: unknown } };
    end(): void;
  };
}

/** One boot's TLS options, as the driver needs them in order to keep their checks. */
export class DriverTls {
  readonly options: DataSourceOptions;
  private readonly fields: Record<string, unknown> = {};
  private readonly read = new Set<string | symbol>();

  static async prepare(options: DataSourceOptions): Promise<DriverTls> {
    const server = options as ServerOptions;
    const { ssl } = { ssl: server.ssl, ...server.extra };
    if (options.type === 'postgres') {
      // pg lets the parameters of its own URL replace `ssl`.
      if (server.extra?.connectionString || isForNative(ssl)) return new DriverTls('pg', options);
      const driver = hasChecks(ssl) ? await withoutNative(options.driver) : options.driver;
      return new DriverTls('pg', { ...options, driver }, postgresSsl(server, ssl));
    }
    const stream = mysqlStream(server, ssl);
    const extra = { ...server.extra, stream };
    return new DriverTls('mysql2', stream ? { ...options, extra } : options, ssl);
  }

  private constructor(
    private readonly driver: 'pg' | 'mysql2',
    options: DataSourceOptions,
    ssl?: unknown,
  ) {
    this.options = options;
    if (!isObject(ssl)) return;
    this.fields = { ...ssl };
    const watched = new Proxy(ssl, {
      get: (target, name): unknown => {
        this.read.add(name);
        return Reflect.get(target, name);
      },
    });
    const extra = { ...(options as ServerOptions).extra, ssl: watched };
    this.options = { ...options, ssl: watched, extra } as DataSourceOptions;
  }

  /** Call it once a connection is open. Gives the error that must stop the boot, if there is one. */
  findDroppedCheck(): TaskLockError | undefined {
    const dropped = this.unread().filter((name) => CHECKS.includes(name));
    if (dropped.length === 0) return undefined;
    const names = dropped.map((name) => `ssl.${name}`).join(' and ');
    const finding = `ignores ${names}, so it would accept a server that it should refuse`;
    if (dropped.some((name) => BASIC_CHECKS.includes(name)))
      return dependencyChanged(this.driver, `it ${finding}`);
    return new TaskLockError(
      'UNSUPPORTED',
      `The installed ${this.driver} ${finding}. Upgrade ${this.driver}, or remove that from dataSource.`,
    );
  }

  /** Adds to the error of a failed boot what mysql2 did with our options, if that may be its cause. */
  explain(error: unknown): unknown {
    // mysql2 reads `ca` as it starts the handshake. If it has not, the boot failed before TLS.
    const hasStarted = this.driver === 'mysql2' && this.read.has('ca');
    if (!hasStarted || !isTaskLockError(error, 'STORE_UNAVAILABLE')) return error;
    const finding = this.findCause(error.message);
    if (!finding) return error;
    const message = `${error.message.replace(/\.$/, '')}. The installed mysql2 ${finding}.`;
    return new TaskLockError(error.code, message, { cause: error.cause });
  }

  private findCause(message: string): string | undefined {
    if (!this.fields.verifyIdentity && message.includes("does not match certificate's altnames")) {
      return "checks the server's name even when it is told not to. Upgrade mysql2";
    }
    if (!this.unread().includes('pfx')) return undefined;
    return (
      "ignores sslidentity and ssl.pfx, so the server was not shown the client's certificate. Upgrade mysql2, or give " +
      'the certificate and its key as PEM files, with sslcert and sslkey'
    );
  }

  private unread(): string[] {
    return Object.keys(this.fields).filter((name) => this.fields[name] && !this.read.has(name));
  }
}

const isObject = (value: unknown): value is object => typeof value === 'object' && value !== null;
const hasChecks = (ssl: unknown): boolean => isObject(ssl) && CHECKS.some((name) => name in ssl);
const isForNative = (ssl: unknown): boolean => isObject(ssl) && 'sslmode' in ssl;

/** TypeORM switches to pg-native if that is installed, which ignores Node's TLS options and would not even insist on TLS. */
async function withoutNative(given: object | undefined): Promise<unknown> {
  // Bundlers let a package be missing only if its import is inside `try`.
  try {
    return Object.create(given ?? (await import('pg')).default, { native: { value: undefined } });
  } catch {
    // The DataSource looks for the package too, and says what to install.
    return undefined;
  }
}

/**
 * Without TLS, mysql2 encrypts a password with a key that the server sends, which an impostor can replace.
 * `allowPublicKeyRetrieval=false` forbids that, but an older mysql2 does not know the option.
 */
export async function checkKeyRetrieval(options: DataSourceOptions): Promise<void> {
  const { ssl, socketPath, extra } = options as ServerOptions;
  const given = { ssl, socketPath, ...extra } as Record<string, unknown>;
  if (options.type !== 'mysql' && options.type !== 'mariadb') return;
  if (given.allowPublicKeyRetrieval !== false || given.ssl || given.socketPath) return;
  let mysql: MysqlPackage;
  // Bundlers let a package be missing only if its import is inside `try`.
  try {
    mysql = (options.driver ?? (await import('mysql2')).default) as MysqlPackage;
  } catch (cause) {
    throw new TaskLockError('UNSUPPORTED', 'The package mysql2 did not load. Run: npm install mysql2', {
      cause,
    });
  }
  // A pool dials nothing until it is asked for a connection.
  const pool = mysql.createPool({ allowPublicKeyRetrieval: false });
  pool.end();
  if (pool.config?.connectionConfig?.allowPublicKeyRetrieval === false) return;
  throw new TaskLockError(
    'UNSUPPORTED',
    'The installed mysql2 ignores allowPublicKeyRetrieval=false, so it would send the password under a key that ' +
      'nothing vouches for. Upgrade mysql2, or turn TLS on.',
  );
}
