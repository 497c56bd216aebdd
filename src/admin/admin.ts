import { z } from 'zod';
import type { BridgeStatus } from '../bridge/running-bridge.js';
import type { BeanStatus } from '../container/bean-container.js';
import { bytesOf, decodeLeniently } from '../core/body/body-format.js';
import { type Destination, DestinationDefinition, definitionOf } from '../core/destination.js';
import { withoutParkingSuffix } from '../core/destination-spec.js';
import { BeanpostError } from '../core/errors.js';
import type { Envelope, Message } from '../core/message.js';
import { flag, headerText, optionsOf, parseOptions, suggest, wholeNumber } from '../core/options.js';
import type { ProviderChoice } from '../core/provider-choice.js';
import { toMessage } from '../core/to-message.js';
import type { Delivery, Provider, Stats } from '../provider/provider.js';
import { selectorOption } from '../selector/selector.js';
import { replay, takeOut } from './take-out.js';

export interface BrowseOptions {
  /** From the page before. Default: start at the oldest message. */
  readonly cursor?: string | undefined;
  /** The most messages in a page, up to 100,000. A page of large bodies ends sooner. Default: 100. */
  readonly limit?: number | undefined;
  /** Only the messages that match. A page can then be short, or empty, before the end. Default: all. */
  readonly selector?: string | undefined;
}

/** A waiting message. Its `body` is decoded as well as it can be, and is not validated. */
export interface BrowsedMessage extends Message {
  /** The body exactly as it was encoded, before any compression. */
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
  /** Only the messages that match. Default: all that are waiting. */
  readonly selector?: string | undefined;
}

export interface DeleteOptions {
  /** Delete it even if it holds messages. Default: `false`. */
  readonly force?: boolean | undefined;
}

export interface RequestStats {
  readonly pending: number;
  /** Replies that were dropped because their caller had stopped waiting. */
  readonly lateReplies: number;
}

/** One provider, and the destinations that the app knows on it. */
export interface AdminTarget {
  readonly provider: Provider;
  readonly definitions: ReadonlyMap<string, DestinationDefinition>;
}

/** What the operations need of a running app. */
export interface AdminParts {
  locate(name: string, provider: ProviderChoice | undefined): Promise<AdminTarget>;
  create(destination: DestinationDefinition, provider: ProviderChoice | undefined): Promise<void>;
  /** For a destination that has been deleted. */
  forget(provider: Provider, name: string): void;
  beans(): BeanStatus[];
  bridges(): BridgeStatus[];
  requests(): RequestStats;
}

interface Found extends AdminTarget {
  readonly name: string;
  /** `undefined` for a destination that the app knows of, but that has had no message yet. */
  readonly stats: Stats | undefined;
}

const browseOptions = optionsOf({
  cursor: z.string({ error: 'must be the cursor of an earlier page' }).optional(),
  limit: wholeNumber(1, 100_000).default(100),
  selector: selectorOption,
});
const selectionOptions = optionsOf({ id: headerText.optional(), selector: selectorOption });
const deleteOptions = optionsOf({ force: flag.default(false) });

const EMPTY: Omit<Stats, 'kind'> = { current: 0, pending: 0, total: 0, bytes: 0, consumers: 0, subscriptions: [] };

/** Looks into and repairs an app's destinations. A subscription is named `<topic>.<subscription>`. */
export class Admin {
  constructor(
    private readonly parts: () => AdminParts,
    private readonly provider?: ProviderChoice,
  ) {}

  /** The same operations on one provider, for a name that the app uses on several. */
  on(provider: ProviderChoice): Admin {
    return new Admin(this.parts, provider);
  }

  /** Declares a queue or topic in the running app, as `destinations` does at start. */
  async create(destination: Destination): Promise<void> {
    await this.parts().create(definitionOf('create()', destination), this.provider);
  }

