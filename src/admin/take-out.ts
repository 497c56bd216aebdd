import { systemClock } from '../core/clock.js';
import type { Envelope } from '../core/message.js';
import { moveTo } from '../provider/outgoing.js';
import type { Delivery, Outgoing, Provider, Settlement } from '../provider/provider.js';

const PAGE = 1024;
const COMMIT_LIMIT = 30_000;

/** Removes the waiting messages that match. Each page goes in one commit with its sends, so an interruption loses nothing. */
export async function takeOut(
  provider: Provider,
  name: string,
  matches: (envelope: Envelope) => boolean,
  sendsFor: (delivery: Delivery) => Outgoing[],
): Promise<number> {
  if (!(await provider.admin.stats(name))) return 0;
  let removed = 0;
  let cursor: string | undefined;
  do {
    const page = await provider.admin.withdraw(name, { cursor, limit: PAGE }, matches);
    const settle = (kind: 'acknowledge' | 'release'): Settlement[] =>
      page.items.map((delivery) => ({ kind, delivery }));
    try {
      await provider.commit(page.items.flatMap(sendsFor), settle('acknowledge'), systemClock.elapsed() + COMMIT_LIMIT);
    } catch (error) {
      await provider.commit([], settle('release')).catch(() => {});
      throw error;
    }
    removed += page.items.length;
    cursor = page.cursor;
  } while (cursor !== undefined);
  return removed;
}

/** A message whose origin is gone, such as a non-durable subscription, has nowhere to go, and stays. */
export async function replay(
  provider: Provider,
  name: string,
  matches: (envelope: Envelope) => boolean,
): Promise<number> {
  const known = new Set(await provider.admin.list());
  const unknown = new Set<string>();
  const replayed = await replayTo(provider, name, (envelope, origin) => {
    if (!matches(envelope)) return false;
    if (!known.has(origin)) unknown.add(origin);
    return known.has(origin);
  });
  // A provider's list may hold only what this process has declared, so the others are asked for by name.
  for (const origin of unknown) if (!(await provider.admin.stats(origin))) unknown.delete(origin);
  if (unknown.size === 0) return replayed;
  return replayed + (await replayTo(provider, name, (envelope, origin) => unknown.has(origin) && matches(envelope)));
}

function replayTo(
  provider: Provider,
  name: string,
  matches: (envelope: Envelope, origin: string) => boolean,
): Promise<number> {
  return takeOut(
    provider,
    name,
    (envelope) => envelope.failure !== undefined && matches(envelope, envelope.failure.origin),
    ({ envelope }) => {
      const fresh = {
        failure: undefined,
        firstError: undefined,
        expiration: undefined,
        replayCount: envelope.replayCount + 1,
      };
      return [moveTo({ kind: 'queue', name: envelope.failure?.origin as string }, envelope, fresh)];
    },
  );
}
