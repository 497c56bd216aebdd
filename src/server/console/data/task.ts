import { useState } from 'preact/hooks';

export interface Task {
  readonly isBusy: boolean;
  readonly error: Error | undefined;
  /** Does nothing while earlier work is under way, so that a double click acts once. */
  run(work: () => Promise<void>): void;
}

export function useTask(): Task {
  const [state, setState] = useState<{ isBusy: boolean; error?: Error }>({ isBusy: false });
  const run = (work: () => Promise<void>): void => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    work().then(
      () => setState({ isBusy: false }),
      (error: Error) => setState({ isBusy: false, error }),
    );
  };
  return { isBusy: state.isBusy, error: state.error, run };
}
