import type { ComponentChildren, JSX } from 'preact';
import { Icon } from './icons.js';

interface Worded {
  readonly title?: string;
  readonly children?: ComponentChildren;
}

interface NoticeProps extends Worded {
  readonly tone: 'info' | 'warn' | 'bad';
  /** A screen reader reads it out when it appears. */
  readonly isAlert?: boolean;
}

export function Notice({ tone, title, isAlert, children }: NoticeProps): JSX.Element {
  return (
    <div class={`notice ${tone}`} role={isAlert ? 'alert' : 'note'}>
      <Icon name={tone === 'info' ? 'info' : 'warning'} />
      <div>
        {title && <strong>{title}</strong>}
        {children}
      </div>
    </div>
  );
}

export function Fault({ error }: { readonly error: Error | undefined }): JSX.Element | null {
  return error ? (
    <Notice tone="bad" isAlert>
      {error.message}
    </Notice>
  ) : null;
}

export function Empty({ title, children }: Worded): JSX.Element {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children}
    </div>
  );
}

/** In place of what the user may not look at. */
export function Closed({ name }: { readonly name: string }): JSX.Element {
  return <Empty title="Not open to you">Looking at this takes the right “browse” on “{name}”.</Empty>;
}

export function Loading({ children }: Worded): JSX.Element {
  return (
    <div class="empty" role="status">
      <span class="spinner" />
      {children}
    </div>
  );
}
