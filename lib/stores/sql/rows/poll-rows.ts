// Finds what is due, by the index on `lock_queue` and `lock_wake_at`.
import { handlerOf, isGroupQueue } from '../../../core/limits/queues.js';
import { ALL_TASKS } from '../../../core/row/entries.js';
import { ANY_INSTANCE } from '../../../core/row/row-index.js';
import {
  type DueKey,
  type Poll,
  POLL_PAGE_SIZE,
  type PollRequest,
  type RowsAt,
} from '../../../core/store/task-store.js';
import { fromPage } from '../entries.js';
import { fromWaiting } from '../inbox/read-inbox.js';
import { fromLine } from '../limits/limit-table.js';
import { integer, optionalNumber, type Script, type SqlRow, unions } from '../script.js';
import type { Layout } from './layout.js';

/** Usually one statement, so that an idle instance sends little more than one a second. */
export function* pollRows(layout: Layout, request: PollRequest): Script<Poll> {
  const { withinMs, offset = 0, queues = [] } = request;
  const upstreams = request.upstreams?.filter((key) => !layout.keyRules.misfit(key)) ?? [];
  // Each part gives its own name, a key, and two numbers.
  const part = (name: string, columns: string, from: string): string =>
    `SELECT '${name}' AS part, ${columns} FROM (SELECT ${from}) found`;
  const due = `${earliest(layout, ANY_INSTANCE, POLL_PAGE_SIZE, withinMs)} OFFSET ${integer(offset)}`;
  const parts = [
    part('due', 'name, lock_wake_at AS a, lock_tidy_at AS b', `name, lock_wake_at, lock_tidy_at ${due}`),
    `SELECT 'clock', NULL, ${layout.dialect.now}, NULL`,
  ];
  if (upstreams.length > 0) {
    const feeds = `${layout.tables.config.sql} WHERE name IN (${layout.list(upstreams)}) AND lock_feed_at IS NOT NULL`;
    parts.push(`SELECT 'feed', name, lock_feed_at, NULL FROM ${feeds}`);
  }
  if (request.failures) {
    const first = fromPage(layout, { kind: 'failure', key: ALL_TASKS, limit: 1, oldestFirst: true });
    parts.push(part('failure', 'NULL, seq, NULL', `seq ${first}`));
  }
  if (request.inbox) parts.push(part('inbox', 'NULL, 1, NULL', `id ${fromWaiting(layout, 1)}`));
  // A queue goes by its position, because the column of keys may have a character set that cannot hold its name.
  for (const [position, queue] of queues.entries()) {
    const head = isGroupQueue(queue)
      ? `turn_at AS lock_wake_at ${fromLine(layout, layout.dialect.literal(handlerOf(queue)), 1, layout.inMs(withinMs))}`
      : `lock_wake_at ${earliest(layout, queue, 1, withinMs)}`;
    parts.push(part('queue', `NULL, lock_wake_at AS a, ${position} AS b`, head));
  }

  const rows = (yield unions(parts)).flatMap((reply) => reply.rows);
  const ofPart = (name: string): SqlRow[] => rows.filter((row) => row.part === name);
  return {
    now: Number(ofPart('clock')[0]!.a),
    rows: ofPart('due').map(({ name, a, b }) => ({
      key: String(name),
      wakeAt: Number(a),
      tidyAt: optionalNumber(b),
    })),
    queues: new Map(ofPart('queue').map(({ a, b }) => [queues[Number(b)]!, Number(a)])),
    feeds: new Map(ofPart('feed').map(({ name, a }) => [String(name), Number(a)])),
    firstFailure: optionalNumber(ofPart('failure')[0]?.a),
    hasInbox: ofPart('inbox').length > 0 || undefined,
  };
}

export function* listQueue(
  layout: Layout,
  queue: string,
  limit: number,
  withinMs?: number,
): Script<RowsAt<DueKey>> {
  const [found, clock] = yield [
    `SELECT name, lock_wake_at ${earliest(layout, queue, limit, withinMs)}`,
    layout.selectNow,
  ];
  return {
    now: Number(clock!.rows[0]!.now),
    rows: found!.rows.map((row) => ({ key: String(row.name), wakeAt: Number(row.lock_wake_at ?? Infinity) })),
  };
}

/** Gives the earliest `lock_wake_at` of the queue that is still to come. */
export function selectNextWake(layout: Layout, queue: string): string {
  const { now, literal, parameter } = layout.dialect;
  return (
    `SELECT lock_wake_at FROM ${layout.by('queue')} WHERE lock_queue = ${parameter(literal(queue))} ` +
    `AND lock_wake_at > ${now} ORDER BY lock_wake_at LIMIT 1`
  );
}

/** Gives the queue's earliest rows, due or not. */
export function selectHeads(layout: Layout, queue: string, limit: number): string {
  return (
    `SELECT name, lock_wake_at ${fromQueue(layout, queue)} AND lock_wake_at IS NOT NULL AND lock_data IS NOT NULL ` +
    `ORDER BY lock_wake_at LIMIT ${integer(limit)}`
  );
}

/** A row whose state was set to NULL by hand is no longer ours, and nothing will ever take it out of its queue. */
function earliest(layout: Layout, queue: string, limit: number, withinMs?: number): string {
  return `${fromQueue(layout, queue, withinMs)} AND lock_data IS NOT NULL ORDER BY lock_wake_at LIMIT ${integer(limit)}`;
}

function fromQueue(layout: Layout, queue: string, withinMs?: number): string {
  const isDue = withinMs === undefined ? '' : ` AND lock_wake_at <= ${layout.inMs(withinMs)}`;
  return `FROM ${layout.by('queue')} WHERE lock_queue = ${layout.dialect.literal(queue)}${isDue}`;
}
