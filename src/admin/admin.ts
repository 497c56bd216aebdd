import { z } from 'zod';
import type { BeanStatus } from '../container/bean-container.js';
import { decodeLeniently } from '../core/body/body-format.js';
import { type Destination, DestinationDefinition } from '../core/destination.js';
import { PARKING_SUFFIXES } from '../core/destination-spec.js';
import { BeanpostError } from '../core/errors.js';
import { type Envelope, type Message, payloadBytes, toMessage } from '../core/message.js';
import { headerText, optionsOf, parseOptions, suggest, wholeNumber } from '../core/options.js';
import { moveTo } from '../provider/outgoing.js';
import type { Delivery, Outgoing, Provider, Settlement, Stats } from '../provider/provider.js';

export interface BrowseOptions {
  /** From the page before. Default: start at the oldest message. */
  readonly cursor?: string | undefined;
  /** The most messages in a page, up to 100,000. A page of large bodies ends sooner. Default: 100. */
  readonly limit?: number | undefined;
}

/** A waiting message. Its `body` is decoded as well as it can be, and is not validated. */
export interface BrowsedMessage extends Message {
  /** The body exactly as it was sent. */
  readonly bytes: Buffer;
}

export interface BrowsePage {
  readonly messages: BrowsedMessage[];
  /** `undefined` on the last page. */
  readonly cursor: string | undefined;
}

export interface SelectionOptions {
  /** Only the messages with this id. Default: all that are waiting. */
  readonly id?: string | undefined;
}

export interface RequestStats {
  readonly pending: number;
  /** Replies that were dropped because their caller had stopped waiting. */
  readonly lateReplies: number;
}

/** What the operations need of a running app. */
export interface AdminParts {
  readonly provider: Provider;
  readonly definitions: ReadonlyMap<string, DestinationDefinition>;
  beans(): BeanStatus[];
  requests(): RequestStats;
}

const browseOptions = optionsOf({
  cursor: z.string({ error: 'must be the cursor of an earlier page' }).optional(),
  limit: wholeNumber(1, 100_000).default(100),
});
const selectionOptions = optionsOf({ id: headerText.optional() });

const EMPTY: Omit<Stats, 'kind'> = { current: 0, pending: 0, total: 0, bytes: 0, consumers: 0, subscriptions: [] };
const PAGE = 1024;

/** Looks into and repairs an app's destinations. A subscription is named `<topic>.<subscription>`. */
export class Admin {
  constructor(private readonly parts: () => AdminParts) {}

  async stats(destination: Destination | string): Promise<Stats> {
    const stats = await this.find(destination);
    return stats ?? { kind: typeof destination === 'string' ? 'queue' : destination.kind, ...EMPTY };
  }

  /** Lists waiting, delayed and running messages, oldest first, and changes nothing. */
  async browse(destination: Destination | string, options: BrowseOptions = {}): Promise<BrowsePage> {
    const { cursor, limit } = parseOptions('browse()', browseOptions, options);
    if (!(await this.find(destination))) return { messages: [], cursor: undefined };
    const name = nameOf(destination);
    const page = await this.parts().provider.admin.browse(name, { cursor, limit });
    const given = destination instanceof DestinationDefinition ? destination : undefined;
    return { messages: page.items.map((item) => this.describe(item, name, given)), cursor: page.cursor };
  }

  /** Sends parked messages back to where they failed, with fresh attempts and no expiry. Resolves to how many. */
  async replay(destination: Destination | string, options: SelectionOptions = {}): Promise<number> {
    const { id } = parseOptions('replay()', selectionOptions, options);
    // One whose non-durable subscription has ended has nowhere to go, and stays.
    const existing = new Set(await this.parts().provider.admin.list());
    return this.remove(
      destination,
      (envelope) => hasId(envelope, id) && existing.has(envelope.failure?.origin ?? ''),
      ({ envelope }) => {
        const changes = {
          failure: undefined,
          firstError: undefined,
          expiration: undefined,
          replayCount: envelope.replayCount + 1,
        };
        return [moveTo({ kind: 'queue', name: envelope.failure?.origin as string }, envelope, changes)];
      },
    );
  }

  /** Deletes waiting and delayed messages. Resolves to how many. */
  async purge(destination: Destination | string, options: SelectionOptions = {}): Promise<number> {
    const { id } = parseOptions('purge()', selectionOptions, options);
    return this.remove(
      destination,
      (envelope) => hasId(envelope, id),
      () => [],
    );
  }

  /** Each bean's pool, and the handlers that are running now. */
  async beans(): Promise<BeanStatus[]> {
    return this.parts().beans();
  }

  async requests(): Promise<RequestStats> {
    return this.parts().requests();
  }

  /** Each page is removed in one commit with its sends, so an interruption loses nothing. */
  private async remove(
    destination: Destination | string,
    matches: (envelope: Envelope) => boolean,
    sendsFor: (delivery: Delivery) => Outgoing[],
  ): Promise<number> {
    const { provider } = this.parts();
    const stats = await this.find(destination);
    if (!stats) return 0;
    let removed = 0;
    let cursor: string | undefined;
    // Looks at no more than were there at first, or a message that fails again would be replayed without end.
    let unseen = stats.current + stats.pending;
    do {
      const limit = Math.max(Math.min(PAGE, unseen), 1);
      const page = await provider.admin.withdraw(
        nameOf(destination),
        { cursor, limit },
        (envelope) => unseen-- > 0 && matches(envelope),
      );
      const settle = (kind: 'acknowledge' | 'release'): Settlement[] =>
        page.items.map((delivery) => ({ kind, delivery }));
      try {
        await provider.commit(page.items.flatMap(sendsFor), settle('acknowledge'));
      } catch (error) {
        await provider.commit([], settle('release')).catch(() => {});
        throw error;
      }
      removed += page.items.length;
      cursor = page.cursor;
    } while (cursor !== undefined && unseen > 0);
    return removed;
  }

  /** `undefined` for a destination that the app knows of, but that has had no message yet. */
  private async find(destination: Destination | string): Promise<Stats | undefined> {
    const { admin } = this.parts().provider;
    const name = nameOf(destination);
    const stats = await admin.stats(name);
    if (stats || destination instanceof DestinationDefinition) return stats;
    const known = await admin.list();
    if (known.some((other) => PARKING_SUFFIXES.some((suffix) => other + suffix === name))) return undefined;
    throw new BeanpostError('UNKNOWN_DESTINATION', `There is no destination "${name}" (${suggest(name, known)}).`);
  }

  private describe(
    { envelope, deliveryCount }: Delivery,
    name: string,
    given: DestinationDefinition | undefined,
  ): BrowsedMessage {
    const { definitions } = this.parts();
    const definition = given ?? definitions.get(envelope.failure?.origin ?? name) ?? definitions.get(name);
    const body = definition ? definition.body.peek(envelope) : decodeLeniently(envelope);
    return { ...toMessage(envelope, body, deliveryCount), bytes: payloadBytes(envelope.payload) };
  }
}

function nameOf(destination: Destination | string): string {
  return typeof destination === 'string' ? destination : String(destination?.name);
}

function hasId(envelope: Envelope, id: string | undefined): boolean {
  return id === undefined || envelope.id === id;
}