  /**
   * Deletes a queue, a subscription, or a topic with its subscriptions. It is refused while there is a consumer. Its
   * error and expiration destinations stay, and a later send declares it anew.
   */
  async delete(destination: Destination | string, options: DeleteOptions = {}): Promise<void> {
    const { force } = parseOptions('delete()', deleteOptions, options);
    const { provider, name, stats } = await this.find(destination);
    await provider.remove(name, force);
    for (const each of [name, ...(stats?.subscriptions ?? [])]) this.parts().forget(provider, each);
  }

  async stats(destination: Destination | string): Promise<Stats> {
    const { stats } = await this.find(destination);
    return stats ?? { kind: typeof destination === 'string' ? 'queue' : destination.kind, ...EMPTY };
  }

  /** Lists messages, oldest first. On the built-in provider that changes nothing; on RabbitMQ it takes them for a moment. */
  async browse(destination: Destination | string, options: BrowseOptions = {}): Promise<BrowsePage> {
    const { cursor, limit, selector } = parseOptions('browse()', browseOptions, options);
    const { provider, definitions, name, stats } = await this.find(destination);
    if (!stats) return { messages: [], cursor: undefined };
    const page = await provider.admin.browse(name, { cursor, limit }, { matches: selector?.matches.bind(selector) });
    const messages = page.items.map((delivery) => {
      const known = definitions.get(delivery.envelope.failure?.origin ?? name) ?? definitions.get(name);
      return browsed(delivery, destination instanceof DestinationDefinition ? destination : known);
    });
    return { messages, cursor: page.cursor };
  }

  /** Sends parked messages back to where they failed, with fresh attempts and no expiry. Resolves to how many. */
  async replay(destination: Destination | string, options: SelectionOptions = {}): Promise<number> {
    const matches = selectionOf('replay()', options);
    const { provider, name } = await this.find(destination);
    return replay(provider, name, matches);
  }

  /** Deletes waiting and delayed messages. Resolves to how many. */
  async purge(destination: Destination | string, options: SelectionOptions = {}): Promise<number> {
    const matches = selectionOf('purge()', options);
    const { provider, name } = await this.find(destination);
    return takeOut(provider, name, matches, () => []);
  }

  /** Each bean's pool, and the handlers that are running now. */
  async beans(): Promise<BeanStatus[]> {
    return this.parts().beans();
  }

  async bridges(): Promise<BridgeStatus[]> {
    return this.parts().bridges();
  }

  async requests(): Promise<RequestStats> {
    return this.parts().requests();
  }

  private async find(destination: Destination | string): Promise<Found> {
    const name = nameOf(destination);
    const given = destination instanceof DestinationDefinition ? destination : undefined;
    const target = await this.parts().locate(name, this.provider ?? given?.provider);
    const { admin } = target.provider;
    const stats = await admin.stats(name);
    if (stats || given || (await admin.stats(withoutParkingSuffix(name)))) return { ...target, name, stats };
    throw new BeanpostError(
      'UNKNOWN_DESTINATION',
      `There is no destination "${name}" (${suggest(name, await admin.list())}).`,
    );
  }
}

function nameOf(destination: Destination | string): string {
  return typeof destination === 'string' ? destination : String(destination?.name);
}

function selectionOf(owner: string, options: unknown): (envelope: Envelope) => boolean {
  const { id, selector } = parseOptions(owner, selectionOptions, options);
  return (envelope) => (id === undefined || envelope.id === id) && selector?.matches(envelope) !== false;
}

/** A page of compressed bodies could be a thousand times its stored size, so each is expanded only when it is read. */
function browsed({ envelope, deliveryCount }: Delivery, definition: DestinationDefinition | undefined): BrowsedMessage {
  const read = (): unknown => (definition ? definition.body.peek(envelope) : decodeLeniently(envelope));
  const message = {
    ...toMessage(envelope, undefined, deliveryCount),
    get body(): unknown {
      return read();
    },
    get bytes(): Buffer {
      return bytesOf(envelope, definition?.body.settings.maxSize);
    },
  };
  return envelope.compression || message.parts ? message : { ...message };
}
