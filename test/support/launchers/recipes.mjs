// What differs between the servers: how to set one up, start it, and ask whether it is ready.
import { writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { dirname, join } from 'node:path';
import { runRedis, runSql } from './clients.mjs';
import { findAll } from './programs.mjs';

const pingSql = (url) => runSql(url, 'SELECT 1');

const mysqlStorage = ({ folder }) => [
  '--no-defaults',
  `--user=${userInfo().username}`,
  `--datadir=${folder}/data`,
  `--tmpdir=${folder}`,
];

const mysqlServing = ({ folder, port, durable }) => [
  `--port=${port}`,
  '--bind-address=127.0.0.1',
  `--socket=${folder}/socket`,
  `--pid-file=${folder}/pid`,
  '--max-connections=1000',
  // Tests cut connections on purpose, and the server would otherwise block the host for it.
  '--max-connect-errors=1000000',
  ...(durable ? [] : ['--innodb-flush-log-at-trx-commit=2', '--innodb-doublewrite=0', '--skip-log-bin']),
];

const mysql = {
  setUp: (server) => [
    server.program,
    ...mysqlStorage(server),
    '--initialize-insecure',
    '--innodb-doublewrite=0',
    '--innodb-flush-method=nosync',
  ],
  args: (server) => [
    ...mysqlStorage(server),
    ...mysqlServing(server),
    '--mysqlx=OFF',
    ...(server.durable ? [] : ['--innodb-flush-method=nosync']),
  ],
  url: (port) => `mysql://root@127.0.0.1:${port}`,
  ping: pingSql,
};

const mariadb = {
  setUp: (server) => [
    findAll('mariadb-install-db')[0],
    ...mysqlStorage(server),
    '--auth-root-authentication-method=normal',
    '--skip-test-db',
  ],
  args: (server) => [...mysqlStorage(server), ...mysqlServing(server)],
  url: (port) => `mariadb://root@127.0.0.1:${port}`,
  ping: pingSql,
};

const postgres = {
  refusesRoot: true,
  // SIGTERM would wait for the clients, and SIGKILL would leave the backends running. SIGQUIT ends them all
  // without a checkpoint, so the next start recovers as from a crash.
  stopSignal: 'SIGINT',
  killSignal: 'SIGQUIT',
  setUp: ({ program, folder }) => [
    join(dirname(program), 'initdb'),
    `--pgdata=${folder}/data`,
    '--username=postgres',
    '--auth=trust',
    '--encoding=UTF8',
    '--no-locale',
    '--no-sync',
  ],
  args: ({ folder, port, durable }) => [
    '-D',
    `${folder}/data`,
    `--port=${port}`,
    '--listen_addresses=127.0.0.1',
    '--unix_socket_directories=',
    '--max_connections=500',
    `--fsync=${durable ? 'on' : 'off'}`,
  ],
  url: (port) => `postgres://postgres@127.0.0.1:${port}/postgres`,
  ping: pingSql,
};

const redis = {
  args: ({ folder, port, durable }) => [
    ...Object.entries({
      '--port': String(port),
      '--bind': '127.0.0.1',
      '--dir': folder,
      '--save': '',
    }).flat(),
    ...(durable ? ['--appendonly', 'yes', '--appendfsync', 'always'] : []),
  ],
  url: (port) => `redis://127.0.0.1:${port}`,
  ping: (url) => runRedis(url, 'PING'),
};

export const RECIPES = { mysql, mariadb, postgres, redis };

/** PgBouncer in transaction mode, in front of the database at `databaseUrl`. */
export function pgBouncerRecipe(databaseUrl, poolSize) {
  const target = new URL(databaseUrl);
  const database = target.pathname.slice(1);
  const login = `user=${target.username}${target.password ? ` password='${decodeURIComponent(target.password)}'` : ''}`;
  return {
    refusesRoot: true,
    // Its SIGTERM waits for the clients from 1.23 on, and it has nothing to save.
    stopSignal: 'SIGKILL',
    args({ folder, port }) {
      const settings = `[databases]
${database} = host=${target.hostname} port=${target.port || 5432} ${login}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = ${poolSize}
`;
      writeFileSync(join(folder, 'pgbouncer.ini'), settings);
      return [join(folder, 'pgbouncer.ini')];
    },
    url: (port) => `postgres://${target.username}@127.0.0.1:${port}/${database}`,
    ping: pingSql,
  };
}
