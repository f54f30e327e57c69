import type { ComponentChildren, VNode } from 'preact';
import type { ChangeView, ScheduleView } from '../../views/view.types.js';
import type { Place } from '../shared/address.js';
import { RunLink } from '../shared/link.js';
import { Time } from '../shared/time.js';
import { Empty, Fact, Table } from '../shared/widgets.js';

const ACTIONS: Record<ChangeView['action'], string> = {
  pause: 'Paused',
  resume: 'Resumed',
  trigger: 'Triggered',
  retry: 'Retried',
  cancel: 'Cancelled a run',
  reschedule: 'Overrode the schedule',
  resetSchedule: 'Reset the schedule',
  schedule: 'Edited',
  unschedule: 'Deleted',
  remove: 'Removed',
  repair: 'Repaired',
};

function inWords({ words, cron, timeZone }: ScheduleView): string {
  return cron === undefined ? words : `${words} (${timeZone})`;
}

function detailsOf({ details }: ChangeView, key: string): ComponentChildren[] {
  const { runId, scheduledAt, shards, from, to, handler, at, cronOverride } = details;
  const parts = [
    runId && <RunLink run={{ id: runId, key }}>The run</RunLink>,
    scheduledAt && ['for the tick of ', <Time key="tick" at={scheduledAt} />],
    shards && `shards ${shards.join(', ')}`,
    handler && `Handler ${handler}`,
    from && `From: ${inWords(from)}`,
    to && `${from ? 'To: ' : ''}${inWords(to)}`,
    at && ['once at ', <Time key="at" at={at} />],
    cronOverride && <code>{cronOverride}</code>,
  ];
  return parts.filter(Boolean).flatMap((part, index) => (index > 0 ? [' · ', part] : [part]));
}

/** Who did what, and why. */
export function Changes({ changes, place }: { changes: ChangeView[]; place: Place }): VNode {
  if (changes.length === 0) {
    return (
      <Empty title={place.before ? 'No change is older than that' : 'No change is recorded'}>
        <p>Each pause, trigger, cancel and edit is kept for a year, unless the history option is off.</p>
      </Empty>
    );
  }
  return (
    <Table label="Changes" class="changes" columns={['When', 'What', 'Who', 'Why']}>
      {changes.map((change) => {
        const { id, at, action, by, reason, instanceId, details } = change;
        const notes = detailsOf(change, place.task!);
        return (
          <tr key={id}>
            <th scope="row">
              <Time at={at} />
            </th>
            <td class="wide">
              <Fact note={notes.length > 0 && notes}>
                {details.result === 'created' ? 'Created' : (ACTIONS[action] ?? action)}
              </Fact>
            </td>
            <td data-label="Who">
              <Fact note={`${details.editedInSql ? 'noticed by' : 'through'} ${instanceId}`}>
                {by ?? <span class="muted">{details.editedInSql ? 'An edit in SQL' : 'Not named'}</span>}
              </Fact>
            </td>
            <td data-label="Why">{reason}</td>
          </tr>
        );
      })}
    </Table>
  );
}
