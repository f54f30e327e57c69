import type { TaskRow } from '../../../lib/core/row/task-row.js';
import { MemoryConnection } from '../../../lib/stores/memory/memory.connection.js';

/** What a hand can do to a row, as the SQL store would then read it. */
export const DAMAGES = {
  'cut short': (row: TaskRow): TaskRow => ({
    ...row,
    state: {},
    damage: { code: 'BAD_SCHEMA', problem: 'cut short', intact: row.state.holder ? 'nothing' : 'was-free' },
  }),
  'bad value': (row: TaskRow): TaskRow => ({
    ...row,
    damage: { code: 'INVALID_KEY', problem: 'bad value', intact: 'state' },
  }),
  'bad field': (row: TaskRow): TaskRow => ({ ...row, state: { ...row.state, dueTicks: 'soon' as any } }),
};

/** The memory store, with a way in that goes past the state machine. */
export class Storage extends MemoryConnection {
  row(key: string) {
    return this.rows.get(key)?.row;
  }

  /** Leaves the wake times as they are. */
  replace(row: TaskRow) {
    this.rows.get(row.key).row = row;
  }
}
