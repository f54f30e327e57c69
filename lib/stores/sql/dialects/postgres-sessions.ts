// A fenced transaction signs with an advisory lock that ends with it. Every user may read who has that lock, and gets
// the server's own process id, also behind a pooler.
import { ask } from '../script.js';
import type { FenceSessions } from './dialect.js';

/** `pg_locks` shows the number in two halves. A prepared transaction has no session. */
const signers = (signature: string): string =>
  `FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND granted AND pid IS NOT NULL ` +
  `AND classid = ${BigInt(signature) >> 32n} AND objid = ${BigInt.asUintN(32, BigInt(signature))} ` +
  'AND database = (SELECT oid FROM pg_database WHERE datname = current_database())';

export const signedColumn = (signature: string): string =>
  `pg_try_advisory_xact_lock_shared(${signature}) AS signed`;

export const postgresSessions: FenceSessions = {
  signedColumn,

  *find(_, signature) {
    return (yield* ask(`SELECT pid ${signers(signature)}`)).rows.map(({ pid }) => Number(pid));
  },

  *end(_, signature, id) {
    const { rows } = yield* ask(`SELECT pg_terminate_backend(pid) ${signers(signature)} AND pid = ${id}`);
    return rows.length > 0;
  },

  command: (id) => `SELECT pg_terminate_backend(${id})`,
  right: 'the role pg_signal_backend',
};
