// Each fails the boot with its cause, and `bootFailure` checks that no password shows. Every address is a closed port.
import { beforeAll, expect, jest, test } from '@jest/globals';
import { MemoryTaskStore } from 'nestjs-task-lock/testing';
import { DataSource } from 'typeorm';
import { PlatformTools } from 'typeorm/platform/PlatformTools.js';
import { failure } from '../sql/scene.js';
import { freePort } from '../support/launchers/index.mjs';
import { bootFailure } from './app.js';

let port: number;
beforeAll(async () => void (port = await freePort()));

/** Puts the closed port in for each `HOST`. */
const aimed = (value) => JSON.parse(JSON.stringify(value).replaceAll('HOST', `127.0.0.1:${port}`));
const address = () => ({ host: '127.0.0.1', port, password: 's3cret99' });
const PG = 'postgresql://app:s3cret99@HOST/shop';
const MYSQL = 'mysql://app:s3cret99@HOST/shop';

test.each([
  ['postgres', `${PG}?sslmod=require`, /parameter "sslmod" of dataSource.url is not supported/],
  ['postgres', `${PG}?target_session_attrs=read-write`, /"target_session_attrs"/],
  ['postgres', `${PG}?socket=/nowhere`, /"socket"/],
  ['postgres', `${PG}?sslpassword=s3cr&et99`, /parameter after sslpassword/],
  ['postgres', `${PG}?sslmode=requre`, /sslmode in dataSource.url is "requre"/],
  ['postgres', `${PG}?sslaccept=all`, /sslaccept in dataSource.url is "all"/],
  ['postgres', `${PG}?connection_limit=many`, /connection_limit in dataSource.url is "many"/],
  ['postgres', `${PG}?sslcert=missing.pem`, /file of sslcert .* cannot be read.*working directory/],
  ['postgres', `${PG}?channel_binding=require&sslmode=no-verify`, /channel_binding=require/],
  ['mysql', `${MYSQL}?options=x`, /"options"/],
  ['mysql', `${MYSQL}?ssl={"ca":"x"}`, /ssl in dataSource.url/],
  ['mysql', `${MYSQL}?allowPublicKeyRetrieval=no`, /allowPublicKeyRetrieval in dataSource.url is "no"/],
  ['mysql', PG, /must start with mysql:\/\/ or mariadb:\/\/. Check dataSource.type/],
  ['postgres', `"${PG}"`, /no quotes/],
  ['postgres', 'app:s3cret99@HOST/shop', /must start with postgresql:/],
  ['postgres', 'prisma+postgres://HOST/?api_key=s3cret99', /direct URL/],
  ['better-sqlite3', PG, /must start with file:/],
  ['better-sqlite3', 'file:./missing.db', /missing.db", which does not exist/],
  ['better-sqlite3', 'file:./missing.db?mode=ro', /"mode"/],
  ...['s3cr/et99', 's3cr?et99', 's3cr#et99', '12/s3cret99', '12?s3cret99', 'x@s3cr/et99'].map((password) => [
    'postgres',
    `postgresql://app:${password}@HOST/shop`,
    /Percent-encode/,
  ]),
  ['postgres', 'postgresql://app:s3cret99@HOST,HOST/shop', /with one host/],
  ['mysql', 'mysql://app:s3cret99@HOSTx/shop', /must have the form mysql:/],
] as [string, string, RegExp][])('%s with the URL %s is refused', async (type, url, message) => {
  const error = await bootFailure({ dataSource: aimed({ type, url }) });
  expect(error).toMatchObject(failure('INVALID_OPTION', message));
});

test.each([
  [{ dataSource: PG }, /dataSource is a URL, which needs a type/],
  [{ dataSource: { url: PG } }, /neither a DataSource nor connection options with a type/],
  [{ dataSource: { type: PG } }, /with a type/],
  [{ dataSource: { type: 'postgres', url: [PG] } }, /url is of type object/],
  [{ dataSource: { type: 'better-sqlite3', database: PG } }, /database is a URL/],
  [{ dataSource: { type: 'postgres', url: `${PG}?schema=a`, schema: 'b' } }, /schema is "b", but .* "a"/],
  [{ dataSource: { type: 'postgres', url: PG }, connections: 1 }, /connections is 1, but .* at least 2/],
  [{ dataSource: { type: 'postgres', url: PG }, connections: 2.5 }, /connections is 2.5/],
  ...['sslmode=verify-full', 'sslaccept=strict', 'sslcert=package.json'].map((query): any => [
    { dataSource: { type: 'mysql', url: `${MYSQL}?${query}`, ssl: 'Amazon RDS' } },
    /profile "Amazon RDS".*sslrootcert/,
  ]),
  [{ store: 'redis://:s3cret99@HOST' }, /store is a URL/],
  [PG, /the options is a URL/],
])('the options %j are refused', async (options, message) => {
  expect(await bootFailure(aimed(options))).toMatchObject(failure('INVALID_OPTION', message));
});

test('a URL whose variable is not set is refused, and so is one given as the host', async () => {
  for (const [fields, message] of [
    [{ url: undefined }, /environment variable/],
    [{ url: '' }, /environment variable/],
    [{ host: aimed(PG) }, /host is a URL/],
  ] as const) {
    const error = await bootFailure({ dataSource: { type: 'postgres', port, ...fields } });
    expect(error).toMatchObject(failure('INVALID_OPTION', message));
  }
});

test('a password that YAML has read as a number is refused', async () => {
  const error = await bootFailure({ dataSource: { type: 'mysql', ...address(), password: 7391824 } }, [
    '7391824',
  ]);
  expect(error).toMatchObject(failure('INVALID_OPTION', /password is of type number/));
});

test('an unsupported type is refused with those that work', async () => {
  const error = await bootFailure({ dataSource: { type: 'mssql', ...address() } });
  expect(error).toMatchObject(failure('UNSUPPORTED', /"mssql".*mysql, mariadb, postgres, better-sqlite3/));
});

test.each([
  ['dataSource', { type: 'postgres', url: PG }],
  ['connections', 2],
])('%s beside store is refused', async (name, value) => {
  const error = await bootFailure({ [name]: aimed(value), store: new MemoryTaskStore() });
  expect(error).toMatchObject(failure('INVALID_OPTION', new RegExp(`${name} has no effect beside store`)));
});

test.each([
  ['postgres', 'pg'],
  ['mariadb', 'mysql2'],
  ['better-sqlite3', 'better-sqlite3'],
])('%s without its driver names the package %s', async (type, name) => {
  jest.spyOn(PlatformTools, 'load').mockImplementation(() => {
    throw new Error('Cannot find module');
  });
  const error = await bootFailure({ dataSource: { type, ...address(), database: ':memory:' } });
  expect(error).toMatchObject(failure('UNSUPPORTED', new RegExp(`npm install ${name}$`)));
});

test.each([
  ['postgres', PG],
  ['mysql', MYSQL],
  ['mysql', 'mysql://app:s3cr%et99@HOST/shop'],
])('%s at %s, where no server is, fails with the cause', async (type, url) => {
  const error = await bootFailure({ dataSource: aimed({ type, url }) });
  expect(error).toMatchObject(failure('STORE_UNAVAILABLE', /ECONNREFUSED/));
});

test("a malformed URL in the driver's own options does not show either", async () => {
  const extra = { uri: aimed('mysql://app:s3cr/et99@HOST/shop') };
  const error = await bootFailure({ dataSource: new DataSource({ type: 'mysql', ...address(), extra }) });
  expect(error).toMatchObject(failure('STORE_UNAVAILABLE', /URL is malformed/));
});
