import type { VNode } from 'preact';
import type { RunDetails, RunView } from '../../views/view.types.js';
import { explain } from '../../words/reasons.js';
import { runLook, WAITING } from '../../words/status.js';
import { CancelButton } from '../actions/action-bar.js';
import { BackToList, Screen } from '../frame/screen.js';
import { PendingTable } from '../lists/pending-table.js';
import { GapTickList } from '../task/gap-tick-list.js';
import type { Place } from '../shared/address.js';
import { RunLink, TaskLink } from '../shared/link.js';
import { useLive } from '../shared/use-live.js';
import { Badge, Callout, Section } from '../shared/widgets.js';
import { Attempts } from './attempts.js';
import { ErrorTree } from './error-tree.js';
import { Log } from './log.js';
import { ProgressCard } from './progress.js';
import { RunAgainButton } from './run-actions.js';
import { RunFacts } from './run-facts.js';
import { Shards } from './shards.js';

export function RunPage({ place }: { place: Place }): VNode {
  const live = useLive<RunView>('run', place);
  const key = live.view?.key ?? place.task;
  const run = live.view?.details?.run;
  const what = run?.shard ? `Shard ${run.shard.index}` : 'Run';
  const heading = key === undefined ? what : `${what} of ${key}`;
  const crumbs = (
    <>
      <BackToList />
      {key !== undefined && <TaskLink taskKey={key} />}
      {run?.shardOf && <RunLink run={{ id: run.shardOf, key: run.key }}>The whole run</RunLink>}
    </>
  );
  return (
    <Screen
      live={live}
      title={`${heading} · Tasks`}
      crumbs={crumbs}
      heading={<span class="key">{heading}</span>}
      badge={<Badge look={run ? runLook(run) : WAITING} />}
    >
      {(view) =>
        view.details ? (
          <Started view={view} details={view.details} place={place} />
        ) : (
          <div class="card">
            <PendingTable tasks={[{ ...view.task!, pending: [view.pending!] }]} view={view} />
          </div>
        )
      }
    </Screen>
  );
}

function Started({ view, details, place }: { view: RunView; details: RunDetails; place: Place }): VNode {
  const { run, gap } = details;
  const { task, now } = view;
  const [look, why] = [runLook(run), explain(run)];
  const retries = task?.pending?.filter(({ retryOf }) => view.attempts.some(({ id }) => id === retryOf));
  return (
    <>
      <div class="actions" role="group" aria-label="Actions">
        {run.status === 'running' && run.origin !== 'broadcast' && !view.readOnly && (
          <CancelButton run={run} />
        )}
        <RunAgainButton details={details} task={task} view={view} />
      </div>
      {why && (
        <Callout tone={look.tone} icon={look.icon}>
          <div class="clamped">{why}</div>
        </Callout>
      )}
      {run.outlivedLease && (
        <Callout tone="warn" icon="warning">
          The job went on after its key was free, so another run may have overlapped it.
        </Callout>
      )}
      {run.progress && <ProgressCard run={run} progress={run.progress} now={now} />}
      <RunFacts class="card facts" details={details} now={now} />
      {gap && (
        <div class="card padded">
          <GapTickList gap={gap} task={task} view={view} place={place} />
        </div>
      )}
      {run.shards && <Shards details={details} view={view} />}
      {run.error && (
        <Section title="Error">
          <div class="card padded">
            <ErrorTree error={run.error} />
          </div>
        </Section>
      )}
      <Data details={details} />
      {view.attempts.length > 1 && <Attempts attempts={view.attempts} currentId={run.id} now={now} />}
      {task && !!retries?.length && (
        <Section title="Next attempt">
          <div class="card">
            <PendingTable tasks={[{ ...task, pending: retries }]} view={view} />
          </div>
        </Section>
      )}
      {!run.shards && !gap && <Log run={run} answeredAt={now} />}
    </>
  );
}

function Data({ details: { run, input, hasHiddenData } }: { details: RunDetails }): VNode {
  const given = Object.entries({ Input: input, Result: run.result }).filter(([, text]) => text !== undefined);
  return (
    <div class="data">
      {given.map(([title, text]) => (
        <Section key={title} title={title}>
          <pre tabIndex={0}>{text}</pre>
        </Section>
      ))}
      {hasHiddenData && (
        <p class="note">Its input or result is hidden, since this dashboard has no editStoredTasks.</p>
      )}
    </div>
  );
}
