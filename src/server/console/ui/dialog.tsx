import { type ComponentChild, type ComponentChildren, createContext, type JSX } from 'preact';
import { useContext, useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Icon } from './icons.js';

interface Props {
  readonly title: string;
  /** It stands at the side, as high as the window. */
  readonly isDrawer?: boolean;
  readonly children: ComponentChildren;
}

const Closer = createContext<() => void>(() => {});

/** Closes the dialog that the caller is in. */
export function useClose(): () => void {
  return useContext(Closer);
}

/** The open dialogs, the last on top. They close when `view` changes. */
export function useDialogs(view: string): { open(dialog: ComponentChild): void; dialogs: ComponentChild } {
  const [stack, setStack] = useState<readonly ComponentChild[]>([]);
  useLayoutEffect(() => setStack([]), [view]);
  return {
    open: (dialog) => setStack((below) => [...below, dialog]),
    dialogs: stack.map((dialog, depth) => (
      <Closer.Provider key={depth} value={() => setStack((all) => all.slice(0, depth))}>
        {dialog}
      </Closer.Provider>
    )),
  };
}

/** The browser's own modal, which keeps the focus inside and closes on Escape. */
export function Dialog({ title, isDrawer, children }: Props): JSX.Element {
  const close = useClose();
  const element = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    element.current?.showModal();
    // Until it has left the page, all behind it is inert.
    return () => queueMicrotask(() => (opener?.isConnected ? opener : document.querySelector('main'))?.focus());
  }, []);
  return (
    <dialog ref={element} class={isDrawer ? 'drawer' : undefined} aria-labelledby={titleId} onClose={close}>
      <div class="dialog-head">
        <h2 id={titleId}>{title}</h2>
        <button type="button" class="icon-only" aria-label="Close" onClick={close}>
          <Icon name="close" />
        </button>
      </div>
      {children}
    </dialog>
  );
}
