// MySQL and MariaDB tell an ordinary user neither who has a lock nor who is in a transaction, and their named locks and
// settings outlast the commit. So a fenced transaction signs by adding a row to the fences' table, with its connection
// id in the name and the time as the token. While that row can be read only as uncommitted, the transaction is open.
import { ask, BEGIN, COMMIT, type Script, type SqlRow } from '../script.js';
import type { Table } from '../tables.js';
import type { Dialect, FenceSessions } from './dialect.js';

const PREFIX = 'task-lock:session:';
const ROWS_PER_SWEEP = 500;

/** The server's answers to an INSERT that is forbidden, by number and by text. They leave the transaction as it was. */
const FORBIDDEN = { errnos: [1142, 1792], text: /INSERT command denied|in a READ ONLY transaction/ };

const uncommitted = (select: string): string[] => [
  'SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED',
  BEGIN,
  select,
  COMMIT,
];

export function mysqlSessions(
  { literal, now, deleteByKey }: Pick<Dialect, 'literal' | 'now' | 'deleteByKey'>,
  right: string,
): FenceSessions {
  const selectRows = (table: Table, prefix: string): string =>
    `SELECT name, token FROM ${table.sql} WHERE name LIKE ${literal(`${prefix}%`)}`;
  const sessionOf = ({ name }: SqlRow): number => Number(String(name).split(':').at(-1));

  function* openRows(table: Table, signature: string): Script<SqlRow[]> {
    const select = selectRows(table, `${PREFIX}${signature}:`);
    const replies = yield [
      ...uncommitted(select),
      select,
      `SHOW GLOBAL STATUS LIKE 'Uptime'`,
      `SELECT ${now} AS now`,
    ];
    const [all, , committed, uptime, clock] = replies.slice(-5).map(({ rows }) => rows);
    const ended = new Set(committed!.map(({ name }) => name));
    // A transaction can outlive a restart while the server rolls it back, and its id is then someone else's. The
    // uptime is in whole seconds, so this is the first second that is certainly after the start.
    const upSince = (Math.floor(Number(clock![0]!.now) / 1000) - Number(uptime![0]!.Value) + 1) * 1000;
    return all!.filter(({ name, token }) => !ended.has(name) && Number(token) >= upSince);
  }

  return {
    signedRows: {
      // The microseconds keep a statement that is sent twice from colliding with its own row.
      insert: ({ table, signature, mark }, condition) =>
        `INSERT INTO ${table} (name, token) ` +
        `SELECT CONCAT_WS(${literal(':')}, ${literal(PREFIX + signature)}, ${mark}, MICROSECOND(UTC_TIMESTAMP(6)), ` +
        `CONNECTION_ID()), ${now} FROM DUAL WHERE ${condition}`,
      isForbidden(error) {
        // Libraries wrap the driver's error, or copy its text.
        for (let depth = 0; error && depth < 5; depth++) {
          const { errno = 0, message, cause } = error as Error & { errno?: number };
          if (FORBIDDEN.errnos.includes(errno) || FORBIDDEN.text.test(message)) return true;
          error = cause;
        }
        return false;
      },
      *sweep(table) {
        // By key, because a DELETE of the range would wait for the rows of open transactions.
        const { rows } = yield* ask(`${selectRows(table, PREFIX)} ORDER BY name LIMIT ${ROWS_PER_SWEEP}`);
        const names = rows.map(({ name }) => literal(String(name)));
        if (names.length > 0) yield [BEGIN, ...deleteByKey(table, 'name', names), COMMIT];
        return names.length === ROWS_PER_SWEEP;
      },
    },

    *find(table, signature) {
      return [...new Set((yield* openRows(table, signature)).map(sessionOf))];
    },

    *end(table, signature, id) {
      const row = (yield* openRows(table, signature)).find((each) => sessionOf(each) === id);
      if (!row) return false;
      const count = (variable: string): string =>
        `SELECT COUNT(*) INTO ${variable} FROM ${table.sql} WHERE name = ${literal(String(row.name))}`;
      // The server checks again and kills in one round trip. If we were held up between two, the transaction could
      // end, and its connection go on to other work.
      const replies = yield [
        ...uncommitted(count('@written')),
        count('@committed'),
        `SET @ending = IF(@written > @committed, 'KILL CONNECTION ${id}', 'DO 0')`,
        'PREPARE task_lock_ending FROM @ending',
        'EXECUTE task_lock_ending',
        'DEALLOCATE PREPARE task_lock_ending',
        'SELECT @written - @committed AS ended',
      ];
      return Number(replies.at(-1)!.rows[0]!.ended) === 1;
    },

    command: (id) => `KILL ${id}`,
    right,
  };
}
