import { Inject, Injectable } from '@nestjs/common';
import { isTaskLockError } from '../../core/task-lock.error.js';
import type { Schedule, TaskChange, TaskInfo } from '../../core/task.types.js';
import { TaskManager } from '../../nest/services/task-manager.service.js';
import { StoredTaskAccess } from '../api/stored-task-access.service.js';
import { unknownTask } from '../http/refusal.js';
import { readHistoryPage } from './history-page.js';
import { HistoryWalk } from './history-walk.js';
import { RunViews } from './run-views.service.js';
import { toScheduleView } from './schedule-view.js';
import { type Dated, madeFrom } from './shared-read.js';
import { Snapshots } from './snapshots.service.js';
import { summarize } from './summaries.js';
import type { ChangeView, Content, HistoryPage, PreviewView, TaskView } from './view.types.js';

const CHANGES_PER_PAGE = 30;
const NO_RUNS: HistoryPage = { runs: [], madeUp: {} };

function toChangeView({ details: { from, to, schedule, ...details }, ...change }: TaskChange): ChangeView {
  const schedules = {
    from: toScheduleView(from as Schedule),
    to: toScheduleView((to ?? schedule) as Schedule),
  };
  return { ...change, details: { ...details, ...schedules } };
}

/** A task's own page. */
@Injectable()
export class TaskViews {
  constructor(
    @Inject(TaskManager) private readonly tasks: TaskManager,
    @Inject(Snapshots) private readonly snapshots: Snapshots,
    @Inject(StoredTaskAccess) private readonly access: StoredTaskAccess,
    @Inject(RunViews) private readonly runs: RunViews,
  ) {}

  async task(query: URLSearchParams): Promise<Dated<Content<TaskView>>> {
    const key = query.get('task') ?? '';
    const before = query.get('before') || undefined;
    const showsChanges = query.get('runs') === 'changes';
    const walk = new HistoryWalk(this.tasks, key);
    const request = {
      before,
      date: Date.parse(query.get('date') ?? '') || undefined,
      unsuccessfulOnly: query.get('runs') === 'unsuccessful',
    };
    const [task, problems, history, changes] = await Promise.all([
      this.tasks.get(key),
      this.snapshots.problems(),
      showsChanges ? NO_RUNS : readHistoryPage(walk, request),
      showsChanges ? this.changes(key, before) : undefined,
    ]);
    if (!task && walk.records.length === 0 && (await this.tasks.changes(key, { limit: 1 })).length === 0)
      throw unknownTask(key);

    const openId = query.get('open');
    const open =
      openId && (walk.records.find(({ id }) => id === openId) ?? (await this.tasks.getRun(openId)));
    return madeFrom([problems], {
      ...history,
      task: task && summarize(this.access.visibleTask(task), problems.value),
      chain: (await this.chainOf(task)).map((each) =>
        summarize({ ...each, input: undefined }, problems.value),
      ),
      opened: open && open.key === key ? await this.runs.details(open, task, walk, query) : undefined,
      changes,
    });
  }

  /** A half-typed schedule is no failed request, so its problem is part of the answer. */
  preview(query: URLSearchParams): PreviewView {
    const schedule: Schedule = query.has('everyMs')
      ? { everyMs: Number(query.get('everyMs')) }
      : { cron: query.get('cron') ?? '', timeZone: query.get('timeZone') ?? undefined };
    const bounds = { startAt: query.get('startAt') ?? undefined, endAt: query.get('endAt') ?? undefined };
    try {
      return {
        ticks: this.tasks.previewSchedule({ ...schedule, ...bounds }),
        schedule: toScheduleView(schedule),
      };
    } catch (error) {
      if (!isTaskLockError(error)) throw error;
      return { ticks: [], problem: error.message };
    }
  }

  private async changes(key: string, before?: string): Promise<TaskView['changes']> {
    const read = await this.tasks.changes(key, { limit: CHANGES_PER_PAGE + 1, before });
    const list = read.slice(0, CHANGES_PER_PAGE).map(toChangeView);
    return { list, older: read.length > list.length ? list.at(-1)!.id : undefined };
  }

  private async chainOf(task: TaskInfo | undefined): Promise<TaskInfo[]> {
    const keys = new Set([task?.follows ?? [], task?.followedBy ?? []].flat());
    const found = await Promise.all([...keys].map((key) => this.tasks.get(key)));
    return found.filter((each) => each !== undefined);
  }
}
