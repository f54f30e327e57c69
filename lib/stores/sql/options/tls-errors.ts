import { TaskLockError } from '../../../core/task-lock.error.js';
import { driverError } from '../database/database.js';

/** The server has no TLS, or its pg_hba.conf lets this client in only without. pg gives the first no code. */
export function refusesTls(error: unknown): boolean {
  const { code, message } = driverError(error);
  return (
    code === 'HANDSHAKE_NO_SSL_SUPPORT' ||
    message === 'The server does not support SSL connections' ||
    (code === '28000' && !!message?.includes('pg_hba.conf'))
  );
}

/** The drivers are stricter than Prisma before 7, so a URL that works there can fail here. */
export function withTlsRemedy(error: unknown): unknown {
  const { code = '', message = '' } = driverError(error);
  const explained = (text: string): TaskLockError =>
    new TaskLockError('STORE_UNAVAILABLE', text, { cause: (error as Error).cause });
  if (code === 'PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED') {
    return explained(
      'MySQL asks for the password, which mysql2 does not send without TLS. In dataSource.url, turn TLS on with ' +
        'sslmode, or add allowPublicKeyRetrieval=true if you trust the network.',
    );
  }
  if (!/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)|ALTNAME|HANDSHAKE_SSL_ERROR/.test(code)) return error;
  return explained(
    `TLS to the task store's database failed: ${message}. In dataSource.url, sslcert names the file of the ` +
      "server's authority, sslmode=verify-ca leaves out the check of its name, and sslaccept=accept_invalid_certs " +
      'takes any certificate.',
  );
}
