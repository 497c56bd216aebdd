import type { JSX } from 'preact';
import { useState } from 'preact/hooks';

export interface Filter {
  readonly text: string;
  readonly input: JSX.Element;
  fits(name: string): boolean;
}

export function useFilter(label: string): Filter {
  const [text, setText] = useState('');
  const wanted = text.trim().toLowerCase();
  const input = (
    <input
      type="search"
      class="filter"
      aria-label={label}
      placeholder={label}
      value={text}
      onInput={(event) => setText(event.currentTarget.value)}
    />
  );
  return { text, input, fits: (name) => name.toLowerCase().includes(wanted) };
}
