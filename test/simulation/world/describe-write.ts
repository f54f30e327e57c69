import type { TaskRow } from '../../../lib/core/row/task-row.js';
import type { RowWrite } from '../../../lib/core/store/task-store.js';

const SHOWN = [
  'holder',
  'nextTickAt',
  'ranEarly',
  'dueTicks',
  'retries',
  'trigger',
  'restart',
  'failedWork',
  'hosts',
  'declaration',
  'override',
  'stored',
  'feed',
  'following',
  'sharded',
  'retention',
] as const;
const OMITTED = ['key', 'sequence', 'instanceId', 'stack', 'claimId', 'result'];
const DAY_MS = 86_400_000;

/** For the trace: what the write changes, with times counted from `startAt`. */
export function describeWrite(row: TaskRow, write: RowWrite | 'delete', startAt: number) {
  if (write === 'delete') return 'deleted';
  const show = (value: unknown) =>
    JSON.stringify(value ?? null, (name, each) => {
      if (OMITTED.includes(name)) return undefined;
      return typeof each === 'number' && Math.abs(each - startAt) < DAY_MS
        ? Math.round(each - startAt)
        : each;
    }).replaceAll('"', '');
  const changes = SHOWN.filter((field) => show(write.state[field]) !== show(row.state[field])).map(
    (field) => `${field}=${show(write.state[field])}`,
  );
  if (write.controls.paused !== row.controls.paused) changes.push(`paused=${write.controls.paused}`);
  return [...changes, ...write.entries.map(({ kind, value }) => `${kind}=${show(value)}`)].join(' ');
}
