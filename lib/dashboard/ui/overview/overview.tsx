import type { VNode } from 'preact';
import type { OverviewView } from '../../views/view.types.js';
import { ConnectionAlert, Freshness } from '../shared/connection.js';
import { number, plural } from '../shared/format.js';
import { Heading, Link, type Place } from '../shared/router.js';
import { useLive } from '../shared/use-live.js';
import { Empty } from '../shared/widgets.js';
import { TaskTable } from './task-table.js';
import { Toolbar } from './toolbar.js';

const EXAMPLE = `@ExclusiveCron('daily-mail', { cron: '0 5 * * *' })
async sendMail() {}`;

function headline({ all, trouble }: OverviewView['totals']): string {
  if (all === 0) return 'Tasks';
  if (trouble === 0) return `${plural(all, 'task')}, none in trouble`;
  return `${number(trouble)} of ${plural(all, 'task')} ${trouble === 1 ? 'needs' : 'need'} attention`;
}

export function Overview({ query }: { query: URLSearchParams }): VNode {
  const live = useLive<OverviewView>(`overview?${query}`);
  const { view, error } = live;
  const trouble = view?.totals.trouble;
  return (
    <>
      <div class="title">
        <Heading title={trouble ? `(${trouble}) Tasks` : 'Tasks'}>
          {view && !error ? headline(view.totals) : 'Tasks'}
        </Heading>
        <Freshness live={live} />
      </div>
      <ConnectionAlert live={live} />
      {view ? (
        <Tasks view={view} place={Object.fromEntries(query)} />
      ) : (
        !error && <p class="muted">Loading…</p>
      )}
    </>
  );
}

function Tasks({ view, place }: { view: OverviewView; place: Place }): VNode {
  if (view.totals.all === 0) {
    return (
      <div class="card">
        <Empty title="No tasks yet">
          <p>Put the decorator on a method of any provider, and restart the app.</p>
          <pre>{EXAMPLE}</pre>
          <p>
            Already done? Check that this app uses the same database and table prefix as the one with the
            jobs.
          </p>
        </Empty>
      </div>
    );
  }
  return (
    <>
      <Toolbar place={place} counts={view.counts} />
      <div class="card">
        {view.tasks.length > 0 ? (
          <TaskTable tasks={view.tasks} now={view.now} />
        ) : (
          <Empty title="No task matches">
            <Link to={{}}>Show all tasks</Link>
          </Empty>
        )}
      </div>
      <Pages view={view} place={place} />
    </>
  );
}

function Pages({ view, place }: { view: OverviewView; place: Place }): VNode | null {
  const { page, pageSize, tasks, matches } = view;
  if (matches <= pageSize) return null;
  const skipped = (page - 1) * pageSize;
  return (
    <nav class="pages" aria-label="Pages of tasks">
      <span class="muted">
        {number(skipped + 1)}–{number(skipped + tasks.length)} of {number(matches)}
      </span>
      {page > 1 && (
        <Link class="button" to={{ ...place, page: String(page - 1) }}>
          Previous
        </Link>
      )}
      {page * pageSize < matches && (
        <Link class="button" to={{ ...place, page: String(page + 1) }}>
          Next
        </Link>
      )}
    </nav>
  );
}
