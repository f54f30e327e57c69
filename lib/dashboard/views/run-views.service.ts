import { Inject, Injectable } from '@nestjs/common';
import type { RunRecord } from '../../core/run.types.js';
import type { Schedule, TaskInfo } from '../../core/task.types.js';
import { TaskManager } from '../../nest/services/task-manager.service.js';
import { StoredTaskAccess } from '../api/stored-task-access.service.js';
import { unknownRun } from '../http/refusal.js';
import { listedTicks, madeUpTicks, scheduledTicks } from './gap-ticks.js';
import { HistoryWalk } from './history-walk.js';
import { type Dated, madeFrom } from './shared-read.js';
import { Snapshots } from './snapshots.service.js';
import { summarize, toJsonText, toRunData, toRunLine } from './summaries.js';
import type { Content, GapTick, GapTicks, RunDetails, RunView } from './view.types.js';

/** A run's own page, and the same details for a row that is open in the history. */
@Injectable()
export class RunViews {
  constructor(
    @Inject(TaskManager) private readonly tasks: TaskManager,
    @Inject(Snapshots) private readonly snapshots: Snapshots,
    @Inject(StoredTaskAccess) private readonly access: StoredTaskAccess,
  ) {}

  async run(query: URLSearchParams): Promise<Dated<Content<RunView>>> {
    const id = query.get('run') ?? '';
    const [problems, started] = await Promise.all([this.snapshots.problems(), this.tasks.getRun(id)]);
    const key = started?.key ?? query.get('task');
    const found = key ? await this.tasks.get(key) : undefined;
    const task = found && summarize(this.access.visibleTask(found), problems.value);
    const pending = started ? undefined : task?.pending?.find((it) => it.id === id);
    if (pending) return madeFrom([problems], { key: key!, task, pending, attempts: [] });

    // It may have started between the two reads. With the history off, only the task's row knows of it.
    const run =
      started ?? (await this.tasks.getRun(id)) ?? [task?.running, task?.lastRun].find((it) => it?.id === id);
    if (!run) throw unknownRun(id);
    const walk = new HistoryWalk(this.tasks, run.key);
    const details = await this.details(run, found, walk, query);
    const attempts = await this.attempts(run, walk);
    return madeFrom([problems], { key: run.key, task, details, attempts: attempts.map(toRunLine) });
  }

  async details(
    whole: RunRecord,
    task: TaskInfo | undefined,
    walk: HistoryWalk,
    query: URLSearchParams,
  ): Promise<RunDetails> {
    const run = await this.visible(whole);
    const found = run.causedBy === undefined ? undefined : await this.tasks.getRun(run.causedBy);
    const cause = found && (await this.visible(found));
    const from = Number(query.get('ticks')) || undefined;
    return {
      run: toRunData(run),
      input: toJsonText(run.input === undefined ? cause?.result : run.input),
      hasHiddenData:
        run.input !== whole.input || run.result !== whole.result || cause?.result !== found?.result,
      gap: run.status === 'skipped' ? await this.gapTicks(run, task, walk, from) : undefined,
      cause: cause && toRunLine(cause),
      shards: run.shards ? (await this.tasks.getShards(run.id)).map(toRunLine) : [],
    };
  }

  private async visible(run: RunRecord): Promise<RunRecord> {
    return (await this.access.visibleRuns([run]))[0]!;
  }

  private async attempts(run: RunRecord, walk: HistoryWalk): Promise<RunRecord[]> {
    if (run.shardOf !== undefined)
      return (await this.tasks.getShards(run.shardOf)).filter(
        ({ shard }) => shard?.index === run.shard?.index,
      );
    if (run.retryOf === undefined && ['running', 'succeeded', 'skipped'].includes(run.status)) return [run];

    const attempts = [run];
    // Newest first, so this meets the run itself, and then each attempt before it.
    let hasMet = false;
    await walk.find((each) => {
      hasMet ||= each.id === run.id;
      if (each.id === attempts[0]!.retryOf) attempts.unshift(each);
      return hasMet && attempts[0]!.retryOf === undefined;
    });
    for (const each of walk.records.toReversed())
      if (each.retryOf === attempts.at(-1)!.id) attempts.push(each);
    return attempts;
  }

  private async gapTicks(
    gap: RunRecord,
    task: TaskInfo | undefined,
    walk: HistoryWalk,
    from?: number,
  ): Promise<GapTicks> {
    await walk.find(({ id }) => id === gap.id);
    const madeUp = madeUpTicks(gap, walk.records);
    const ticks =
      task?.follows === undefined
        ? (scheduledTicks(gap, await this.schedulesOf(gap.key, task), from) ?? listedTicks(gap, [], from))
        : listedTicks(gap, await this.successesOf(task.follows, gap), from);
    const list = ticks.list.map((tick) => {
      const run = madeUp.get(tick.at.getTime());
      return { ...tick, madeUpBy: run && toRunLine(run) };
    });
    return { ...ticks, list };
  }

  /** Those that it has, and those that it had before its latest changes. */
  private async schedulesOf(key: string, task: TaskInfo | undefined): Promise<Schedule[]> {
    const earlier = (await this.tasks.changes(key)).flatMap(({ details }) => [
      details.from,
      details.schedule,
    ]);
    return [task?.schedule, task?.declaredSchedule, ...earlier].filter(Boolean) as Schedule[];
  }

  private async successesOf(upstream: string, gap: RunRecord): Promise<GapTick[]> {
    const walk = new HistoryWalk(this.tasks, upstream);
    await walk.find(({ startedAt }) => startedAt < gap.scheduledAt!);
    const successes = walk.records.filter(
      ({ status, startedAt, scheduledAt = startedAt }) =>
        status === 'succeeded' && scheduledAt <= (gap.until ?? gap.scheduledAt!),
    );
    return (await this.access.visibleRuns(successes)).map((run) => ({
      at: run.scheduledAt ?? run.startedAt,
      input: toJsonText(run.result),
    }));
  }
}
