import type { DataSourceOptions } from 'typeorm';

const SERVER_TYPES = new Map<string, 'mysql' | 'mariadb' | 'postgres'>([
  ['mysql:', 'mysql'],
  ['mariadb:', 'mariadb'],
  ['postgres:', 'postgres'],
  ['postgresql:', 'postgres'],
]);

/** How to connect, from a server's URL, or from `sqlite:` and the path of a file. */
export function readDatabaseUrl(text: string): DataSourceOptions {
  const file = /^sqlite:(?:\/\/)?(.*)$/i.exec(text.trim())?.[1];
  if (file === '' || file === ':memory:') throw badUrl('names no file, and the instances have to share one');
  if (file) return { type: 'better-sqlite3', database: file, enableWAL: true };

  const url = parseUrl(text);
  const type = SERVER_TYPES.get(url.protocol);
  if (!type) throw badUrl(`starts with "${url.protocol}", which is not one of the supported databases`);
  if (!url.hostname) throw badUrl('names no host');
  if (url.pathname.length < 2) throw badUrl('names no database');
  return { type, url: url.href };
}

function parseUrl(text: string): URL {
  try {
    // The drivers decode it, and a stray % would fail there with no explanation.
    decodeURIComponent(text);
    return new URL(text);
  } catch {
    throw badUrl('is not a URL, or has a password in which # / ? or % is not percent-encoded');
  }
}

/** Leaves the value out, because it may hold a password. */
function badUrl(problem: string): Error {
  return new Error(
    `DATABASE_URL ${problem}. Write it as mysql://user:password@host:3306/database, ` +
      'the same with mariadb:// or postgres://, or sqlite:path/to/file.',
  );
}
