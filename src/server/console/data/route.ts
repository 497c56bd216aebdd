import { useEffect, useState } from 'preact/hooks';
import type { Place } from '../../../session/link.js';

/** What the hash says, as in `#/destinations?name=orders`. */
export interface Route {
  readonly page: string;
  readonly name?: string | undefined;
  readonly provider?: string | undefined;
  readonly cause?: string | undefined;
}

export function hrefOf({ page, ...rest }: Route): string {
  const query = new URLSearchParams(Object.entries(rest).filter((each): each is [string, string] => !!each[1]));
  return `#/${page}${query.size > 0 ? `?${query}` : ''}`;
}

export function hrefTo({ name, provider }: Place, cause?: string): string {
  return hrefOf({ page: 'destinations', name, provider, cause });
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener('hashchange', follow);
    follow();
    return () => removeEventListener('hashchange', follow);
  }, []);
  const [, page = '', query] = /^#?\/?([^?]*)\??(.*)/.exec(hash) ?? [];
  return { ...Object.fromEntries(new URLSearchParams(query)), page };
}
