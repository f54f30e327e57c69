import { encodeState } from '../../../core/row/row-codec.js';
import type { QuickRelease } from '../../../core/store/quick-release.js';
import type { TaskRow } from '../../../core/row/task-row.js';
import { toEntryRow } from '../entries.js';
import { ask, integer, type Script } from '../script.js';
import { IS_PAUSED, type Layout } from './layout.js';
import { asciiJson, rowAssignments } from './row-columns.js';

/** One statement, on a server with `updateIfFree`. Says whether it landed. If not, nothing was written. */
export function* releaseRow(layout: Layout, { row, write, now, until }: QuickRelease): Script<boolean> {
  const { dialect, tables } = layout;
  const [first, last] = [now, until - 1].map((time) => dialect.parameter(integer(time)));
  const isInTime = `${dialect.runningNow ?? dialect.now} BETWEEN ${first} AND ${last}`;
  const [record] = write.entries;
  const { affected } = yield* ask(
    dialect.updateIfFree!(tables, {
      name: dialect.parameter(dialect.literal(row.key)),
      conditions: [...isUnchanged(layout, row), isInTime],
      row: layout.asParameters(rowAssignments(layout, row, write, layout.time.write(now))),
      record: record && layout.asParameters(toEntryRow(layout, record).columns),
    }),
  );
  return affected > 0;
}

/** Covers everything that `readRow` reads but the inputs, which never change without the state. */
function isUnchanged({ dialect }: Layout, { state, controls }: TaskRow): string[] {
  const text = (value: string): string => dialect.parameter(dialect.literal(value));
  const paused = Number(controls.paused);
  const isCron = controls.cronOverride === undefined ? 'IS NULL' : `= ${text(controls.cronOverride)}`;
  return [
    `lock_data = ${text(asciiJson(encodeState(state).data))}`,
    `cron_override ${isCron}`,
    `lock_cron ${isCron}`,
    `${IS_PAUSED} = ${paused}`,
    `lock_paused = ${paused}`,
    // Our own mark, and not the Java scheduler's.
    `value = '1'`,
    'time = lock_time',
  ];
}
