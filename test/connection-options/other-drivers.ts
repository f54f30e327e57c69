// The installed drivers, made to behave as other releases do or might.
import { isIP } from 'node:net';
import { jest } from '@jest/globals';
import mysql2 from 'mysql2';
import pg from 'pg';

/** As up to 8.22, pg tells Node nothing of a host that is an IP address. */
export function pgNamesNoAddress() {
  const prototype = (pg as any).Connection.prototype;
  const { upgradeToSSL } = prototype;
  jest.spyOn(prototype, 'upgradeToSSL').mockImplementation(function (this: unknown, host: any, ...rest) {
    return upgradeToSSL.call(this, isIP(host) ? undefined : host, ...rest);
  });
}

/** For the `driver` option. It keeps no option of that name, and takes `value` without reading that field of `ssl`. */
export function mysql2Ignoring(name: string, value?: unknown) {
  return {
    createPool({ ssl, ...options }: any) {
      const get = (_: object, field: string) => (field === name ? value : ssl[field]);
      const pool: any = mysql2.createPool({ ...options, ssl: ssl && new Proxy({}, { get }) });
      delete pool.config.connectionConfig[name];
      return pool;
    },
  };
}

/** Like pg-native, it ignores Node's TLS options, and takes any certificate. */
const carelessPg = {
  ...pg,
  Pool: class extends pg.Pool {
    constructor(options: object) {
      super({ ...options, ssl: { rejectUnauthorized: false } });
    }
  },
};

/** Options under which TypeORM would load a careless driver: as pg-native beside the real pg, or as pg itself. */
export const pgWithoutChecks = (as: 'pg-native' | 'pg') =>
  as === 'pg' ? { driver: carelessPg } : { driver: { ...pg, native: carelessPg }, nativeDriver: {} };
