import type { ComponentChildren, JSX } from 'preact';
import { useState } from 'preact/hooks';
import { usePaged } from './paging.js';

export interface Column<Row> {
  readonly title: string;
  /** `figure` aligns it right, `minor` hides it in a narrow window, and `wide` takes the spare room. */
  readonly class?: string;
  cell(row: Row): ComponentChildren;
  /** Lets the user sort by it, the largest first. */
  readonly rank?: (row: Row) => number;
}

interface Props<Row> {
  readonly columns: readonly Column<Row>[];
  readonly rows: readonly Row[];
  keyOf(row: Row, index: number): string;
  readonly pageSize: number;
  readonly filter?: string;
  /** The title of the column that it is sorted by at first. Default: the order of `rows`. */
  readonly order?: string | undefined;
}

export function Table<Row>({ columns, rows, keyOf, pageSize, filter = '', order }: Props<Row>): JSX.Element {
  const [sortedBy, sortBy] = useState(order);
  const rank = columns.find(({ title }) => title === sortedBy)?.rank;
  const sorted = rank ? rows.toSorted((a, b) => rank(b) - rank(a)) : rows;
  const [shown, pager] = usePaged(sorted, pageSize, `${sortedBy}\n${filter}`);
  return (
    <>
      <div class="scroller">
        <table>
          <thead>
            <tr>
              {columns.map(({ title, class: kind, rank: isRanked }) => (
                <th key={title} scope="col" class={kind} aria-sort={title === sortedBy ? 'descending' : undefined}>
                  {isRanked ? (
                    <button type="button" class="plain" onClick={() => sortBy(title === sortedBy ? undefined : title)}>
                      {title}
                    </button>
                  ) : (
                    title
                  )}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map((row, index) => (
              <tr key={keyOf(row, index)}>
                {columns.map((column) => (
                  <td key={column.title} class={column.class}>
                    {column.cell(row)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {pager}
    </>
  );
}

/** A figure that recedes when it is zero, so that the eye finds the others. */
export function Amount({ children }: { readonly children: string }): JSX.Element {
  return <span class={/[1-9]/.test(children) ? undefined : 'faint'}>{children}</span>;
}
