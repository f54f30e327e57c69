// The package's command, as `npx nestjs-task-lock` finds it in a user's project.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { ROOT, run } from './command.mjs';

const FORMAT_1 = join(ROOT, 'test/compat/formats/dumps/4bf15ea/sqlite.sql');

const command = (project, ...args) => run(project.folder, [project.tool('nestjs-task-lock'), ...args]);

export async function checkHelp(project) {
  assert.match(await command(project, '--help'), /^Usage: nestjs-task-lock migrate/);
}

/** The project needs `typeorm` and `better-sqlite3`. */
export async function checkMigrate(project) {
  const database = new Sqlite(join(project.folder, 'format-1.sqlite'));
  const migrate = (...flags) => command(project, 'migrate', '--url', 'file:format-1.sqlite', ...flags);
  const versions = () => database.prepare('SELECT version FROM task_format').pluck().all();
  try {
    database.exec(readFileSync(FORMAT_1, 'utf8'));

    assert.match(await migrate('--dry-run'), /RENAME COLUMN lock_state TO lock_data/);
    assert.deepEqual(versions(), [1]);

    assert.match(await migrate(), /now kept in format 2/);
    assert.deepEqual(versions(), [2]);
  } finally {
    database.close();
  }
}
