// All that says where you are is in the query, so each screen has a URL and the server needs one route.
import type { AnchorHTMLAttributes, ComponentChildren, VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';

export type Place = Record<string, string | undefined>;

function hrefOf(place: Place): string {
  const query = new URLSearchParams(
    Object.entries(place).filter((entry): entry is [string, string] => !!entry[1]),
  );
  return query.size > 0 ? `?${query}` : location.pathname;
}

export function navigate(place: Place, how: 'pushState' | 'replaceState' = 'pushState'): void {
  history[how](null, '', hrefOf(place));
  dispatchEvent(new PopStateEvent('popstate'));
}

export function useQuery(): URLSearchParams {
  const [search, setSearch] = useState(location.search);
  useEffect(() => {
    const follow = (): void => setSearch(location.search);
    addEventListener('popstate', follow);
    return () => removeEventListener('popstate', follow);
  }, []);
  return new URLSearchParams(search);
}

type LinkProps = { to: Place; class?: string; children: ComponentChildren } & Pick<
  AnchorHTMLAttributes,
  'aria-current'
>;

export function Link({ to, ...rest }: LinkProps): VNode {
  const follow = (event: MouseEvent): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(to);
    scrollTo(0, 0);
  };
  return <a href={hrefOf(to)} onClick={follow} {...rest} />;
}

/** Takes the focus as its screen opens, as a page load would have, for keyboards and screen readers. */
export function Heading({ title, children }: { title: string; children: ComponentChildren }): VNode {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), []);
  useEffect(() => {
    document.title = title;
  }, [title]);
  return (
    <h1 ref={heading} tabIndex={-1}>
      {children}
    </h1>
  );
}
