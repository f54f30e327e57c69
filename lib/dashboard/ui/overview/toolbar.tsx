import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { TaskFilter } from '../../views/view.types.js';
import { number } from '../shared/format.js';
import { Link, navigate, type Place } from '../shared/router.js';

const TYPING_PAUSE_MS = 150;
const FILTERS: [TaskFilter, string][] = [
  ['all', 'All'],
  ['trouble', 'Trouble'],
  ['running', 'Running'],
  ['paused', 'Paused'],
];

export function Toolbar({ place, counts }: { place: Place; counts: Record<TaskFilter, number> }): VNode {
  const { search = '', filter } = place;
  const field = useRef<HTMLInputElement>(null);
  /** What has been typed and is not in the URL yet. */
  const [draft, setDraft] = useState<string>();

  useEffect(() => {
    if (draft === undefined) return undefined;
    const timer = setTimeout(() => {
      navigate({ search: draft, filter }, 'replaceState');
      setDraft(undefined);
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [draft, filter]);

  useEffect(() => {
    const focusOnSlash = (event: KeyboardEvent): void => {
      if (event.key !== '/' || event.target === field.current) return;
      event.preventDefault();
      field.current?.focus();
    };
    addEventListener('keydown', focusOnSlash);
    return () => removeEventListener('keydown', focusOnSlash);
  }, []);

  return (
    <div class="toolbar">
      <nav class="tabs" aria-label="Filter">
        {FILTERS.map(([name, label]) => (
          <Link
            key={name}
            to={{ search, filter: name === 'all' ? undefined : name }}
            aria-current={name === (filter ?? 'all')}
          >
            {label} <span class="count">{number(counts[name])}</span>
          </Link>
        ))}
      </nav>
      <input
        ref={field}
        type="search"
        aria-label="Search tasks"
        aria-keyshortcuts="/"
        placeholder="Search keys, descriptions, instances"
        value={draft ?? search}
        onInput={(event) => setDraft(event.currentTarget.value)}
      />
    </div>
  );
}
