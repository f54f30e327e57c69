// The library's objects, as the page gets them.
import type { RunRecord } from '../../core/run.types.js';
import { passes } from '../../core/options/task-filter.js';
import type { HandlerInfo, HealthProblem, TaskInfo } from '../../core/task.types.js';
import { toScheduleView } from './schedule-view.js';
import type { HandlerSummary, RunData, TaskSummary } from './view.types.js';

/** @param listed What `health()` says of all tasks. It knows of a lock on the row, which no read shows. */
export function summarize(task: TaskInfo, listed?: Map<string | undefined, HealthProblem[]>): TaskSummary {
  const checked = listed?.get(task.key) ?? [];
  const read = task.problems?.filter(({ code }) => !checked.some((it) => it.code === code)) ?? [];
  // Where no instance has the task, that is the cause of the other problems.
  const isCause = ({ code }: HealthProblem): number => Number(code === 'NO_INSTANCE');
  const problems = [...checked, ...read].sort((a, b) => isCause(b) - isCause(a));
  return {
    ...task,
    input: toJsonText(task.input),
    schedule: toScheduleView(task.schedule),
    declaredSchedule: toScheduleView(task.declaredSchedule),
    problems,
    inTrouble: isFailing(task) || task.overdue || problems.length > 0,
  };
}

export function isFailing(task: TaskInfo): boolean {
  return passes(task, { state: 'failed' });
}

export function summarizeHandlers(
  handlers: HandlerInfo[],
  listed: Map<string | undefined, HealthProblem[]>,
): HandlerSummary[] {
  const problems = [...listed.values()].flat();
  return handlers.map((it) => ({ ...it, problems: problems.filter(({ handler }) => handler === it.name) }));
}

export function toRunData(run: RunRecord): RunData {
  return { ...run, input: toJsonText(run.input), result: toJsonText(run.result) };
}

/** For a list, which shows no more than the start of an error. */
export function toRunLine({ error, ...run }: RunRecord): RunRecord {
  const brief = error && { name: error.name, message: error.message.slice(0, 500) };
  return { ...run, input: undefined, result: undefined, error: brief };
}

export function toJsonText(value: unknown): string | undefined {
  return value === undefined ? undefined : JSON.stringify(value, undefined, 2);
}
