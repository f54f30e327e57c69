import type { VNode } from 'preact';
import { useContext } from 'preact/hooks';
import type { View } from '../../views/view.types.js';
import type { ApiError } from './api.js';
import { timeIn } from './format.js';
import { Icon } from './icon.js';
import { Time, Zone } from './time.js';
import type { Live } from './use-live.js';

function describe({ status, code }: ApiError): [title: string, advice: string] {
  if (code === 'STORE_UNAVAILABLE') {
    return [
      'The store is unreachable',
      'No task starts on an instance that cannot reach it. This page keeps trying.',
    ];
  }
  if (status === 401 || status === 403) return ['You are not signed in', 'Reload the page to sign in.'];
  if (status === 400) return ['This address is not valid', 'Go back to all tasks.'];
  return ['The app is not answering', 'Tasks may still be running. This page keeps trying.'];
}

/** Says why the page is out of date, and by how much. */
export function ConnectionAlert({ live: { error, view } }: { live: Live<View> }): VNode | null {
  if (!error) return null;
  const [title, advice] = describe(error);
  return (
    <div class="alert bad" role="alert">
      <Icon name="warning" />
      <div>
        <strong>{title}</strong>
        <p>
          {advice}{' '}
          {view && (
            <>
              What you see is from <Time at={view.now} />.
            </>
          )}
        </p>
        <p class="note">{error.message}</p>
      </div>
    </div>
  );
}

export function Freshness({ live: { error, view } }: { live: Live<View> }): VNode | null {
  const zone = useContext(Zone);
  if (!view) return null;
  return (
    <span class="freshness muted">
      {view.readOnly && <span class="tag">Read-only</span>} {error ? 'Not updated since' : 'Updated'}{' '}
      {timeIn(zone, view.now, { date: false })}
    </span>
  );
}
