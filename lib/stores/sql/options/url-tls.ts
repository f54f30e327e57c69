// Prisma, libpq, pg and mysql2 each spell TLS in their own way. Where they disagree on a spelling, the stricter holds.
import { readFileSync } from 'node:fs';
import { quote, toRunError } from '../../../core/text.js';
import { type Family, lookUp, refusal, type UrlParameters } from './connection-url.js';

type Mode = 'disable' | 'prefer' | 'require' | 'no-verify' | 'verify-ca' | 'verify-full';

/** libpq's and pg's names, then the mysql client's. */
const MODES = {
  disable: 'disable',
  allow: 'prefer',
  prefer: 'prefer',
  require: 'require',
  'no-verify': 'no-verify',
  'verify-ca': 'verify-ca',
  'verify-full': 'verify-full',
  disabled: 'disable',
  preferred: 'prefer',
  required: 'require',
  verify_ca: 'verify-ca',
  verify_identity: 'verify-full',
} satisfies Record<string, Mode>;

/** The values of the parameter `ssl`, with the JSON that hosts hand out for mysql2. */
const SWITCHES = {
  true: 'require',
  1: 'require',
  false: 'disable',
  0: 'disable',
  'no-verify': 'no-verify',
  '{"rejectunauthorized":true}': 'require',
  '{"rejectunauthorized":false}': 'no-verify',
} satisfies Record<string, Mode>;

/** libpq's value of `sslrootcert` for the authorities that the machine trusts. */
const SYSTEM = 'system';

export interface Tls {
  /** The driver's option. */
  ssl: unknown;
  /** A server that has no TLS is used without. */
  isOptional: boolean;
}

/** @param option The `ssl` option beside the URL. TLS is on if either asks for it, and the option's fields win. */
export function readTls(parameters: UrlParameters, family: Family, option: unknown, isSocket: boolean): Tls {
  const given = family === 'postgres' ? fromPgWord(option) : option;
  const accept = parameters.choose(['sslaccept'], { strict: 'strict', accept_invalid_certs: 'any' });
  const binding = parameters.choose(['channel_binding'], { disable: false, prefer: false, require: true });
  const isLibpq = parameters.choose(['uselibpqcompat'], { true: true, false: false });
  const files = readFiles(parameters);
  const hasFiles = Object.keys(files).length > 0;
  const trustsSystem = parameters.take('sslrootcert') === SYSTEM;
  // pg before 8.22 ignores this and starts TLS in the usual way, which is as safe if TLS is not optional.
  const isDirect = family === 'postgres' && parameters.take('sslnegotiation') === 'direct';
  const stated = readMode(parameters, family);
  const isAskedFor =
    hasFiles || trustsSystem || isDirect || accept !== undefined || binding === true || !!given;
  // Prisma and libpq try TLS on PostgreSQL when the URL says nothing.
  const isTried = family === 'postgres' && !isSocket && given !== false;
  const mode = stated ?? (isAskedFor ? 'require' : isTried ? 'prefer' : 'disable');
  if (mode === 'disable') return { ssl: given || false, isOptional: false };
  if (mode === 'prefer' && !isAskedFor) return { ssl: { rejectUnauthorized: false }, isOptional: true };
  if (typeof given === 'string') {
    if (hasFiles || mode === 'verify-full' || accept === 'strict') throw profileRefusal(given);
    return { ssl: given, isOptional: false };
  }

  // Anyone can get a certificate from a public authority, so libpq too checks the name if it trusts those.
  const isAsLibpq = isLibpq && !trustsSystem;
  const isLax = mode === 'no-verify' || accept === 'any' || (isAsLibpq && !('ca' in files));
  const verifies = mode.startsWith('verify') || accept === 'strict' || !isLax;
  const checksHost = mode !== 'verify-ca' && !(isAsLibpq && mode === 'require' && accept !== 'strict');
  const ssl = {
    ...files,
    rejectUnauthorized: verifies,
    ...(family === 'mysql' && { verifyIdentity: verifies && checksHost }),
    ...(family === 'postgres' && !checksHost && { checkServerIdentity: (): undefined => undefined }),
    ...fieldsOf(given),
  };
  // pg cannot insist on channel binding. A checked certificate keeps out the same impostor.
  if (binding && !ssl.rejectUnauthorized) {
    throw refusal(
      "channel_binding=require in dataSource.url is supported only if the server's certificate is checked. Remove " +
        'it, or set sslmode=verify-full.',
    );
  }
  return { ssl, isOptional: false };
}

/** The two words that pg takes as its `ssl` option. */
function fromPgWord(ssl: unknown): unknown {
  if (ssl === 'no-verify') return { rejectUnauthorized: false };
  return ssl === 'true' || ssl;
}

function profileRefusal(profile: string): Error {
  return refusal(
    `dataSource.ssl is the profile ${quote(profile)}, beside which the driver neither checks the server's name nor ` +
      "takes files, as dataSource.url asks. Remove the profile, and name the authority's file with sslrootcert.",
  );
}

/** The fields that have a value. One that is undefined would undo what the URL says, such as its authority. */
export function fieldsOf(ssl: unknown): object {
  if (typeof ssl !== 'object' || ssl === null) return {};
  // pg hides `key` from a spread once the app's own pool has used the same object.
  const fields = Object.entries({ ...ssl, ...('key' in ssl && { key: ssl.key }) });
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
}

function readMode(parameters: UrlParameters, family: Family): Mode | undefined {
  const switched = parameters.choose(['ssl'], SWITCHES);
  const mode = parameters.choose(['sslmode', 'ssl-mode'], MODES) ?? switched;
  const fromEnvironment = family === 'postgres' && process.env.PGSSLMODE;
  return mode ?? (fromEnvironment ? lookUp('PGSSLMODE', fromEnvironment, MODES) : undefined);
}

function readFiles(parameters: UrlParameters): Record<string, unknown> {
  const read = (name: string): Buffer | undefined => {
    const path = parameters.take(name);
    if (path === undefined || (name === 'sslrootcert' && path === SYSTEM)) return undefined;
    try {
      return readFileSync(path);
    } catch (error) {
      throw refusal(
        `The file of ${name} in dataSource.url cannot be read: ${toRunError(error).message}. A relative path ` +
          "starts at the working directory, not at Prisma's schema.",
      );
    }
  };
  const [cert, key, ca, pfx] = ['sslcert', 'sslkey', 'sslrootcert', 'sslidentity'].map(read);
  // To Prisma `sslcert` is the server's authority. To libpq it is the client's certificate, which comes with a key.
  const files = key ? { cert, key, ca, pfx } : { ca: ca ?? cert, pfx };
  const fields = Object.entries({ ...files, passphrase: parameters.take('sslpassword') });
  return Object.fromEntries(fields.filter(([, value]) => value));
}
