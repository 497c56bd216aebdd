import type { JSX, Ref } from 'preact';

interface Props {
  readonly initial: string;
  readonly area?: Ref<HTMLTextAreaElement>;
  readonly isInvalid?: boolean;
}

/** A plain text area, so that Tab leaves it. */
export function Editor({ initial, area, isInvalid }: Props): JSX.Element {
  return (
    <textarea
      ref={area}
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
