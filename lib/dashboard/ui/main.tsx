import { render, type VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Overview } from './overview/overview.js';
import { Icon } from './shared/icon.js';
import { Link, useQuery } from './shared/router.js';
import { LOCAL_ZONE, Zone } from './shared/time.js';
import { TaskPage } from './task/task-page.js';

function App(): VNode {
  const query = useQuery();
  const [zone, setZone] = useState(LOCAL_ZONE);
  const key = query.get('task');
  return (
    <Zone.Provider value={zone}>
      <header class="top">
        <Link to={{}} class="brand">
          <Icon name="clock" /> Tasks
        </Link>
        <span class="host muted">{location.host}</span>
        {LOCAL_ZONE === 'UTC' ? (
          <span class="muted">Times in UTC</span>
        ) : (
          <label class="muted">
            Times in{' '}
            <select value={zone} onChange={(event) => setZone(event.currentTarget.value)}>
              <option>{LOCAL_ZONE}</option>
              <option>UTC</option>
            </select>
          </label>
        )}
      </header>
      <main>
        {key === null ? <Overview query={query} /> : <TaskPage key={key} taskKey={key} query={query} />}
      </main>
    </Zone.Provider>
  );
}

render(<App />, document.getElementById('app')!);
