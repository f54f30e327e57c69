import { DataSource } from 'typeorm';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { createDatabase, describeOn } from '../support/servers.js';
import { describeStore } from './describe-store.js';

describeOn(['mysql', 'mariadb', 'postgres', 'sqlite'], (server) => {
  describeStore('SqlTaskStore', async () => {
    const database = await createDatabase(server);
    return {
      createStore: () => new SqlTaskStore(new DataSource(database.options)),
      dispose: () => database.drop(),
    };
  });
});

describeStore('SqlTaskStore on SQLite in memory', async () => {
  const app = await new DataSource({ type: 'better-sqlite3', database: ':memory:' }).initialize();
  return { createStore: () => new SqlTaskStore(app), dispose: () => app.destroy() };
});
