// What an operator sees of a dump of 4bf15ea. That commit's code answers once, when the dump is written, and today's in
// each test. So this leaves out whatever depends on the time of asking.
import type { TaskInfo, TaskManager } from 'nestjs-task-lock';

/** These are not listed, but have left records or changes. */
const GONE = ['removed', 'report:unscheduled'];
/** The ticks since the story ended move these. */
const MOVED_BY_TICKS = ['nextRunAt', 'waitingTicks', 'skippedTicks', 'recentStatuses'];

/** Whether a one-time task is run again after a loss is the reader's rule, and nothing that was stored. */
const CUT_OFF = /^at:(running|lost|interrupted)/;

export const expectedFile = (isSql: boolean) => (isSql ? 'expected-sql.json' : 'expected-redis.json');

function timeless({ overdue: _overdue, problems = [], ...task }: TaskInfo) {
  if (task.schedule) for (const field of MOVED_BY_TICKS) delete task[field];
  if (CUT_OFF.test(task.key)) for (const field of ['pending', 'nextRunAt']) delete task[field];
  const codes = problems.map(({ code }) => code);
  return { ...task, problems: codes.filter((code) => code === 'DAMAGED_ROW' || code === 'BAD_OVERRIDE') };
}

async function describeKey(tasks: TaskManager, key: string) {
  const task = await tasks.get(key);
  // A removed task has no history, and asking for it is refused.
  const history = key === 'removed' ? [] : await tasks.history(key);
  const shards = (await Promise.all(history.map(({ id }) => tasks.getShards(id)))).flat();
  const logs = {};
  for (const { id } of [...history, ...shards]) {
    const log = await tasks.getRunLog(id);
    if (log.lines.length > 0) logs[id] = log;
  }
  return { task: task ? timeless(task) : null, history, shards, logs, changes: await tasks.changes(key) };
}

/** As JSON. */
export async function report(tasks: TaskManager) {
  const list = await tasks.list();
  const keys = {};
  for (const key of [...list.map((task) => task.key), ...GONE]) keys[key] = await describeKey(tasks, key);
  return JSON.parse(JSON.stringify({ list: list.map(timeless), keys }));
}
