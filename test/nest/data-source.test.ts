import { TypeOrmModule } from '@nestjs/typeorm';
import { TaskLockModule } from 'nestjs-task-lock';
import { DataSource } from 'typeorm';
import { boot, refusal } from './app.js';

describe('the DataSource', () => {
  const sqlite = { type: 'better-sqlite3', database: ':memory:' } as const;
  const hasTable = async (source: DataSource, name = 'task_config') =>
    (await source.query('SELECT 1 FROM sqlite_master WHERE name = ?', [name])).length > 0;
  const slowly = (value) => () => new Promise<any>((resolve) => setTimeout(resolve, 50, value));

  test('is the default one, however late it opens', async () => {
    const imports = [
      TaskLockModule.forRoot({ tablePrefix: 'a_' }),
      TypeOrmModule.forRootAsync({ useFactory: slowly(sqlite) }),
    ];
    const { app } = await boot({ imports, ownStore: true });
    expect(await hasTable(app.get(DataSource), 'a_task_config')).toBe(true);
  });

  test('can be named by options that are known only at run time', async () => {
    class Config {
      createTaskLockOptions = () => ({ dataSource: 'jobs' });
    }
    const imports = [
      TaskLockModule.forRootAsync({ useClass: Config }),
      TypeOrmModule.forRoot(sqlite),
      TypeOrmModule.forRootAsync({ name: 'jobs', useFactory: slowly({ ...sqlite, name: 'jobs' }) }),
    ];
    const { app } = await boot({ imports, ownStore: true });
    expect([await hasTable(app.get('jobsDataSource')), await hasTable(app.get(DataSource))]).toEqual([
      true,
      false,
    ]);
  });

  test('can be an instance', async () => {
    const dataSource = await new DataSource(sqlite).initialize();
    const { app } = await boot({
      imports: [TaskLockModule.forRootAsync({ useFactory: () => ({ dataSource }) })],
      ownStore: true,
    });
    expect(await hasTable(dataSource)).toBe(true);
    await app.close();
    await dataSource.destroy();
  });

  test.each([
    [undefined, 'no default DataSource'],
    ['jobs', 'no DataSource named "jobs"'],
    [{ password: 'secret' }, 'dataSource is of type object, but'],
  ])('that is %j and not there fails the boot', async (dataSource: any, part) => {
    await expect(boot({ options: { dataSource }, ownStore: true })).rejects.toMatchObject(
      refusal('INVALID_OPTION', 'TaskLockModule: ', part),
    );
  });
});
