import { useEffect, useState } from 'preact/hooks';

export interface Loaded<T> {
  /** The last result, which stays while the next one loads. */
  readonly value?: T | undefined;
  readonly error?: Error | undefined;
  readonly isLoading: boolean;
}

/** Loads again whenever one of `inputs` changes, and abandons the load before. */
export function useLoaded<T>(
  load: (signal: AbortSignal) => Promise<T>,
  inputs: readonly unknown[],
): Loaded<T> & { reload(): void } {
  const [state, setState] = useState<Loaded<T>>({ isLoading: true });
  const [round, setRound] = useState(0);
  useEffect(() => {
    const ended = new AbortController();
    setState(({ value }) => ({ value, isLoading: true }));
    load(ended.signal).then(
      (value) => ended.signal.aborted || setState({ value, isLoading: false }),
      (error: Error) => ended.signal.aborted || setState({ error, isLoading: false }),
    );
    return () => ended.abort();
  }, [...inputs, round]);
  return { ...state, reload: () => setRound(round + 1) };
}
