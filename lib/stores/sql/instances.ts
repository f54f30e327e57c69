import type { RowsAt } from '../../core/store/task-store.js';
import type { Layout } from './rows/layout.js';
import { ask, integer, type Script } from './script.js';

export function* heartbeat(layout: Layout, ids: string[], forMs: number): Script<boolean> {
  const { dialect, tables } = layout;
  const until = `${dialect.now} + ${integer(forMs)}`;
  const { affected } = yield* ask(
    `${dialect.updateByKey(tables.instance)} SET live_until = ${until} ` +
      `WHERE id IN (${layout.list(ids)}) AND live_until > ${dialect.now}`,
  );
  if (affected === ids.length) return true;
  // In the order in which a sweep locks them, so that the two cannot deadlock.
  const values = ids.toSorted().map((id) => `(${dialect.literal(id)}, ${until})`);
  yield* ask(
    `INSERT INTO ${tables.instance.sql} (id, live_until) VALUES ${values.join(', ')} ` +
      dialect.onDuplicate('id', ['live_until']),
  );
  return false;
}

export function* leave(layout: Layout, ids: string[]): Script<void> {
  const { dialect, tables } = layout;
  yield* ask(
    `DELETE FROM ${tables.instance.sql} WHERE id IN (${layout.list(['', ...ids])}) OR live_until <= ${dialect.now}`,
  );
}

export function* liveInstances({ tables, selectNow }: Layout): Script<RowsAt<string>> {
  const [clock, instances] = yield [selectNow, `SELECT id, live_until FROM ${tables.instance.sql}`];
  const now = Number(clock!.rows[0]!.now);
  return {
    now,
    rows: instances!.rows.filter((row) => Number(row.live_until) > now).map(({ id }) => String(id)),
  };
}
