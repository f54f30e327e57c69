import { parseObject } from '../../core/row/damage.js';
import { FORMAT_VERSION } from '../../core/row/task-row.js';
import type { Instance, RowsAt } from '../../core/store/task-store.js';
import { settings } from './dialects/dialect.js';
import type { Layout } from './rows/layout.js';
import { ask, integer, optionalNumber, type Script } from './script.js';

export interface Beat {
  wasLive: boolean;
  /** Set if the tables are in another format than ours. The instance is then not marked live. */
  otherVersion?: number;
}

export function* heartbeat(layout: Layout, instance: Instance, forMs: number): Script<Beat> {
  const { dialect, tables } = layout;
  const { literal } = dialect;
  const columns = {
    name: literal(instance.name),
    started_at: integer(instance.startedAt),
    live_until: layout.inMs(forMs),
    handlers: literal(JSON.stringify(instance.handlers)),
    has_on_failure: integer(Number(instance.hasOnFailure)),
    limits: layout.optionalText(instance.limits && JSON.stringify(instance.limits)),
  };
  const version = `COALESCE((SELECT MAX(version) FROM ${tables.format.sql}), ${FORMAT_VERSION})`;
  const { affected } = yield* ask(
    `${dialect.updateByKey(tables.instance)} SET ${settings(columns)} ` +
      `WHERE id = ${literal(instance.id)} AND live_until > ${dialect.now} AND ${version} = ${FORMAT_VERSION}`,
  );
  if (affected > 0) return { wasLive: true };
  const found = optionalNumber((yield* ask(`SELECT ${version} AS version`)).rows[0]!.version);
  if (found !== FORMAT_VERSION) return { wasLive: false, otherVersion: found };

  const names = Object.keys(columns);
  yield* ask(
    `INSERT INTO ${tables.instance.sql} (id, ${names.join(', ')}) ` +
      `VALUES (${literal(instance.id)}, ${Object.values(columns).join(', ')}) ${dialect.onDuplicate('id', names)}`,
  );
  return { wasLive: false };
}

export function* leave({ dialect, tables }: Layout, id = ''): Script<void> {
  yield* ask(
    `DELETE FROM ${tables.instance.sql} WHERE id = ${dialect.literal(id)} OR live_until <= ${dialect.now}`,
  );
}

export function* liveInstances({ tables, selectNow }: Layout): Script<RowsAt<Instance>> {
  const [clock, instances] = yield [selectNow, `SELECT * FROM ${tables.instance.sql}`];
  const now = Number(clock!.rows[0]!.now);
  const rows = instances!.rows
    .filter((row) => Number(row.live_until) > now)
    .map((row) => ({
      id: String(row.id),
      name: String(row.name),
      startedAt: Number(row.started_at),
      handlers: parseObject<{ list: string[] }>(`{"list":${row.handlers as string}}`)?.list ?? [],
      ...(typeof row.limits === 'string' &&
        parseObject<Pick<Instance, 'limits'>>(`{"limits":${row.limits}}`)),
      hasOnFailure: Number(row.has_on_failure) === 1,
    }));
  return { now, rows };
}
