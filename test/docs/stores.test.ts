import { expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { TaskLockService, TaskManager } from 'nestjs-task-lock';
import { DataSource } from 'typeorm';
import { useCleanUp } from '../redis/set-up.js';
import { describeOnPrivate, startPrivateServer } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { useExamples } from './examples.js';

const examples = useExamples(['docs/stores.md']);
const { AppModule } = await examples.import('app.module.ts');
const { saveReport } = await examples.import('save-report.ts');

const cleanUp = useCleanUp();

async function boot() {
  const server = await startPrivateServer('redis');
  cleanUp(() => server.dispose());
  process.env.REDIS_URL = server.url;
  const app = await Test.createTestingModule({ imports: [AppModule] }).compile();
  await app.init();
  return { server, app, locks: app.get(TaskLockService) };
}

describeOnPrivate(['redis'], () => {
  it('runs a task with no SQL database, and releases it before the client closes', async () => {
    const { app } = await boot();
    const manager = app.get(TaskManager);
    let finish: () => void;
    await manager.register('invoices', () => new Promise<void>((resolve) => (finish = resolve)));
    const { id } = await manager.trigger('invoices');
    await waitFor(() => finish, 'the run to start');

    const [{ id: bootId }] = await manager.instances();

    const closing = app.close();
    setTimeout(finish, 50);
    await closing;
    const later = await Test.createTestingModule({ imports: [AppModule] }).compile();
    cleanUp(() => later.close());
    expect(await later.get(TaskManager).getRun(id)).toMatchObject({ status: 'succeeded' });
    const instances = await later.get(TaskManager).instances();
    expect(instances.filter((instance) => instance.id === bootId)).toEqual([]);
  });

  it.each(['transaction', 'fenced'])('refuses run.%s, and points to the fencing token', async (method) => {
    const { app, locks } = await boot();
    cleanUp(() => app.close());
    await expect(locks.runExclusive('report', (run) => run[method](async () => {}))).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringMatching(`run.${method} needs the SQL store.*fencingToken`),
    });
  });

  it('fences off a holder whose lock Redis has lost', async () => {
    const { server, app, locks } = await boot();
    cleanUp(() => app.close());
    const database = await new DataSource({ type: 'better-sqlite3', database: ':memory:' }).initialize();
    cleanUp(() => database.destroy());
    await database.query('CREATE TABLE report (id int, body text, fence bigint NOT NULL DEFAULT 0)');
    await database.query('INSERT INTO report (id) VALUES (1)');

    const stale = await locks.startTask('report');
    await saveReport(database, stale, 'first');
    await server.restart();
    const fresh = await waitFor(() => locks.startTask('report').catch(() => {}), 'Redis to be back');
    await saveReport(database, fresh, 'second');

    await expect(saveReport(database, stale, 'too late')).rejects.toThrow('A newer run');
    expect(await database.query('SELECT body FROM report')).toEqual([{ body: 'second' }]);
    await locks.endTask(stale);
    expect(await locks.startTask('report')).toBeUndefined();
    await locks.endTask(fresh);
  });
});
