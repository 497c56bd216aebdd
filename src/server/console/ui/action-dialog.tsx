import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Work } from '../data/api.js';
import { useConsole } from '../data/context.js';
import { useTask } from '../data/task.js';
import { Dialog, useClose } from './dialog.js';
import { counted } from './format.js';
import { Fault } from './states.js';

interface Props {
  readonly title: string;
  /** On the button that does it. */
  readonly verb: string;
  readonly isDestructive?: boolean;
  /** Resolves to a sentence about what was done. */
  act(fields: FormData, work: Work): Promise<string>;
  readonly onDone?: (() => void) | undefined;
  readonly children: ComponentChildren;
}

/** Asks before a change, shows its progress, and stays open with the reason if it fails. Closing it stops long work. */
export function ActionDialog({ title, verb, isDestructive, act, onDone, children }: Props): JSX.Element {
  const { changed } = useConsole();
  const close = useClose();
  const { isBusy, error, run } = useTask();
  const [count, setCount] = useState(0);
  const running = useRef<AbortController | undefined>(undefined);
  useEffect(() => () => running.current?.abort(), []);

  const submit = async (fields: FormData): Promise<void> => {
    running.current = new AbortController();
    const { signal } = running.current;
    setCount(0);
    try {
      changed(await act(fields, { signal, onProgress: setCount }));
    } catch (thrown) {
      if (signal.aborted) changed('Stopped. What was done stays done.');
      throw thrown;
    }
    if (signal.aborted) return;
    close();
    onDone?.();
  };
  return (
    <Dialog title={title}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          run(() => submit(new FormData(event.currentTarget)));
        }}
      >
        <div class="dialog-body">
          {children}
          <Fault error={error} />
        </div>
        <div class="dialog-foot">
          <span class="about" role="status">
            {count > 0 ? `${counted(count, 'message')} so far` : isBusy && 'Working…'}
          </span>
          <button type="button" autofocus={isDestructive} onClick={close}>
            {isBusy ? 'Stop' : 'Cancel'}
          </button>
          <button type="submit" class={isDestructive ? 'danger' : 'primary'} aria-disabled={isBusy}>
            {verb}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
