import { inPieces } from '../../core/pieces.js';

export type SqlRow = Record<string, unknown>;

export interface Reply {
  rows: SqlRow[];
  affected: number;
}

/**
 * A conversation with the database. Each `yield` is one round trip: statements out, one reply each back.
 *
 * It is a generator and not an async function so that SQLite can run it without a pause. Anything that ran in
 * a pause could wait, synchronously, for the file lock that the paused script holds.
 */
export type Script<T> = Generator<string[], T, Reply[]>;

// Scripts use these very words, so that each database can add what it needs around them.
export const BEGIN = 'BEGIN';
export const COMMIT = 'COMMIT';
export const ROLLBACK = 'ROLLBACK';

/** A round trip of one statement. */
export function* ask(statement: string): Script<Reply> {
  const [reply] = yield [statement];
  return reply!;
}

/** SQLite joins no more than 500 SELECTs. */
const SELECTS_PER_UNION = 400;

/** The SELECTs in as few statements as every server takes. */
export function unions(selects: string[]): string[] {
  return inPieces(selects, SELECTS_PER_UNION).map((some) => some.join(' UNION ALL '));
}

/** Far below MariaDB's default `max_allowed_packet` of 16 MiB, and enough for 200 ordinary rows. */
const MAX_TRIP_LENGTH = 1_000_000;

/** Groups what is to be written so that each group fits into one round trip. */
export function splitBySize<T>(items: T[], lengthOf: (item: T) => number): T[][] {
  const parts: T[][] = [];
  let length = Infinity;
  for (const item of items) {
    if (length > MAX_TRIP_LENGTH) {
      parts.push([]);
      length = 0;
    }
    parts.at(-1)!.push(item);
    length += lengthOf(item);
  }
  return parts;
}

/** A number as SQL, within what a `bigint` column holds. */
export function integer(value: number | undefined): string {
  if (value === undefined) return 'NULL';
  return String(Math.max(Number.MIN_SAFE_INTEGER, Math.min(Number.MAX_SAFE_INTEGER, Math.floor(value))));
}

/** Drivers give a `bigint` column as a string, a number or a BigInt, as the app configured them. */
export function optionalNumber(value: unknown): number | undefined {
  return value === null || value === undefined ? undefined : Number(value);
}

/** No server keeps a NUL or half a surrogate pair as it is. */
export function isStorable(text: string): boolean {
  return !text.includes('\0') && !/\p{Surrogate}/u.test(text);
}
