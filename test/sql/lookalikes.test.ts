import { expect, test } from '@jest/globals';
import { DataSource } from 'typeorm';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { refuseLookalike } from '../../lib/stores/sql/dialects/lookalikes.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { TaskLockMigration } from '../../lib/migration/typeorm-migrations.js';
import { useCleanUp } from '../redis/set-up.js';
import { describeOnPrivate, startPrivateServer } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { waitFor } from '../support/wait.js';

const cleanUp = useCleanUp();

const meet = ([type, version, about]: string[]) =>
  refuseLookalike(type, { query: async () => [{ version, about }] as never });

// As the servers' own users have reported them. None of these servers runs here.
test.each([
  [/is Vitess.*wait_timeout/, ['mysql', '8.0.30-Vitess', '']],
  [/is Vitess/, ['mysql', '5.7.9-vitess-10.0.0', '']],
  [/PlanetScale/, ['mysql', '8.0.23-PlanetScale', '']],
  [
    /is Vitess/,
    ['mysql', '8.0.22', "Version: 10.0.0-SNAPSHOT (Git revision a577cc4da branch 'master') built on"],
  ],
  [/is TiDB.*SKIP LOCKED/, ['mysql', '8.0.11-TiDB-v8.5.3-serverless', '']],
  [
    /is TiDB/,
    ['mariadb', '8.0.36', 'TiDB Server (Apache License 2.0) Community Edition, MySQL 8.0 compatible'],
  ],
  [/is SingleStore/, ['mysql', '5.7.32', 'SingleStoreDB source distribution']],
  [/is OceanBase/, ['mysql', '5.7.25-OceanBase_CE-v4.3.5.6', '']],
  [
    /is Amazon Redshift/,
    ['postgres', 'PostgreSQL 8.0.2 on i686-pc-linux-gnu, compiled by GCC, Redshift 1.0.12103'],
  ],
])('%s is the refusal of %j, with no advice to upgrade', async (message, server) => {
  const error = await meet(server).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'UNSUPPORTED', message: expect.stringMatching(message) });
  expect(error.message).not.toMatch(/upgrade/i);
});

test.each([
  [['mysql', '8.0.36-28', "Percona Server (GPL), Release '28', Revision '47601f19'"]],
  [['mysql', '8.0.31-google', '(Google)']],
  [['mysql', '8.0.30', '(ProxySQL)']],
  [['mysql', '8.0.30-OceanBase', '']],
  [['postgres', 'CockroachDB CCL v24.3.0']],
  [['postgres', 'PostgreSQL 15.2-YB-2.25.0.0-b0 on x86_64-pc-linux-gnu']],
])('%j, which may have been working, is not refused by name', async (server) => {
  await expect(meet(server)).resolves.toBeUndefined();
});

describeOnPrivate(['mariadb'], () => {
  test('the boot and the migration ask the name before all else, and leave no connection', async () => {
    const server = await startPrivateServer('mariadb', { args: ['--version=8.0.11-TiDB-v8.5.3'] });
    cleanUp(() => server.dispose());
    const proxy = await TcpProxy.start(server.url);
    cleanUp(() => proxy.close());
    const { options } = await server.createDatabase();
    const app = await new DataSource({ ...options, port: proxy.port } as never).initialize();
    cleanUp(() => app.destroy());
    const appConnections = proxy.connections;
    let sent = '';
    proxy.onRequest = (chunk) => (sent += chunk.toString('latin1'));
    const refusal = { code: 'UNSUPPORTED', message: expect.stringContaining('is TiDB') };

    const settings = { deadlineMs: 20_000, clock: systemClock, warn() {} };
    await expect(new SqlTaskStore(app).connect(settings)).rejects.toMatchObject(refusal);
    await waitFor(() => proxy.connections === appConnections, "the store's connections to end");
    const runner = app.createQueryRunner();
    cleanUp(() => runner.release());
    await expect(new TaskLockMigration().up(runner)).rejects.toMatchObject(refusal);

    expect(sent).toContain('@@version_comment');
    expect(sent).not.toMatch(/\bSET |@@(?!version)|task_config/);
  });
});
