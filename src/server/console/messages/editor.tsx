import type { JSX, RefObject } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';

interface Props {
  readonly initial: string;
  readonly area?: RefObject<HTMLTextAreaElement | null>;
  readonly isInvalid?: boolean;
}

/** A plain text area, so that Tab leaves it. */
export function Editor({ initial, area, isInvalid }: Props): JSX.Element {
  const own = useRef<HTMLTextAreaElement>(null);
  const ref = area ?? own;
  useLayoutEffect(() => ref.current?.focus(), []);
  return (
    <textarea
      ref={ref}
      name="text"
      class="code"
      aria-label="Body"
      aria-invalid={isInvalid}
      rows={Math.min(Math.max(initial.split('\n').length + 1, 6), 20)}
      spellcheck={false}
      defaultValue={initial}
    />
  );
}
