import type { MigrationInterface, QueryRunner } from 'typeorm';
import { checkDriverType, detectDialect } from '../stores/sql/dialects/detect-dialect.js';
import type { Dialect } from '../stores/sql/dialects/dialect.js';
import { refuseLookalike } from '../stores/sql/dialects/lookalikes.js';
import { completeSchema } from '../stores/sql/schema/prepare-schema.js';
import { removeSchema } from '../stores/sql/schema/remove-schema.js';
import type { Reply, Script } from '../stores/sql/script.js';
import { checkTablePrefix, nameTables, type Tables } from '../stores/sql/tables.js';
import { findOlder, refuseBeside } from './older-instances.js';
import { inspect, look, upgradeSchema } from './sql/upgrade.js';

type Step = (dialect: Dialect, tables: Tables) => Script<void>;

/**
 * Creates the tables for tasks, or adds to a `task_config` that exists. For teams that use `schema: 'verify'`.
 *
 * List it in `migrations` as it is, or extend it to give it a prefix or a timestamp of your own:
 *
 * ```ts
 * export class AddTaskLock1800000000000 extends TaskLockMigration {
 *   constructor() {
 *     super({ tablePrefix: 'billing_' });
 *   }
 * }
 * ```
 */
export class TaskLockMigration implements MigrationInterface {
  name: string;
  private readonly tablePrefix: string;

  constructor(options: { tablePrefix?: string } = {}) {
    this.tablePrefix = checkTablePrefix(options.tablePrefix);
    this.name = nameOf(new.target.name, `${this.tablePrefix}TaskLockMigration1798243200000`);
  }

  up(queryRunner: QueryRunner): Promise<void> {
    return apply(queryRunner, this.tablePrefix, function* (dialect, tables) {
      if (!(yield* inspect(dialect, tables))) yield* completeSchema(dialect, tables);
    });
  }

  /** Drops the history and the tasks' state. `task_config` stays, with its rows and its first four columns. */
  down(queryRunner: QueryRunner): Promise<void> {
    return apply(queryRunner, this.tablePrefix, function* (dialect, tables) {
      yield* upgradeSchema(dialect, tables);
      yield* removeSchema(dialect, tables);
    });
  }
}

/**
 * Upgrades the tables of an earlier release to format 2, and leaves newer ones as they are. The next boot converts their
 * rows. It refuses while an instance of an older release is live.
 *
 * List it after `TaskLockMigration`, or extend it in the same way.
 */
export class TaskLockFormat2Migration implements MigrationInterface {
  name: string;
  private readonly tablePrefix: string;

  constructor(options: { tablePrefix?: string } = {}) {
    this.tablePrefix = checkTablePrefix(options.tablePrefix);
    this.name = nameOf(new.target.name, `${this.tablePrefix}TaskLockFormat2Migration1798848000000`);
  }

  up(queryRunner: QueryRunner): Promise<void> {
    return apply(queryRunner, this.tablePrefix, function* (dialect, tables) {
      const older = findOlder(yield* look(dialect, tables));
      if (older) throw refuseBeside(older);
      yield* upgradeSchema(dialect, tables);
    });
  }

  /** Changes nothing: only a backup leads back to format 1. It succeeds, so that earlier migrations can be reverted. */
  async down(): Promise<void> {}
}

/** TypeORM orders migrations by the timestamp that ends their names. */
function nameOf(className: string, ownName: string): string {
  return /\d{13}$/.test(className) ? className : ownName;
}

async function apply(runner: QueryRunner, tablePrefix: string, step: Step): Promise<void> {
  const { options } = runner.connection;
  await refuseLookalike(options.type, runner.manager);
  const dialect = await runScript(runner, detectDialect(checkDriverType(options.type)));
  await runScript(runner, step(dialect, nameTables(dialect.identifier, options, tablePrefix)));
}

async function runScript<T>(runner: QueryRunner, script: Script<T>): Promise<T> {
  let step = script.next([]);
  while (!step.done) {
    const replies: Reply[] = [];
    for (const statement of step.value) {
      const { records, affected } = await runner.query(statement, undefined, true);
      replies.push({ rows: records, affected: affected ?? 0 });
    }
    step = script.next(replies);
  }
  return step.value;
}
