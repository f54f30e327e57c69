import type { Script, SqlRow } from '../script.js';
import type { Table } from '../tables.js';

/** SQL values by column. A column that is left out keeps its value. */
export type Assignments = Record<string, string>;

/** Statements to be sent one at a time. */
export interface SessionChange {
  set: string[];
  restore: string[];
}

/** The SQL that differs by server. Arguments that stand for values are SQL already, unless named `text`. */
export interface Dialect {
  product: string;
  oldestVersion: string;

  identifier: (name: string) => string;
  /** A literal that means `text` under every setting of the server. */
  literal: (text: string) => string;
  /**
   * Wraps each value of a statement about one row, so that a server which is slow to plan can keep the plan. Only for
   * the store's own connections, and where the value's place tells its type.
   */
  parameter: (sql: string) => string;
  /** The server's clock in epoch milliseconds, fixed for the statement so that an index can use it. */
  now: string;
  /** The same clock as it runs, where `now` is fixed for a whole round trip. */
  runningNow?: string;

  /** Starts an UPDATE that reaches rows by primary key, and neither locks nor waits for others on the way. */
  updateByKey(table: Table): string;
  /** Deletes the rows whose primary key `column` has one of the `values`, with the same care. */
  deleteByKey(table: Table, column: string, values: string[]): string[];
  /** The same with a statement for each value, where a list can make the server look at other rows after all. */
  deleteEach?: Dialect['deleteByKey'];
  /** Stands for `column = value` where a plain one would keep the planner from seeking by the index's next column. */
  equalsForRange?(column: string, value: string): string;
  /** The same for a query that is ordered by the column and the index's next one, and has no upper bound on that. */
  equalsForOrder?(column: string, value: string): string;
  /** A column of an adopted table, as text that an index of our own tables can be searched by. */
  asExact(column: string): string;
  /** Follows a table's name in a SELECT, and makes it use this index whatever the statistics say. */
  useIndex(name: string): string;
  /** Ends an INSERT. Where `key` exists already, it takes the new `columns`; with none, it stays as it is. */
  onDuplicate(key: string, columns: readonly string[]): string;
  /** The same up to its assignments, in which `inserted` stands for the value that a column was to get. */
  onDuplicateSet(key: string): string;
  inserted: (column: string) => string;
  /** False where a transaction locks the whole database instead. */
  hasRowLocks: boolean;
  /** A statement that only takes this long. */
  sleep?(seconds: number): string;
  /** Ends a SELECT. Keeps writers off its rows, and sees the latest commit whatever the isolation level. */
  shareLock: string;

  /** For a database that works on the app's own thread: the most keys that one search may look through. */
  rowsPerSearch?: number;
  /** The `time` column as `YYYY-MM-DD HH:MM:SS`. */
  timeAsText: string;
  /** The `time` column in epoch seconds, by the session's zone. Of a repeated hour, the later instant. */
  timeAsSeconds: string;
  timeFromSeconds(seconds: number, columnType: string): string;

  /** Keeps the server from waiting on a frozen client inside a transaction on one of the app's connections. */
  limitIdleTime?(ms: number, query: (sql: string) => Promise<SqlRow[]>): Promise<SessionChange>;
  /** Where statements go on working after the server has rolled their transaction back: `check` then fails. */
  marker?: { set: string; check: string };

  fence: DialectFence;
  ddl: DialectDdl;
}

export interface Signing {
  /** The fences' table, with its schema. */
  table: string;
  /** A 63-bit number that stands for the transaction's lease. */
  signature: string;
  /** A random 63-bit number, which tells the statement from all others. */
  mark: string;
}

export interface FenceCheck extends Signing {
  /** A condition that locks the fences. It is false or NULL for a stale holder. */
  holds: string;
  /** How long the server should wait for a silent client from then on, if one statement can tell it. */
  idleMs: number;
}

/**
 * SQL for connections that are not ours. It depends on no setting of the session, and has no `?`, `$` or `:` that a
 * driver could take for a placeholder.
 */
