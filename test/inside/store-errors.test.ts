// A driver's error has the request that failed, and a write has the task's input in it.
import { inspect } from 'node:util';
import { TaskLockModule, type TaskLockOptions, TaskManager } from 'nestjs-task-lock';
import { RedisTaskStore } from 'nestjs-task-lock/redis';
import { Test } from '@nestjs/testing';
import { CLIENT_NAMES, openClient } from '../redis/clients.js';
import { DATABASES, later, Scene } from '../sql/scene.js';
import { describeOn, describeOnPrivate, runRedis, startPrivateServer } from '../support/servers.js';

const input = 'hunter2';

async function expectNoInputInError(
  options: TaskLockOptions,
  refuseWrites: () => Promise<unknown>,
  why: RegExp,
) {
  const app = await Test.createTestingModule({ imports: [TaskLockModule.forRoot(options)] }).compile();
  app.useLogger(false);
  const tasks = (await app.init()).get(TaskManager);
  const events = [];
  tasks.events.subscribe((event) => events.push(event));
  try {
    await refuseWrites();
    const error: any = await tasks.schedule('a', { handler: 'h', input }).catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 'STORE_UNAVAILABLE',
      cause: { message: expect.stringMatching(why) },
    });
    const printed = inspect([error, events], { depth: null, maxStringLength: null });
    // PostgreSQL shows only the start of each column.
    expect(printed).not.toContain('Failing row');
    expect(printed).not.toMatch(new RegExp(`${input}|${Buffer.from(input).toString('hex')}`, 'i'));
  } finally {
    await app.close();
  }
}

describeOn(DATABASES, (server) => {
  test('the error of a refused write does not have the input', async () => {
    const scene = await Scene.on(server);
    const trigger = 'CREATE TRIGGER no_room BEFORE UPDATE ON task_config FOR EACH ROW';
    const statement = {
      sqlite: `${trigger} BEGIN SELECT RAISE(ABORT, 'no_room'); END`,
      postgres: `ALTER TABLE task_config ADD CONSTRAINT no_room CHECK (lock_data NOT LIKE '%input%')`,
    }[server as string];
    await expectNoInputInError(
      { dataSource: scene.database.options as never },
      () => scene.sql(statement ?? `${trigger} SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'no_room'`),
      /no_room/,
    );
  });
});

describeOnPrivate(['redis'], () => {
  test.each(CLIENT_NAMES)('the error of a refused write does not have the input, over %s', async (name) => {
    const server = await startPrivateServer('redis');
    later(() => server.dispose());
    const { client, close } = await openClient(name, server.url);
    later(close);
    await expectNoInputInError(
      { store: new RedisTaskStore(client) },
      () => runRedis(server.url, 'ACL', 'SETUSER', 'default', '-hset'),
      /hset|can't run/i,
    );
  });
});
