import type { ComponentChildren, JSX } from 'preact';
import { useState } from 'preact/hooks';
import { number } from './format.js';

interface PagerProps {
  readonly children: ComponentChildren;
  readonly previous: (() => void) | undefined;
  readonly next: (() => void) | undefined;
}

/** `disabled` would drop the keyboard's focus at the last page. */
export function Pager({ children, previous, next }: PagerProps): JSX.Element {
  return (
    <div class="pager">
      <span>{children}</span>
      <button type="button" aria-disabled={!previous} onClick={previous}>
        Previous
      </button>
      <button type="button" aria-disabled={!next} onClick={next}>
        Next
      </button>
    </div>
  );
}

/** Shows a long list a page at a time. A new `filter` goes back to the first. */
export function usePaged<T>(all: readonly T[], size: number, filter = ''): [readonly T[], JSX.Element | false] {
  const [wanted, setWanted] = useState({ filter, page: 0 });
  const last = Math.max(Math.ceil(all.length / size) - 1, 0);
  const page = wanted.filter === filter ? Math.min(wanted.page, last) : 0;
  const shown = all.slice(page * size, (page + 1) * size);
  const to = (next: number): (() => void) | undefined =>
    next >= 0 && next <= last ? () => setWanted({ filter, page: next }) : undefined;
  const pager = last > 0 && (
    <Pager previous={to(page - 1)} next={to(page + 1)}>
      {number(page * size + 1)}–{number(page * size + shown.length)} of {number(all.length)}
    </Pager>
  );
  return [shown, pager];
}
