// What both a list and a task's own page say of a task.
import type { VNode } from 'preact';
import type { Progress } from '../../../core/run.types.js';
import type { TaskSummary } from '../../views/view.types.js';
import { number, plural, relative } from '../../words/amounts.js';
import { TaskLink } from './link.js';
import { Time } from './time.js';
import { Fact } from './widgets.js';

/** What starts the task. With `declared`, as it would be with no override. */
export function ScheduleFact({ task, declared }: { task: TaskSummary; declared?: boolean }): VNode {
  const { kind, at, follows } = task;
  const schedule = declared ? task.declaredSchedule : task.schedule;
  if (at) return <Fact note={<Time at={at} />}>Once</Fact>;
  if (task.keepRunning) return <Fact note="On one instance">Keeps running</Fact>;
  if (follows !== undefined) return <Fact note={<TaskLink taskKey={follows} />}>After each success of</Fact>;
  if (!schedule) {
    const notes = {
      stored: 'Runs when triggered',
      lock: 'Runs when called',
      declared: 'Runs when called or triggered',
    };
    return <Fact note={kind && notes[kind]}>No schedule</Fact>;
  }
  const note = schedule.cron && (
    <>
      <code>{schedule.cron}</code> <span class="whole">{schedule.timeZone}</span>
    </>
  );
  return (
    <Fact note={note}>
      {schedule.words} {task.overridden && !declared && <span class="tag">Override</span>}
    </Fact>
  );
}

export function NextRunFact({ task, now }: { task: TaskSummary; now: Date }): VNode {
  const { nextRunAt, overdue, paused, running, skippedTicks, waitingTicks = 0 } = task;
  const skipped = skippedTicks?.reason === 'overlap' ? skippedTicks.count : 0;
  if (running && !paused && skipped + waitingTicks > 0) {
    const [count, fate] = skipped > 0 ? [skipped, 'skipped'] : [waitingTicks, 'waiting'];
    return <Fact note={`${plural(count, 'tick')} ${fate}`}>After this run</Fact>;
  }
  if (!nextRunAt) return <span class="muted">{whyNoNextRun(task, now)}</span>;
  return (
    <Fact note={<Time at={nextRunAt} />}>
      {overdue ? `Due ${relative(nextRunAt, now)}` : dueInWords(nextRunAt, task, now)}
    </Fact>
  );
}

export function dueInWords(dueAt: Date, { running }: TaskSummary, now: Date): string {
  if (dueAt > now) return relative(dueAt, now);
  return running ? 'After this run' : 'Due now';
}

function whyNoNextRun(
  { paused, at, follows, keepRunning, waitingTicks, ended }: TaskSummary,
  now: Date,
): string {
  if (ended && !waitingTicks) return 'None: it has ended';
  const hasHadItsTurn = at !== undefined && at <= now && !waitingTicks;
  if (paused && !hasHadItsTurn) return 'When resumed';
  if (keepRunning) return 'When this run ends';
  return follows === undefined ? 'None planned' : 'After its upstream';
}

export function progressInWords({ done, total }: Progress): string {
  if (!total) return `${number(done)} done`;
  return `${number(done)} of ${number(total)} (${Math.floor((100 * done) / total)}%)`;
}
