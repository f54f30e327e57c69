import type { Clock } from '../../../lib/core/clock.js';
import type { RowIndex } from '../../../lib/core/row/row-index.js';
import type { TaskRow } from '../../../lib/core/row/task-row.js';
import type { RowWrite } from '../../../lib/core/store/task-store.js';
import { type Inboxes, readInboxes } from '../../../lib/stores/compare-and-set/inbox.js';
import { partsOf } from '../../../lib/stores/compare-and-set/layout.js';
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
  /** As the engines last wrote them. */
  private readonly rows = new Map<string, { row: TaskRow; index: RowIndex }>();
  /** What a hand has left in place of some rows. Their index stays as it was. */
  private readonly edited = new Map<string, TaskRow>();

  constructor(clock: Clock, onEntryDeleted: (kind: string, id: string) => void) {
    super(clock);
    const commit = this.memory.commit.bind(this.memory);
    this.memory.commit = (commits) => {
      const landed = commit(commits);
      for (const { id, value } of commits.flatMap(({ writes }, at) => (landed[at] ? writes : [])))
        if (value === undefined) onEntryDeleted(...(partsOf(id) as [string, string]));
      return landed;
    };
  }

  get backend() {
    return this.memory;
  }

  /** As a read would give it. */
  row(key: string) {
    return this.edited.get(key) ?? this.soundRow(key);
  }

  soundRow(key: string) {
    return this.rows.get(key)?.row;
  }

  inboxOf(key: string) {
    return (readInboxes(this.memory, [key]) as Inboxes | undefined)?.byKey.get(key);
  }

  indexOf(key: string) {
    return this.rows.get(key)?.index;
  }

  /** Earliest first. */
  queued(queue: string) {
    const rows = [...this.rows].filter(
      ([, { index }]) => index.queue === queue && index.wakeAt !== undefined,
    );
    return rows
      .map(([key, { index }]) => ({ key, wakeAt: index.wakeAt }))
      .sort((a, b) => a.wakeAt - b.wakeAt);
  }

  write(key: string, write: RowWrite | 'delete') {
    // The memory store does its work before it returns its promise.
    void this.change([{ key, create: true }], () => write);
    this.edited.delete(key);
    if (write === 'delete') this.rows.delete(key);
    else this.rows.set(key, { row: this.peek(key), index: write.index });
  }

  /** Without `row`, takes the edit back. */
  edit(key: string, row?: TaskRow) {
    if (row) this.edited.set(key, { ...row, isEdited: true });
    else this.edited.delete(key);
  }

  override async read(...args: Parameters<MemoryConnection['read']>) {
    const { now, rows } = await super.read(...args);
    return { now, rows: rows.map((row) => this.edited.get(row.key) ?? row) };
  }

  override async findEdited() {
    return [...this.edited.keys()];
  }
}
