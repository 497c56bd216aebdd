import { setTimeout } from 'node:timers/promises';

export async function isTrueWithin(limit: number, condition: () => boolean | Promise<boolean>, interval = 25) {
  for (const end = performance.now() + limit; performance.now() < end; await setTimeout(interval)) {
    if (await condition()) return true;
  }
  return false;
}

/** Resolves to what `work` does, or to `undefined` if it fails or takes longer. */
export async function resultWithin<Result>(limit: number, work: Promise<Result>) {
  const timer = new AbortController();
  const late = setTimeout(limit, undefined, { signal: timer.signal });
  return Promise.race([work, late])
    .catch(() => undefined)
    .finally(() => timer.abort());
}
