// Servers with a certificate from a private authority, passwords and sockets. Each is asked how it was reached.
import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { networkInterfaces, tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, jest, test } from '@jest/globals';
import pg from 'pg';
import { DataSource } from 'typeorm';
import { failure, later, Scene } from '../sql/scene.js';
import { changedDependency } from '../support/dependencies.js';
import { freePort } from '../support/launchers/index.mjs';
import { describeOn, describeOnPrivate, runSql, startPrivateServer } from '../support/servers.js';
import { boot, bootFailure, setEnvironment } from './app.js';
import { mysql2Ignoring, pgNamesNoAddress, pgWithoutChecks } from './other-drivers.js';

const PASSWORD = 's3cr/?#@%41et99';
/** The IPv6 address that leads to 127.0.0.1. */
const IPV6 = '::ffff:127.0.0.1';
const hasIpv6 = Object.values(networkInterfaces()).some((list) =>
  list.some(({ address }) => address === '::1'),
);
let folder: string;
const file = (name: string) => join(folder, name);

beforeAll(() => {
  folder = mkdtempSync(join(tmpdir(), 'task-lock-tls-'));
  const openssl = (args: string) => execFileSync('openssl', args.split(' '), { cwd: folder, stdio: 'pipe' });
  const issue = (name: string, more = '') =>
    openssl(
      `req -x509 -newkey rsa:2048 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.pem${more}`,
    );
  issue('ca');
  issue('server', ' -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost');
  issue('address', ` -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1,IP:${IPV6}`);
  issue('client', ' -CA ca.pem -CAkey ca.key');
  openssl('pkcs12 -export -in client.pem -inkey client.key -out client.p12 -passout pass:s3cret99');
  chmodSync(folder, 0o777);
});
afterAll(() => rmSync(folder, { recursive: true }));

