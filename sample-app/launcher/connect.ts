import { DataSource } from 'typeorm';
import { databaseOptions } from '../src/database.js';

const CONNECT_TIMEOUT_MS = 10_000;

/** Opens the database and creates the sample's own tables, as a deploy's migrations would. */
export async function connect(url: string): Promise<DataSource> {
  const options = databaseOptions(url);
  // mysql2 has this limit by default, and pg has none.
  const limit = options.type === 'postgres' ? { connectTimeoutMS: CONNECT_TIMEOUT_MS } : {};
  try {
    return await new DataSource({ ...options, ...limit, synchronize: true }).initialize();
  } catch (cause) {
    // A host name with several addresses fails with an AggregateError, whose own message is empty.
    const { message } = (cause instanceof AggregateError ? cause.errors[0] : cause) as Error;
    throw new Error(
      `Could not use ${describeUrl(url)}: ${message.replace(/\.$/, '')}. Check that the server is up, that the ` +
        'database exists and that the user may create tables in it, or unset DATABASE_URL to run on SQLite.',
      { cause },
    );
  }
}

/** Without the user, the password and the query, which may hold one too. */
export function describeUrl(text: string): string {
  if (/^\s*sqlite:/i.test(text)) return text.trim();
  const { protocol, host, pathname } = new URL(text);
  return `${protocol}//${host}${pathname}`;
}
