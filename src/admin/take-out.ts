import { setImmediate } from 'node:timers/promises';
import { systemClock } from '../core/clock.js';
import type { Delivery, Outgoing, Page, Provider, Settlement } from '../provider/provider.js';
import type { Matcher } from './selection.js';
import type { Found } from './target.js';

export interface LongWork {
  /** Told how many messages are done so far. Default: none. */
  readonly onProgress?: ((count: number) => void) | undefined;
  /** Ends the work after its current page, with the signal's reason. What is done stays done. Default: none. */
  readonly signal?: AbortSignal | undefined;
}

export interface Withdrawal extends LongWork {
  readonly matches: Matcher;
  readonly at?: string | undefined;
  /** What takes a message's place. A throw leaves its whole page where it was. */
  sendsFor(delivery: Delivery): Outgoing[];
  /** Where those sends go. Default: the same provider. */
  readonly to?: Provider | undefined;
}

const PAGE = 1024;
export const COMMIT_LIMIT = 30_000;

/** Removes the waiting messages that match. No page is acknowledged before its sends are stored, so an interruption loses nothing. */
export async function takeOut({ link, name, stats }: Found, withdrawal: Withdrawal): Promise<number> {
  if (!stats) return 0;
  const { provider } = link;
  const { matches, at, signal, onProgress } = withdrawal;
  const limit = at === undefined ? PAGE : 1;
  let removed = 0;
  let cursor = at;
  do {
    signal?.throwIfAborted();
    const page = await provider.admin.withdraw(name, { cursor, limit }, matches);
    // Messages that are in memory come with no turn of the event loop.
    await (page.items.length > 0 ? commitPage(provider, page, withdrawal) : setImmediate());
    removed += page.items.length;
    onProgress?.(removed);
    cursor = page.cursor;
  } while (cursor !== undefined && at === undefined);
  return removed;
}

async function commitPage(
  provider: Provider,
  { items }: Page<Delivery>,
  { sendsFor, to = provider }: Withdrawal,
): Promise<void> {
  const settle = (kind: 'acknowledge' | 'release'): Settlement[] => items.map((delivery) => ({ kind, delivery }));
  const deadline = systemClock.elapsed() + COMMIT_LIMIT;
  try {
    const sends = items.flatMap(sendsFor);
    if (to !== provider) await to.commit(sends.splice(0), [], deadline);
    await provider.commit(sends, settle('acknowledge'), deadline);
  } catch (error) {
    await provider.commit([], settle('release')).catch(() => {});
    throw error;
  }
}