export interface DialectFence {
  identifier: (name: string) => string;
  literal: (text: string) => string;
  /** Gives the `name` of the table's schema or database. Absent where that is always `main`. */
  schemaOf?: (table: Table) => string;
  /**
   * The server's clock for a new entry in the inbox: in milliseconds, and as a number that is higher than that of any
   * earlier entry with this `name`. AUTO_INCREMENT would change what the app's session gets as its last insert's id.
   */
  inboxTimes: (table: string, name: string) => { recordedAt: string; sequence: string };
  /** One statement that fails unless the check holds. */
  statement(check: FenceCheck): string;
  /** Where `statement` adds one of the `signedRows`: the same check without, for a transaction that may not. */
  unsignedStatement?(check: FenceCheck): string;
  /** Gives `found` as 1 while the transaction that ran the statement with this mark is open. */
  findMark?: (mark: string) => string;
  pooled?: PooledFenceSql;
  sessions?: FenceSessions;
}

/**
 * A transaction signs as it passes the fence: it shows its lease's signature and its session's id to other sessions, in
 * a way that ends with the transaction. So the store can end a stale holder's session, and takes no other for it.
 */
export interface FenceSessions {
  /** Where a column of a SELECT can sign. */
  signedColumn?: (signature: string) => string;
  /** Where that takes a row in the fences' table. */
  signedRows?: SignedRows;
  /** The ids of the sessions whose open transaction has this signature. */
  find(table: Table, signature: string): Script<number[]>;
  /** Ends the session if it is still one of those, and says whether it was. */
  end(table: Table, signature: string, id: number): Script<boolean>;
  /** What an administrator sends to end a session. */
  command: (id: number) => string;
  /** What a user needs to end the sessions of other users. */
  right: string;
}

export interface SignedRows {
  insert(signing: Signing, condition: string): string;
  /** Whether an error of `insert`, from any library, says only that this transaction may not add the row. */
  isForbidden(error: unknown): boolean;
  /** Deletes some of the rows that are committed, and says whether there may be more. */
  sweep(table: Table): Script<boolean>;
}

/** For a server that is reached through a pooler, which may have no second connection for the store to look from. */
export interface PooledFenceSql {
  /** Gives an `id` that differs for each database, for each server that has a copy of it, and after a restart. */
  databaseId: string;
  /** Gives that many rows if its own transaction has run the statement with this mark in that database, and else none. */
  confirm(check: { mark: string; databaseId: string; rows: number }): string;
}

export interface DialectDdl {
  /** Compared exactly: case, accents and trailing spaces all count. */
  exactString(length: number): string;
  longText: string;
  dateTime: string;
  tableOptions: string;
  altersColumnsTogether: boolean;
  hasPartialIndexes: boolean;
  /** These three are fit for the definition of an index, whatever the types of an adopted table's columns. */
  isPaused: string;
  valueText: string;
  /** The function that gives the length of an ASCII text. */
  length: string;
  /**
   * A row for each column, and none if there is no such table: `name`, `type`, `width`, `charset`, `engine`, and
   * as 1 or 0 `in_key` (the primary key) and `required` (an INSERT must give it).
   */
  describeColumns(table: Table): string;
  /** A row with the `name` of each index. */
  listIndexes(table: Table): string;
  dropIndex(table: Table, name: string): string;
  /** Inside a transaction, gives `locked` as 1 to one booting instance at a time. */
  tryLock(table: Table): string;
  unlock(table: Table): string[];
}

export function doubleQuote(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export function hex(text: string): string {
  return Buffer.from(text).toString('hex');
}

export function deleteWhereIn(table: Table, column: string, values: string[]): string[] {
  return [`DELETE FROM ${table.sql} WHERE ${column} IN (${values.join(', ')})`];
}

export function equalsAsRange(column: string, value: string): string {
  return `${column} >= ${value} AND ${column} <= ${value}`;
}

export function onConflict(key: string, columns: readonly string[]): string {
  const assignments = columns.map((column) => `${column} = excluded.${column}`).join(', ');
  return `ON CONFLICT (${key}) DO ${assignments ? `UPDATE SET ${assignments}` : 'NOTHING'}`;
}

export const onConflictSet: Pick<Dialect, 'onDuplicateSet' | 'inserted'> = {
  onDuplicateSet: (key) => `ON CONFLICT (${key}) DO UPDATE SET`,
  inserted: (column) => `excluded.${column}`,
};

/** The inside of a SET. */
export function settings(assignments: Assignments): string {
  return Object.entries(assignments)
    .map(([column, value]) => `${column} = ${value}`)
    .join(', ');
}
