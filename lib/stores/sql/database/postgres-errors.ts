// A pg client's 'error' event that nobody listens to ends the process. TypeORM listens a moment after it gets a new
// connection, which is too late for a session that ends in the same read as its greeting.
import type { EventEmitter } from 'node:events';
import type { DataSource } from 'typeorm';

export interface Pools {
  master?: EventEmitter;
  slaves?: EventEmitter[];
}

const shielded = new WeakSet<object>();

export const ignoreError = (): void => {};

/** The connection's statements still fail. */
export function ignoreErrorEvents(client: { on(event: 'error', listener: () => void): void }): void {
  client.on('error', ignoreError);
}

/** Each `initialize()` makes new pools and announces none, so they are looked at whenever a connection is asked for. */
export function shieldAppPools({ driver }: DataSource): void {
  if (shielded.has(driver)) return;
  shielded.add(driver);
  for (const method of ['obtainMasterConnection', 'obtainSlaveConnection'] as const) {
    const obtain = driver[method].bind(driver);
    driver[method] = () => {
      shieldPools(driver as Pools);
      return obtain();
    };
  }
  shieldPools(driver as Pools);
}

function shieldPools({ master, slaves = [] }: Pools): void {
  for (const pool of [master, ...slaves]) {
    if (!pool || shielded.has(pool)) continue;
    shielded.add(pool);
    pool.on('connect', ignoreErrorEvents);
  }
}
