import { TaskLockError } from '../../../core/task-lock.error.js';
import { quote } from '../../../core/text.js';
import { KEY_WIDTH } from '../schema/definitions.js';
import type { Column } from '../schema/inspect-schema.js';
import { isStorable } from '../script.js';
import type { Table } from '../tables.js';

const FULL_UNICODE = new Set(['utf8mb4', 'UTF8', 'SQL_ASCII']);
const THREE_BYTE_UNICODE = new Set(['utf8', 'utf8mb3']);
const INSERTED_COLUMNS = new Set(['name', 'value', 'yn']);

/** Which keys `task_config` can keep. One that we adopted may be narrower than our own. */
export class KeyRules {
  private readonly width: number;
  private readonly charset: string;
  private readonly requiredColumns: string[];

  constructor(
    private readonly table: Table,
    columns: Column[],
  ) {
    const name = columns.find((column) => column.name === 'name')!;
    this.width = Math.min(name.width ?? KEY_WIDTH, KEY_WIDTH);
    this.charset = name.charset!;
    this.requiredColumns = columns
      .filter((it) => it.required && !INSERTED_COLUMNS.has(it.name))
      .map((it) => it.name);
  }

  /** Why the key cannot be stored exactly as it is, if so. */
  misfit(key: string): TaskLockError | undefined {
    const column = `${this.table.name}.name`;
    if (!isStorable(key))
      return refusal(key, 'has a NUL or half a surrogate pair in it. Choose another key.');
    if (key.length > this.width && Array.from(key).length > this.width) {
      const widen = this.width < KEY_WIDTH ? `, or widen the column to ${KEY_WIDTH}` : '';
      return refusal(key, `is longer than the ${this.width} characters of ${column}. Shorten it${widen}.`);
    }
    if (FULL_UNICODE.has(this.charset)) return undefined;
    const beyond = THREE_BYTE_UNICODE.has(this.charset) ? /[\u{10000}-\u{10ffff}]/u : /\P{ASCII}/u;
    const character = beyond.exec(key)?.[0];
    if (character === undefined) return undefined;
    return refusal(
      key,
      `has the character ${quote(character)}, which is not safe in ${column}, whose character set is ` +
        `${this.charset}. Choose another key, or convert the column to utf8mb4.`,
    );
  }

  /** Why no row can be added for the key, if so. */
  cannotInsert(key: string): TaskLockError | undefined {
    if (this.requiredColumns.length === 0) return undefined;
    return refusal(
      key,
      `has no row in ${this.table.name}, and none can be added without a value for ` +
        `${this.requiredColumns.join(', ')}. Insert the row yourself, or give every such column a default.`,
    );
  }

  collision(key: string, other: string): TaskLockError {
    return refusal(
      key,
      `cannot be told from the row ${quote(other)} under the collation of ${this.table.name}.name. Use exactly ` +
        'that key to share its lock, or one that differs by more than case, accents and trailing spaces.',
    );
  }

  setting(key: string): TaskLockError {
    // The value itself stays out of the message, because a setting can be a secret.
    return refusal(
      key,
      `names a row of ${this.table.name} whose value is neither '0' nor '1', so it is taken for another ` +
        `program's setting and left alone. Choose another key, or set the value to '0' if the row is a task.`,
    );
  }
}

function refusal(key: string, problem: string): TaskLockError {
  return new TaskLockError('INVALID_KEY', `The task key ${quote(key)} ${problem}`);
}
