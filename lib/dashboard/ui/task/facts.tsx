import type { VNode } from 'preact';
import type { RunRecord } from '../../../core/run.types.js';
import type { TaskSummary, View } from '../../views/view.types.js';
import { duration, relative } from '../../words/amounts.js';
import { reasonsOf } from '../../words/reasons.js';
import { elapsedMs } from '../../words/status.js';
import { abilitiesOf } from '../actions/abilities.js';
import { ActionButton } from '../actions/action-button.js';
import { ResetDialog } from '../actions/confirmations.js';
import { Link, RunLink } from '../shared/link.js';
import { NextRunFact, progressInWords, ScheduleFact } from '../shared/task-facts.js';
import { Time } from '../shared/time.js';
import { Callout, Fact, FactList } from '../shared/widgets.js';

export function Troubles({ task }: { task: TaskSummary }): VNode | null {
  const reasons = reasonsOf(task);
  if (reasons.length === 0) return null;
  return (
    <Callout tone="bad" icon="warning">
      {reasons.map(({ title, text, runId }) => (
        <p key={title}>
          <strong>{title}</strong>
          {text} {runId && <RunLink run={{ id: runId, key: task.key }}>Open that run</RunLink>}
        </p>
      ))}
    </Callout>
  );
}

export function Facts({ task, view }: { task: TaskSummary; view: View }): VNode {
  const { running, lastSuccessAt, handler, input, startAt, endAt, jitterMs = 0 } = task;
  // An override that was mistyped in SQL is not in force, but still wants clearing.
  const hasOverride = task.overridden || task.problems.some(({ code }) => code === 'BAD_OVERRIDE');
  const facts = {
    Schedule: <ScheduleFact task={task} />,
    [task.kind === 'stored' ? 'As stored' : 'In the code']: hasOverride && (
      <>
        <ScheduleFact task={task} declared />
        {abilitiesOf(task, view).reset && (
          <ActionButton class="link" dialog={<ResetDialog task={task} />}>
            Reset to this
          </ActionButton>
        )}
      </>
    ),
    From: startAt && <Time at={startAt} />,
    Until: endAt && <Time at={endAt} />,
    Jitter: jitterMs > 0 && `Up to ${duration(jitterMs)}`,
    Handler: handler && (
      <Fact note={task.options?.enabled === false && 'Not enabled: runs only when triggered'}>
        <Link to={{ view: 'stored', handler }}>{handler}</Link>
      </Fact>
    ),
    Shards: task.shards,
    'Next run': <NextRunFact task={task} now={view.now} />,
    'Held by': running ? <Holder run={running} now={view.now} /> : <span class="muted">Nobody</span>,
    'Last success': lastSuccessAt ? (
      <Fact note={<Time at={lastSuccessAt} />}>{relative(lastSuccessAt, view.now)}</Fact>
    ) : (
      <span class="muted">Never</span>
    ),
    Input: input && <pre tabIndex={0}>{input}</pre>,
  };
  return <FactList class="card facts" facts={facts} />;
}

function Holder({ run, now }: { run: RunRecord; now: Date }): VNode {
  const notes = [
    `for ${duration(elapsedMs(run, now))}`,
    run.progress ? progressInWords(run.progress) : `attempt ${run.attempt}`,
  ];
  return (
    <Fact note={notes.join(', ')}>
      <RunLink run={run} class="live">
        {run.shards ? 'Its shards' : run.instanceId}
      </RunLink>
    </Fact>
  );
}
