// TLS may not send an IP address as the server's name. mysql2, and pg up to 8.22, then tell Node no name at all, and
// Node checks the certificate against "localhost". So a certificate for the address would be refused, and one for
// localhost accepted. This file tells Node the address.
import net from 'node:net';
import { dependencyChanged } from '../../../core/dependency-change.js';
import { fieldsOf } from './url-tls.js';

/** The part of TypeORM's options that decides where a driver dials, and how. A field of `extra` beats its namesake. */
export interface ServerOptions {
  host?: string;
  socketPath?: string;
  ssl?: unknown;
  extra?: Record<string, unknown>;
}

/** What mysql2 has made of its options, `uri` and defaults included. */
interface MysqlConfig {
  host: string;
  port: number;
  socketPath?: string;
  enableKeepAlive?: boolean;
  keepAliveInitialDelay?: number;
}

type MysqlDialer = (given: { config: MysqlConfig }) => object;

/** The values of PGSSLMODE under which pg checks the certificate, if it has no `ssl` option. */
const CHECKING_MODES = ['prefer', 'require', 'verify-ca', 'verify-full'];

/** The host or the socket's folder that pg dials. It is empty for pg's default. */
export function postgresHost({ host, extra }: ServerOptions): string {
  return ({ host, ...extra }.host || process.env.PGHOST) ?? '';
}

/** Gives pg's `ssl` option, whose fields it passes on to `tls.connect`. */
export function postgresSsl(options: ServerOptions, ssl: unknown): unknown {
  const host = postgresHost(options);
  const isOn =
    ssl === undefined
      ? CHECKING_MODES.includes(process.env.PGSSLMODE ?? '')
      : ssl === true || ssl === 'true' || (typeof ssl === 'object' && ssl !== null);
  return isOn && net.isIP(host) ? { host, ...fieldsOf(ssl) } : ssl;
}

/**
 * Gives mysql2's `stream` option. That driver passes on no field of `ssl` that could hold the address, so it has to be on
 * the socket: Node falls back to `_host`, where it keeps the name that a socket has looked up.
 */
export function mysqlStream({ host, extra }: ServerOptions, ssl: unknown): unknown {
  const { stream = dial, uri, host: address } = { host, ...extra } as Record<string, unknown>;
  const checksName = (ssl as { verifyIdentity?: boolean } | undefined)?.verifyIdentity;
  if (!checksName || !(uri || net.isIP(String(address)))) return extra?.stream;
  checkSocketName();
  const withAddress: MysqlDialer = (given) => {
    const socket = (typeof stream === 'function' ? (stream as MysqlDialer)(given) : stream) as object;
    return Object.assign(socket, { _host: given.config.host });
  };
  return withAddress;
}

/** Opens a socket as mysql2 does when it has no `stream` option. */
function dial({ config }: { config: MysqlConfig }): net.Socket {
  const { host, port, socketPath, enableKeepAlive, keepAliveInitialDelay } = config;
  if (socketPath) return net.connect(socketPath);
  return net.connect({ host, port, noDelay: true, keepAlive: enableKeepAlive, keepAliveInitialDelay });
}

/** The look-up never answers, so nothing is dialled. */
function checkSocketName(): void {
  const host = 'probe.invalid';
  const socket = net.connect({ host, port: 1, lookup() {} });
  const { _host: kept } = socket as { _host?: string };
  socket.destroy();
  if (kept === host) return;
  throw dependencyChanged(
    'node',
    "its sockets keep their host's name elsewhere, so MySQL's certificate can be checked only against a host name, " +
      'not an IP address',
  );
}
