import { useState } from 'preact/hooks';

/** State that outlives a reload, unless the browser forbids storage. */
export function useStored(
  storage: 'localStorage' | 'sessionStorage',
  key: string,
): [string | undefined, (value: string | undefined) => void] {
  const attempt = <T>(use: (store: Storage) => T): T | undefined => {
    try {
      return use(window[storage]);
    } catch {
      return undefined;
    }
  };
  const [value, setValue] = useState(() => attempt((store) => store.getItem(key)) ?? undefined);
  const set = (next: string | undefined): void => {
    attempt((store) => (next === undefined ? store.removeItem(key) : store.setItem(key, next)));
    setValue(next);
  };
  return [value, set];
}
