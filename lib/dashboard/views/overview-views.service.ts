import { Inject, Injectable } from '@nestjs/common';
import type { TaskInfo } from '../../core/task.types.js';
import { fitsInKey } from '../../core/options/values.js';
import { TaskManager } from '../../nest/services/task-manager.service.js';
import { inBatches, sortInBatches } from './long-lists.js';
import { Search } from './search.js';
import { type Dated, madeFrom } from './shared-read.js';
import { readProblems, Snapshots } from './snapshots.service.js';
import { isFailing, summarize, summarizeHandlers } from './summaries.js';
import type { Content, HandlerSummary, OverviewFilter, OverviewView, TaskSummary } from './view.types.js';

const PAGE_SIZE = 50;
/** An app that locks a key for each order has far more, and they get a list of their own. */
const MAX_LOCKS = 200;
const FILTERS: OverviewFilter[] = ['all', 'trouble', 'running', 'paused'];

const keyOrder = new Intl.Collator('en', { numeric: true });

interface Snapshot {
  /** The declared tasks, some locks, and the stored tasks that have a problem of their own. Trouble is first. */
  tasks: TaskSummary[];
  handlers: HandlerSummary[];
  hasMoreLocks: boolean;
}

/** Running tasks get no rank of their own: their rows would jump about under the pointer. */
function rank(task: TaskSummary): number {
  if (task.inTrouble) return 0;
  return task.paused ? 1 : 2;
}

function passes(task: TaskSummary, filter: OverviewFilter): boolean {
  return filter === 'all' || Boolean(filter === 'trouble' ? task.inTrouble : task[filter]);
}

function countIn(handler: HandlerSummary, filter: OverviewFilter): number {
  const { tasks, failed, problems } = handler;
  if (filter !== 'trouble') return filter === 'all' ? tasks : handler[filter];
  if (problems.some(({ code }) => code === 'NO_INSTANCE')) return tasks;
  return Math.max(failed, problems.length);
}

/** A stored task that has a row of its own may already be in its handler's counts. */
function count(tasks: TaskSummary[], handlers: HandlerSummary[]): Record<OverviewFilter, number> {
  const byName = new Map<string | undefined, HandlerSummary>(handlers.map((it) => [it.name, it]));
  const isCounted = (task: TaskSummary, filter: OverviewFilter): boolean =>
    byName.has(task.handler) &&
    (filter !== 'trouble' || isFailing(task) || task.problems.some(({ handler }) => handler !== undefined));
  const counts = FILTERS.map((filter) => [
    filter,
    tasks.filter((task) => passes(task, filter) && !isCounted(task, filter)).length +
      handlers.reduce((sum, handler) => sum + countIn(handler, filter), 0),
  ]);
  return Object.fromEntries(counts) as Record<OverviewFilter, number>;
}

/** Stored tasks are only counted here, so that its cost to the app does not grow with them. */
@Injectable()
export class OverviewViews {
  constructor(
    @Inject(TaskManager) private readonly tasks: TaskManager,
    @Inject(Snapshots) private readonly snapshots: Snapshots,
  ) {}

  async overview(query: URLSearchParams): Promise<Dated<Content<OverviewView>>> {
    const text = query.get('search')?.trim() ?? '';
    const search = new Search(text);
    const snapshot = await this.snapshots.shared('overview', () => this.read());
    const all = snapshot.value;
    const handlers = all.handlers.filter((handler) => search.findsHandler(handler));
    const found = await inBatches(all.tasks, (batch) => batch.filter((task) => search.findsTask(task)));

    const hasUnlisted = all.hasMoreLocks || all.handlers.length > 0;
    const byKey =
      text && hasUnlisted && fitsInKey(text)
        ? await this.snapshots.list({ search: text, limit: PAGE_SIZE + 1 })
        : undefined;
    const listed = new Set(found.map(({ key }) => key));
    const unlisted = (byKey?.value ?? []).filter(
      ({ key, handler }) => !listed.has(key) && !handlers.some(({ name }) => name === handler),
    );
    const tasks = [...found, ...unlisted.map((task) => summarize(task))];

    const filter = FILTERS.find((name) => name === query.get('filter')) ?? 'all';
    const shown = tasks.filter((task) => passes(task, filter));
    const asked = Number.parseInt(query.get('page') ?? '', 10) || 1;
    const page = Math.max(1, Math.min(asked, Math.ceil(shown.length / PAGE_SIZE)));
    return madeFrom([snapshot, byKey], {
      totals: count(all.tasks, all.handlers),
      counts: count(tasks, handlers),
      filter,
      matches: shown.length,
      page,
      pageSize: PAGE_SIZE,
      tasks: shown.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE),
      handlers: handlers.filter((handler) => filter === 'all' || countIn(handler, filter) > 0),
      hasMoreLocks: all.hasMoreLocks,
      hasMoreMatches: unlisted.length > 0 && byKey!.value.length > PAGE_SIZE,
    });
  }

  private async read(): Promise<Snapshot> {
    const [problems, declared, locks, handlers] = await Promise.all([
      readProblems(this.tasks),
      this.tasks.list({ kind: 'declared' }),
      this.tasks.list({ kind: 'lock', limit: MAX_LOCKS + 1 }),
      this.tasks.handlers(),
    ]);
    const hasMoreLocks = locks.length > MAX_LOCKS;
    const tasks = [...declared, ...(hasMoreLocks ? await this.readNotableLocks() : locks)];
    const troubled = await inBatches(tasks, (batch) => batch.filter(({ key }) => problems.has(key)));
    const keys = new Set(troubled.map(({ key }) => key));
    // Adds the stored tasks and unlisted locks that have a problem of their own. `health()` names a bounded number.
    for (const [key, own] of problems) {
      if (key === undefined || keys.has(key) || own.every(({ handler }) => handler !== undefined)) continue;
      const task = await this.tasks.get(key);
      if (task) tasks.push({ ...task, input: undefined });
    }
    const summaries = await inBatches(tasks, (batch) => batch.map((task) => summarize(task, problems)));
    return {
      tasks: await sortInBatches(summaries, (a, b) => rank(a) - rank(b) || keyOrder.compare(a.key, b.key)),
      handlers: summarizeHandlers(handlers, problems),
      hasMoreLocks,
    };
  }

  private async readNotableLocks(): Promise<TaskInfo[]> {
    const locks = new Map<string, TaskInfo>();
    for (const state of ['failed', 'running', 'paused'] as const) {
      for (const lock of await this.tasks.list({ kind: 'lock', state, limit: PAGE_SIZE }))
        locks.set(lock.key, lock);
    }
    return [...locks.values()];
  }
}
