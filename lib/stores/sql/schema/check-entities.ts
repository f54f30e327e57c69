import type { DataSource } from 'typeorm';
import { TaskLockError } from '../../../core/task-lock.error.js';
import type { Tables } from '../tables.js';

/** TypeORM drops the columns and indexes that an entity does not declare, and with them every lock and schedule. */
export function checkEntities(app: DataSource, tables: Tables, warn: (message: string) => void): void {
  const { schema } = app.options as { schema?: string };
  for (const entity of app.entityMetadatas) {
    const isOurs = Object.values(tables).some(({ name }) => name === entity.tableName);
    if (!isOurs || !entity.synchronize || (entity.schema ?? schema) !== schema) continue;
    const danger = (actor: string): string =>
      `The entity ${entity.name} maps ${entity.tableName}, so ${actor} would drop the columns and indexes that ` +
      `tasks are kept in. Declare it with @Entity({ name: '${entity.tableName}', synchronize: false }), or set ` +
      '`tablePrefix` to give tasks tables of their own.';
    if (app.options.synchronize) throw new TaskLockError('BAD_SCHEMA', danger('`synchronize: true`'));
    warn(danger('a generated migration'));
  }
}