describeOnPrivate(['postgres', 'mysql', 'mariadb'], (type) => {
  const isPostgres = type === 'postgres';
  /** What MySQL 8 needs to log in without TLS. */
  const PLAIN = type === 'mysql' ? 'allowPublicKeyRetrieval=true' : '';
  let server;
  let database;

  beforeAll(async () => {
    server = await startPrivateServer(type);
    database = await server.createDatabase();
    const sql = (statement: string) => runSql(database.url, statement);
    if (isPostgres) {
      for (const user of ['app', 'client', 'plain'])
        await sql(`CREATE ROLE ${user} SUPERUSER LOGIN PASSWORD '${PASSWORD}'`);
      const rules = [
        'host all postgres all trust',
        'local all app scram-sha-256',
        'host all app all scram-sha-256',
        'hostssl all client all cert',
        'hostnossl all plain all scram-sha-256',
      ];
      writeFileSync(join(server.folder, 'data/pg_hba.conf'), rules.join('\n'));
      const { uid, gid } = statSync(server.folder);
      for (const name of ['server.key', 'address.key']) chownSync(file(name), uid, gid);
      const files = { cert_file: 'server.pem', key_file: 'server.key', ca_file: 'ca.pem' };
      server.args = Object.entries(files).map(([name, path]) => `--ssl_${name}=${file(path)}`);
      server.args.push('--ssl=on', `--unix_socket_directories=${server.folder}`);
    } else {
      await sql(`CREATE USER app@localhost IDENTIFIED BY '${PASSWORD}'`);
      await sql(`CREATE USER client@localhost IDENTIFIED BY '${PASSWORD}' REQUIRE X509`);
      await sql('GRANT ALL ON *.* TO app@localhost, client@localhost');
      server.args = [
        `--ssl-ca=${file('ca.pem')}`,
        `--ssl-cert=${file('server.pem')}`,
        `--ssl-key=${file('server.key')}`,
      ];
    }
    await server.restart();
  });
  afterAll(() => server.dispose());

  const options = (query: string, { user = 'app', host = 'localhost', ...more }: any = {}) => ({
    dataSource: {
      type,
      url: `${type}://${user}:${encodeURIComponent(PASSWORD)}@${host}:${server.port}/${database.options.database}?${query.replaceAll('~', `${folder}/`)}`,
      ...more,
    },
  });

  /** For the connection of `run.transaction`, and for the store's own as far as the server shows them. */
  async function isEncrypted(moduleOptions): Promise<boolean> {
    const { app, inTransaction } = await boot(moduleOptions);
    const rows = await inTransaction((manager) =>
      manager.query(
        isPostgres
          ? `SELECT DISTINCT ssl AS "Value" FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = current_user`
          : `SHOW SESSION STATUS LIKE 'Ssl_cipher'`,
      ),
    );
    await app.close();
    expect(rows).toHaveLength(1);
    return Boolean(rows[0].Value);
  }

  test.each([
    [PLAIN, isPostgres],
    [`sslmode=disable&${PLAIN}`, false],
    ['sslmode=prefer', true],
    ['sslcert=~ca.pem', true],
    ['sslcert=~ca.pem&sslaccept=strict', true],
    ['sslmode=require&sslaccept=accept_invalid_certs', true],
    ['sslmode=verify-full&sslrootcert=~ca.pem&channel_binding=require', true],
    ['sslmode=require&uselibpqcompat=true', true],
    ['ssl={"rejectUnauthorized":false}', true],
  ])('?%s is encrypted: %s', async (query, expected) => {
    expect(await isEncrypted(options(query))).toBe(expected);
  });

  test.each([
    'sslmode=require',
    'sslaccept=strict',
    'ssl=true',
    'ssl-mode=REQUIRED',
    'sslcert=~client.pem',
    'sslmode=verify-full&sslaccept=accept_invalid_certs',
    'sslrootcert=system',
    'sslrootcert=system&sslmode=require&uselibpqcompat=true',
  ])('?%s refuses a certificate from an unknown authority, and says what to add', async (query) => {
    expect(await bootFailure(options(query))).toMatchObject(
      failure('STORE_UNAVAILABLE', /certificate.*sslcert/),
    );
  });

  test("the server's name is checked, except under verify-ca", async () => {
    // A name for 127.0.0.1 that the certificate lacks.
    const host = '127.1';
    expect((await bootFailure(options('sslcert=~ca.pem', { host }))).message).toMatch(/altnames/);
    expect(await isEncrypted(options('sslcert=~ca.pem&sslmode=verify-ca', { host }))).toBe(true);
  });

  /** Each way to ask for a check of the server's name, with `host` as that name. */
  const NAME_CHECKS: [string, (host: string) => object][] = [
    ...[
      'sslmode=verify-full',
      'sslmode=require',
      'sslaccept=strict',
      'ssl=true',
      'ssl-mode=VERIFY_IDENTITY',
    ].map((query): any => [`?${query}`, (host) => options(`${query}&sslrootcert=~ca.pem`, { host })]),
    ['the ssl option, with no URL', (host) => withoutUrl({ host, ssl: checking() })],
    [
      'extra.ssl and extra.host',
      (host) => withoutUrl({ host: 'localhost', extra: { host, ssl: checking() } }),
    ],
    isPostgres
      ? ['PGHOST', (host) => (setEnvironment({ PGHOST: host }), options('sslrootcert=~ca.pem', { host: '' }))]
      : [
          'extra.uri',
          (host) => withoutUrl({ host: undefined, ssl: checking(), extra: { uri: `mysql://${host}` } }),
        ],
    [
      "a stream of the app's own",
      (host) => {
        const stream = () => (isPostgres ? new net.Socket() : net.connect(server.port, '127.0.0.1'));
        return options('sslrootcert=~ca.pem', { host, extra: { stream } });
      },
    ],
  ];
  const checking = () => ({ ca: readFileSync(file('ca.pem')), verifyIdentity: true });
  const withoutUrl = (fields: object) => ({
    dataSource: { ...database.options, username: 'app', password: PASSWORD, ...fields },
  });

  test.each(NAME_CHECKS)(
    'under %s, a certificate for localhost does not do for an IP address',
    async (_, at) => {
      pgNamesNoAddress();
      expect((await bootFailure(at('127.0.0.1'))).message).toMatch(/IP: 127.0.0.1 is not in the cert's list/);
    },
  );

  test("a field of the ssl option that is undefined undoes nothing of the URL's", async () => {
    const ssl = { ca: undefined, verifyIdentity: undefined };
    const error = await bootFailure(options('sslcert=~ca.pem', { host: '127.1', ssl }));
    expect(error.message).toMatch(/altnames/);
  });

  test.each([
    'sslcert=~ca.pem&sslidentity=~client.p12&sslpassword=s3cret99',
    'sslrootcert=~ca.pem&sslcert=~client.pem&sslkey=~client.key',
  ])("?%s shows the client's certificate", async (query) => {
    expect(await isEncrypted(options(query, { user: 'client' }))).toBe(true);
  });

  test('the ssl option adds to the URL, even with a key that pg has hidden, and cannot turn its TLS off', async () => {
    const [ca, cert, key] = ['ca.pem', 'client.pem', 'client.key'].map((name) => readFileSync(file(name)));
    const ssl = Object.defineProperty({ ca, cert }, 'key', { value: key, enumerable: false });
    expect(await isEncrypted(options('sslmode=require', { user: 'client', ssl }))).toBe(true);
    expect(await isEncrypted(options('sslcert=~ca.pem', { ssl: false, extra: { ssl: false } }))).toBe(true);
  });

  test('a wrong password, or a wrong one for the identity, does not show', async () => {
    expect((await bootFailure(options(`password=s3cret99&${PLAIN}`))).message).toMatch(
      /authentication failed|Access denied/,
    );
    const error = await bootFailure(options('sslidentity=~client.p12&sslpassword=s3cret990'));
    expect(error.message).toMatch(/mac verify failure/);
  });

  test('a socket is named as Prisma names it', async () => {
    const query = isPostgres ? `host=${server.folder}` : `socket=(${server.folder}/socket)`;
    const { inTransaction } = await boot(options(query));
    const sql = isPostgres
      ? `SELECT coalesce(inet_client_addr()::text, 'localhost') AS host`
      : 'SELECT host AS host FROM information_schema.processlist WHERE id = CONNECTION_ID()';
    expect(await inTransaction((manager) => manager.query(sql))).toEqual([{ host: 'localhost' }]);
  });

  test("with replication, the store takes ssl from where TypeORM takes it for the app's own", async () => {
    const [ca, cert, key] = ['ca.pem', 'client.pem', 'client.key'].map((name) => readFileSync(file(name)));
    const master = { ...database.options, host: 'localhost', username: 'client', password: PASSWORD };
    const [read, ignored] = [{ ca, cert, key }, { rejectUnauthorized: true }];
    for (const [outer, inner] of [
      isPostgres ? [ignored, read] : [read, ignored],
      isPostgres ? [ignored, undefined] : [undefined, ignored],
    ]) {
      const username = outer === read || inner === read ? 'client' : 'app';
      const replication = { master: { ...master, username, ...(inner && { ssl: inner }) }, slaves: [] };
      const extra = PLAIN ? { allowPublicKeyRetrieval: true } : {};
      const dataSource = await new DataSource({ type, ssl: outer, replication, extra } as any).initialize();
      later(() => dataSource.destroy());
      const { inTransaction } = await boot({ dataSource });
      expect(await inTransaction(async () => 'done')).toBe('done');
    }
  });

  if (type === 'mysql') {
    test('a login that would send the password without TLS says what to add', async () => {
      // Empties the server's cache of logins, as a restart does.
      await runSql(database.url, 'FLUSH PRIVILEGES');
      expect(await bootFailure(options(''))).toMatchObject(
        failure('STORE_UNAVAILABLE', /sslmode, or add allowPublicKeyRetrieval=true/),
      );
    });
  }

  if (!isPostgres) {
    test('a mysql2 that ignores sslidentity is named as the cause, where the server wants that certificate', async () => {
      const query = 'sslcert=~ca.pem&sslidentity=~client.p12&sslpassword=s3cret99';
      const driver = mysql2Ignoring('pfx');
      expect(await bootFailure(options(query, { user: 'client', driver }))).toMatchObject(
        failure('STORE_UNAVAILABLE', /Access denied.*mysql2 ignores sslidentity.*sslcert and sslkey/),
      );
      expect(await isEncrypted(options(query, { driver }))).toBe(true);
    });

    test('sslidentity is not blamed for a wrong password, or for a server that is down', async () => {
      const query = 'sslcert=~ca.pem&sslidentity=~client.p12&sslpassword=s3cret99';
      for (const cause of ['password=s3cret99', `port=${await freePort()}`]) {
        const error = await bootFailure(options(`${query}&${cause}`));
        expect(error.message).toMatch(/(Access denied|ECONNREFUSED)(?!.*sslidentity)/);
      }
    });

    test.each(['verifyIdentity', 'rejectUnauthorized'])(
      'a mysql2 that ignores %s stops the boot',
      async (name) => {
        expect(await bootFailure(options('sslcert=~ca.pem', { driver: mysql2Ignoring(name) }))).toMatchObject(
          changedDependency('mysql2', `ignores ssl.${name}`),
        );
      },
    );

    test("a check of the app's own that mysql2 ignores stops the boot", async () => {
      const ssl = { checkServerIdentity: () => new Error('It is not the pinned key.') };
      expect(await bootFailure(options('sslcert=~ca.pem', { ssl }))).toMatchObject(
        failure('UNSUPPORTED', /mysql2 ignores ssl.checkServerIdentity/),
      );
    });

    test('a mysql2 that checks the name under verify-ca is named as the cause', async () => {
      const driver = mysql2Ignoring('verifyIdentity', true);
      const error = await bootFailure(
        options('sslcert=~ca.pem&sslmode=verify-ca', { host: '127.1', driver }),
      );
      expect(error.message).toMatch(/even when it is told not to. Upgrade mysql2/);
    });

    test('allowPublicKeyRetrieval=false stops the boot only if mysql2 ignores it and there is no TLS', async () => {
      const driver = mysql2Ignoring('allowPublicKeyRetrieval');
      expect(await bootFailure(options('allowPublicKeyRetrieval=false', { driver }))).toMatchObject(
        failure('UNSUPPORTED', /ignores allowPublicKeyRetrieval=false/),
      );
      // It also puts the login into MySQL's cache, so that the next one needs no key.
      expect(await isEncrypted(options('allowPublicKeyRetrieval=false&sslcert=~ca.pem', { driver }))).toBe(
        true,
      );
      expect(await isEncrypted(options('allowPublicKeyRetrieval=false'))).toBe(false);
    });

    test("a Node whose sockets keep their host's name elsewhere stops a boot that has an IP address", async () => {
      const { connect } = net;
      jest
        .spyOn(net, 'connect')
        .mockImplementation(((...args: [any]) =>
          Object.assign(connect(...args), { _host: undefined })) as any);
      expect(await bootFailure(options('sslcert=~ca.pem', { host: '127.0.0.1' }))).toMatchObject(
        changedDependency('node', 'not an IP address'),
      );
    });
  }

  if (isPostgres) {
    test('with nothing said, a client that the server takes only without TLS gets in', async () => {
      expect(await isEncrypted(options('', { user: 'plain' }))).toBe(false);
    });

    test('a password may be a function, beside a URL that has none', async () => {
      const url = `postgres://app@localhost:${server.port}/${database.options.database}`;
      expect(await isEncrypted({ dataSource: { type, url, password: async () => PASSWORD } })).toBe(true);
    });

    test("pg's words for the ssl option keep the URL's files", async () => {
      const query = 'sslrootcert=~ca.pem&sslcert=~client.pem&sslkey=~client.key';
      for (const ssl of ['true', 'no-verify'])
        expect(await isEncrypted(options(query, { user: 'client', ssl }))).toBe(true);
    });

    test('sslnegotiation=direct has the certificate checked, also by a pg that does not know it', async () => {
      const error = await bootFailure(
        options('sslnegotiation=direct', { extra: { sslnegotiation: undefined } }),
      );
      expect(error.message).toMatch(/certificate.*sslcert/);
    });

    test('pg-native, which would ignore the checks, is passed over', async () => {
      const error = await bootFailure(options('sslmode=verify-full', pgWithoutChecks('pg-native')));
      expect(error.message).toMatch(/certificate.*sslcert/);
    });

    test('a pg that ignores the checks stops the boot', async () => {
      expect(await bootFailure(options('sslmode=verify-full', pgWithoutChecks('pg')))).toMatchObject(
        changedDependency('pg', 'ignores ssl.rejectUnauthorized'),
      );
    });

    test.each([
      ['an address', () => '127.0.0.1', { host: '127.0.0.1', ssl: true }],
      ["a socket's folder", () => server.folder, { host: null, ssl: false }],
    ])("what a URL leaves out comes from pg's variables, with %s in PGHOST", async (_, host, expected) => {
      const name = database.options.database;
      setEnvironment({
        PGHOST: host(),
        PGPORT: server.port,
        PGUSER: 'app',
        PGPASSWORD: PASSWORD,
        PGDATABASE: name,
      });
      const sql = `SELECT host(inet_server_addr()) AS host, ssl, current_user AS who, current_database() AS name
        FROM pg_stat_ssl WHERE pid = pg_backend_pid()`;
      const connect = jest.spyOn(pg.Client.prototype, 'connect');
      const { port } = server;
      for (const rest of [
        `app@:${port}/${name}`,
        `app:@/${name}?port=${port}`,
        `:${port}`,
        `?port=${port}`,
      ]) {
        const { app, inTransaction } = await boot({ dataSource: { type, url: `postgres://${rest}` } });
        expect(await inTransaction((manager) => manager.query(sql))).toEqual([
          { ...expected, who: 'app', name },
        ]);
        await app.close();
      }
      // Not even an attempt went to another host, or asked a socket for TLS.
      for (const client of connect.mock.contexts as any[])
        expect([client.host, Boolean(client.ssl)]).toEqual([host(), expected.ssl]);
    });
  }

  describe('with a certificate for its IP addresses', () => {
    beforeAll(() => {
      server.args = server.args.map((arg: string) => arg.replace(/server(?=\.(pem|key)$)/, 'address'));
      return server.restart();
    });

    test.each(NAME_CHECKS)('the server is accepted under %s', async (_, at) => {
      pgNamesNoAddress();
      expect(await isEncrypted(at('127.0.0.1'))).toBe(true);
    });

    (hasIpv6 ? test : test.skip)('and at an IPv6 address', async () => {
      pgNamesNoAddress();
      expect(await isEncrypted(options('sslcert=~ca.pem', { host: `[${IPV6}]` }))).toBe(true);
    });
  });
});

describeOn(['postgres', 'mariadb'], (type) => {
  test('a server with no TLS is used under prefer, and refused if TLS is asked for', async () => {
    const { url } = (await Scene.on(type)).database;
    const { inTransaction } = await boot({ dataSource: { type, url: `${url}?sslmode=prefer` } });
    expect(await inTransaction(async () => 'done')).toBe('done');
    for (const query of ['sslmode=require', 'sslaccept=accept_invalid_certs']) {
      const error = await bootFailure({ dataSource: { type, url: `${url}?${query}` } });
      expect(error.message).toMatch(/does not support (SSL|secure)/);
    }
  });
});
