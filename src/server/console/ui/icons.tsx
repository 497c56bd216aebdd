import type { JSX } from 'preact';

const PATHS = {
  overview: 'M1.5 8.5h3l2-5.5 3 10 2-4.5h3',
  flow: 'M6 1.5h4v4H6zM1.5 10.5h4v4h-4zM10.5 10.5h4v4h-4zM8 5.5V8M3.5 10.5V8h9v2.5',
  queue: 'M2.5 4h11M2.5 8h11M2.5 12h11',
  topic: 'M2 8h4M6 8l4-4.5h4M6 8h8M6 8l4 4.5h4',
  subscription: 'M3.5 2.5V8a2 2 0 0 0 2 2h8M10.5 7l3 3-3 3',
  bean: 'M12.8 3.2c2 2 1.4 5.5-1.3 8.3s-6.3 3.3-8.3 1.3-1.4-5.5 1.3-8.3 6.3-3.3 8.3-1.3zM12.5 3.5C8 5 8 11 3.5 12.5',
  bridge: 'M2 5.5h11.5l-3-3M14 10.5H2.5l3 3',
  plug: 'M5.5 1.5v3M10.5 1.5v3M3.5 4.5h9V7a4.5 4.5 0 0 1-9 0zM8 11.5v3',
  warning: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1',
  info: 'M8 1.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM8 7.5V11M8 5v.1',
  sun: 'M8 5.2a2.8 2.8 0 1 0 0 5.6 2.8 2.8 0 0 0 0-5.6zM8 1v1.5M8 13.5V15M1 8h1.5M13.5 8H15M3 3l1 1M12 12l1 1M3 13l1-1M12 4l1-1',
  moon: 'M13.5 9.5a6 6 0 1 1-7-7 5 5 0 0 0 7 7z',
  leave: 'M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3',
  close: 'M3.5 3.5l9 9M12.5 3.5l-9 9',
} as const;

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { readonly name: IconName }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function Brand(): JSX.Element {
  return (
    <p class="brand">
      <span>
        <Icon name="bean" />
      </span>
      beanpost
    </p>
  );
}
