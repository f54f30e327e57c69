// The part of app.ts that inserts a row and books a task in one transaction. Each way goes through the same TypeORM
// calls and pool, so that only the booking differs.
import type { TaskManager } from 'nestjs-task-lock';
import type { DataSource, EntityManager } from 'typeorm';
import { preciseNow, timeEach } from '../harness/serve.mjs';
import { range } from '../harness/stats.mjs';

export function signUpCommands(tasks: TaskManager, dataSource: () => DataSource) {
  const ways = {
    ours: (manager: EntityManager, id: number) => tasks.inTransaction(manager).enqueue('empty', { id }),
    graphile: (manager: EntityManager, id: number) =>
      manager.query("SELECT id FROM graphile_worker.add_job('empty', $1)", [JSON.stringify({ id })]),
    none() {},
  };
  type Way = keyof typeof ways;
  let users = 0;
  const signUp = (way: Way) =>
    dataSource().transaction(async (manager) => {
      const id = ++users;
      await manager.query(`INSERT INTO users (id) VALUES (${id})`);
      await ways[way](manager, id);
    });
  return {
    /** Gives the time of the commit. */
    signUp: () => signUp('ours').then(preciseNow),
    signUps(way: Way, count: number, atOnce: number) {
      const client = async () => {
        for (let done = 0; done < count / atOnce; done++) await signUp(way);
      };
      return timeEach(count, () => Promise.all(range(atOnce).map(client)));
    },
  };
}
