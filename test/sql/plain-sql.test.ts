// The SQL files of the package. The install tests apply the packed ones.
import { expect, test } from '@jest/globals';
import { Test } from '@nestjs/testing';
import Sqlite from 'better-sqlite3';
import { TaskLockModule, TaskLockService } from 'nestjs-task-lock';
import { plainSqlFiles } from '../../lib/stores/sql/schema/plain-sql.js';
import { describeOn, runSql } from '../support/servers.js';
import { DATABASES, failure, later, Scene } from './scene.js';
import { userWithoutDdl } from './user-without-ddl.js';

/** With the bare driver, and the whole file at once. */
async function apply({ database: { url, options } }: Scene, text: string) {
  if (options.type === 'better-sqlite3') new Sqlite(options.database).exec(text).close();
  else await runSql(options.type === 'postgres' ? url : `${url}?multipleStatements=true`, text);
}

describeOn(DATABASES, (server) => {
  const path = `dist/sql/${server === 'postgres' ? 'postgresql' : server}.sql`;
  const { text } = plainSqlFiles().find((file) => file.path === path);

  test.each(['', 'billing_'])(
    "the file serves 'verify' and a fenced job, for a user with no DDL right and the prefix '%s'",
    async (tablePrefix) => {
      const scene = await Scene.on(server);
      const user = server === 'sqlite' ? {} : await userWithoutDdl(scene);
      await scene.sql('CREATE TABLE paid (invoice int)');
      await apply(scene, text.replaceAll('task_', `${tablePrefix}task_`));

      const dataSource = await scene.app(user);
      const imports = [TaskLockModule.forRoot({ dataSource, schema: 'verify', tablePrefix })];
      const app = await (await Test.createTestingModule({ imports }).compile()).init();
      later(() => app.close());
      await app
        .get(TaskLockService)
        .runExclusive('bill', (run) =>
          run.transaction((manager) => manager.query('INSERT INTO paid VALUES (7)')),
        );

      expect(await scene.sql('SELECT * FROM paid')).toEqual([{ invoice: 7 }]);
      expect(await scene.sql(`SELECT name FROM ${tablePrefix}task_fence WHERE name = 'bill'`)).toEqual([
        { name: 'bill' },
      ]);
      if (server !== 'sqlite') {
        await expect(dataSource.query('CREATE TABLE other (id int)')).rejects.toThrow(/denied/);
      }
    },
  );

  test("'verify' names this server's file when the tables are missing", async () => {
    const scene = await Scene.on(server);
    await expect(scene.connect({ schema: 'verify' })).rejects.toMatchObject(
      failure('BAD_SCHEMA', new RegExp(`node_modules/nestjs-task-lock/${path}`)),
    );
  });
});
