import type { VNode } from 'preact';
import type { RunRecord } from '../../../core/run.types.js';
import type { InstanceInfo } from '../../../core/task.types.js';
import type { InstancesView } from '../../views/view.types.js';
import { duration, plural, relative } from '../../words/amounts.js';
import { elapsedMs } from '../../words/status.js';
import { Screen } from '../frame/screen.js';
import type { Place } from '../shared/address.js';
import { Link, RunLink } from '../shared/link.js';
import { progressInWords } from '../shared/task-facts.js';
import { Time } from '../shared/time.js';
import { useLive } from '../shared/use-live.js';
import { Empty, Fact, Section, Table } from '../shared/widgets.js';

export function InstancesPage({ place }: { place: Place }): VNode {
  const live = useLive<InstancesView>('instances', place);
  const count = live.isOld ? undefined : live.view?.instances.length;
  const heading = count ? `${plural(count, 'instance')} ${count === 1 ? 'is' : 'are'} alive` : 'Instances';
  return (
    <Screen live={live} title="Instances · Tasks" heading={heading}>
      {(view) => <Instances view={view} />}
    </Screen>
  );
}

/** After a restart, the name is on two instances until the old one's lease ends. */
function holderOf(run: RunRecord, instances: InstanceInfo[]): InstanceInfo | undefined {
  const named = instances.filter(({ instanceId }) => instanceId === run.instanceId);
  return named.findLast(({ startedAt }) => startedAt <= run.startedAt) ?? named[0];
}

function Instances({ view: { instances, runs, hasMoreRuns, now } }: { view: InstancesView }): VNode {
  const runsOf = (instance?: InstanceInfo): RunRecord[] =>
    runs.filter((run) => holderOf(run, instances) === instance);
  const strays = runsOf(undefined);
  return (
    <>
      <div class="card">
        {instances.length === 0 ? (
          <Empty title="No instance has reported" />
        ) : (
          <Table label="Instances" class="instances" columns={['Instance', 'Started', 'Handlers', 'Running']}>
            {instances.map((instance) => (
              <InstanceRow key={instance.id} instance={instance} runs={runsOf(instance)} now={now} />
            ))}
          </Table>
        )}
      </div>
      <p class="note">
        An instance that died is listed until its lease has ended.{' '}
        {hasMoreRuns && 'More tasks are running than are shown.'}
      </p>
      {strays.length > 0 && (
        <Section title="Running elsewhere">
          <div class="card padded">
            <p class="note">On an instance that is no longer alive.</p>
            <Runs runs={strays} now={now} hasInstance />
          </div>
        </Section>
      )}
    </>
  );
}

function InstanceRow({
  instance,
  runs,
  now,
}: {
  instance: InstanceInfo;
  runs: RunRecord[];
  now: Date;
}): VNode {
  const { instanceId, startedAt, handlers } = instance;
  return (
    <tr>
      <th scope="row" class="name">
        <span class="key">{instanceId}</span>
      </th>
      <td data-label="Started">
        <Fact note={<Time at={startedAt} />}>{relative(startedAt, now)}</Fact>
      </td>
      <td data-label="Handlers">
        <div class="spaced">
          {handlers.map((handler) => (
            <Link key={handler} to={{ view: 'stored', handler }}>
              {handler}
            </Link>
          ))}
        </div>
      </td>
      <td data-label="Running" class="wide">
        {runs.length > 0 ? <Runs runs={runs} now={now} /> : <span class="muted">Nothing</span>}
      </td>
    </tr>
  );
}

function Runs({ runs, now, hasInstance }: { runs: RunRecord[]; now: Date; hasInstance?: boolean }): VNode {
  const about = (run: RunRecord): unknown[] => [
    run.shard && `shard ${run.shard.index}`,
    hasInstance && `on ${run.instanceId}`,
    `for ${duration(elapsedMs(run, now))}`,
    run.progress && progressInWords(run.progress),
  ];
  return (
    <ul>
      {runs.map((run) => (
        <li key={run.id}>
          <RunLink run={run} class="key">
            {run.key}
          </RunLink>{' '}
          <span class="note">{about(run).filter(Boolean).join(', ')}</span>
        </li>
      ))}
    </ul>
  );
}
