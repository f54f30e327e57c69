import type { VNode } from 'preact';
import type { ItemCounts, RunOrigin, RunStatus, ShardCounts } from '../../../core/run.types.js';
import type { RunDetails } from '../../views/view.types.js';
import { duration, number, plural } from '../../words/amounts.js';
import { elapsedMs, statusLook } from '../../words/status.js';
import { RunLink } from '../shared/link.js';
import { Time } from '../shared/time.js';
import { Fact, FactList } from '../shared/widgets.js';

const ORIGINS: Record<RunOrigin, string> = {
  tick: 'Its schedule',
  trigger: 'A trigger',
  call: 'A direct call',
  follow: 'A run of its upstream, which has been pruned',
  'keep-running': 'The task keeps running',
  broadcast: 'A broadcast',
};

export function itemsInWords({ succeeded, failed }: ItemCounts): string {
  return `${plural(succeeded, 'item')} done${failed ? `, ${number(failed)} failed` : ''}`;
}

export function shardsInWords(counts: ShardCounts): string {
  const parts = Object.entries(counts).map(
    ([status, count]) => `${count} ${statusLook(status as RunStatus).label.toLowerCase()}`,
  );
  return `Shards: ${parts.join(', ')}`;
}

export function RunFacts({
  details: { run, cause },
  now,
  ...rest
}: {
  details: RunDetails;
  now: Date;
  class?: string;
}): VNode {
  const time = (at?: Date): VNode | undefined => at && <Time at={at} />;
  if (run.status === 'skipped') {
    const facts = {
      'First tick': time(run.scheduledAt),
      'Last tick': time(run.until),
      'Recorded by': run.instanceId,
    };
    return <FactList {...rest} facts={facts} />;
  }
  const facts = {
    Started: time(run.startedAt),
    Duration: (
      <Fact note={run.finishedAt && <>until {time(run.finishedAt)}</>}>{duration(elapsedMs(run, now))}</Fact>
    ),
    Instance: !run.shards && run.instanceId,
    Attempt: !run.shards && run.attempt,
    'Started by': cause ? (
      <Fact note={time(cause.startedAt)}>
        <RunLink run={cause} class="key">
          A run of {cause.key}
        </RunLink>
      </Fact>
    ) : (
      run.origin && (ORIGINS[run.origin] ?? run.origin)
    ),
    Tick: time(run.scheduledAt),
    Items: run.items && itemsInWords(run.items),
    Id: <code>{run.id}</code>,
  };
  return <FactList {...rest} facts={facts} />;
}
