import { createHash, randomBytes } from 'node:crypto';

const toNumber = (bytes: Buffer): string => String(bytes.readBigUInt64BE() >> 1n);

/** A 63-bit number that tells one statement from all others. */
export const randomMark = (): string => toNumber(randomBytes(8));

/**
 * A 63-bit number that all transactions of one lease show to other sessions, and no others do.
 *
 * @param path The fences' table with its schema, since one database may have several.
 */
export function signatureOf(path: string, fenceName: string, token: number): string {
  return toNumber(
    createHash('sha256')
      .update(JSON.stringify([path, fenceName, token]))
      .digest(),
  );
}
