import type { Duration } from './duration.js';
import { randomId } from './ids.js';

export const SORT_HEADERS = ['priority', 'timestamp', 'expiration', 'type', 'correlationId', 'arrival'] as const;

export type SortKey = ({ readonly header: (typeof SORT_HEADERS)[number] } | { readonly property: string }) & {
  /** Default: `'asc'`. */
  readonly order?: 'asc' | 'desc' | undefined;
};

export interface Amount {
  /** Default: no limit. */
  readonly messages?: number | undefined;
  /** Counts bodies, as they are stored. Default: no limit. */
  readonly bytes?: number | undefined;
}

/** The most that a queue, each subscription of a topic, or a broker may hold. */
export interface Quota<Time = Duration> extends Amount {
  /** How long a send that does not fit waits for room before it is refused. Default: `'10s'`. */
  readonly wait?: Time | undefined;
}

/** Above it, a warning is logged and each sender is slowed. It refuses nothing. */
export interface Threshold<Time = Duration> extends Amount {
  /** The share of the threshold below which senders speed up again. Default: 0.8. */
  readonly low?: number | undefined;
  /** The messages per second that each sender is slowed to at first. Default: 500. */
  readonly maxRate?: number | undefined;
  /** Where the slowing ends. Default: 50, or `maxRate` if that is less. */
  readonly minRate?: number | undefined;
  /** The time from one rate to the other, down or up. Default: `'60s'`. */
  readonly ramp?: Time | undefined;
}

export interface Bounds {
  readonly quota?: Quota<number> | undefined;
  readonly threshold?: Threshold<number> | undefined;
}

/** The send options that a destination can set. Default of each: not set. */
export interface SendSettings<Time = Duration> {
  readonly priority?: number | undefined;
  readonly timeToLive?: Time | undefined;
  readonly delay?: Time | undefined;
  readonly persistent?: boolean | undefined;
}

/** Ignored by other providers. */
export interface RabbitMqSettings {
  /** Use the queue, or the topic's exchange, as it is, without declaring it. Default: `false`. */
  readonly existing?: boolean | undefined;
  /** With `existing`, the exchange that sends go to. Default: none for a queue, and a topic's own name. */
  readonly exchange?: string | undefined;
  /** With `existing`, the key that sends carry and subscriptions bind. Default: a queue's name; for a topic, all keys. */
  readonly routingKey?: string | undefined;
  /** With `unitOfOrder`, how many queues the units are spread over. It cannot change later. Default: 8. */
  readonly partitions?: number | undefined;
  /** For a queue that only beanpost reads: small messages sent together travel as one AMQP message. Default: `false`. */
  readonly pack?: boolean | undefined;
}

/** Where a message goes when it fails for good or expires. `'log'` and `'discard'` delete it. */
export type ParkingPolicy = DestinationSpec | 'log' | 'discard';

/** What a provider needs to know of a queue or topic. Plain data, in which an absent setting has its default. */
export interface DestinationSpec extends Bounds {
  readonly kind: 'queue' | 'topic';
  readonly name: string;
  /** Its messages may belong to units of order. */
  readonly ordered?: true | undefined;
  readonly sort?: readonly SortKey[] | undefined;
  /** Each unit of order stays with one consumer. */
  readonly sticky?: true | undefined;
  /** It gathers units of work, and gives each this many milliseconds to become complete. */
  readonly gathersFor?: number | undefined;
  /** Senders apply these two. A provider only keeps them. */
  readonly defaults?: SendSettings<number> | undefined;
  readonly overrides?: SendSettings<number> | undefined;
  readonly expiresTo?: ParkingPolicy | undefined;
  readonly deduplicationWindow?: number | undefined;
  readonly rabbitmq?: RabbitMqSettings | undefined;
}

/** A queue that gets a copy of each message sent to a topic, and has that topic's settings. */
export interface SubscriptionSpec {
  readonly kind: 'subscription';
  readonly name: string;
  readonly topic: DestinationSpec;
  readonly durable: boolean;
  /** It gets only the messages that this matches when they are published. */
  readonly selector?: string | undefined;
}

export type Spec = DestinationSpec | SubscriptionSpec;

export const DEFAULT_DEDUPLICATION_WINDOW: number = 60 * 60 * 1000;

const TEMPORARY_PREFIX = 'beanpost.temporary.';

export function temporaryName(): string {
  return TEMPORARY_PREFIX + randomId();
}

const SESSION_PREFIX = `${TEMPORARY_PREFIX}session.`;

/** For a temporary queue or topic that a user asked for. The other temporary names are beanpost's own. */
export function sessionsTemporaryName(): string {
  return SESSION_PREFIX + randomId();
}

export function isSessionsTemporaryName(name: string | undefined): boolean {
  return name?.startsWith(SESSION_PREFIX) === true;
}

export function isTemporaryName(name: string | undefined): boolean {
  return name?.startsWith(TEMPORARY_PREFIX) === true;
}

/** Starts the name of the queue on which a bridge gets its replies. */
export const RETURN_PREFIX = 'beanpost.replies.';

/** Whether it outlives the app that declared it. */
export function isDurable(spec: Spec): boolean {
  return spec.kind === 'subscription' ? spec.durable : !isTemporaryName(spec.name);
}

/** One with none may be a mere reference to a destination that is declared elsewhere. */
export function hasSettings(spec: DestinationSpec): boolean {
  for (const key in spec)
    if (key !== 'kind' && key !== 'name' && spec[key as keyof DestinationSpec] !== undefined) return true;
  return false;
}

export function settingsOf(spec: Spec): DestinationSpec {
  return spec.kind === 'subscription' ? spec.topic : spec;
}

export function subscriptionSpec(topic: DestinationSpec, name: string | undefined, durable: boolean): SubscriptionSpec {
  return { kind: 'subscription', name: name === undefined ? temporaryName() : `${topic.name}.${name}`, topic, durable };
}

/** The name that people know it by: for a nameless subscription its topic's, and one name for all that is temporary. */
export function displayName(spec: Spec): string {
  if (!isTemporaryName(spec.name)) return spec.name;
  return spec.kind === 'subscription' ? displayName(spec.topic) : 'temporary';
}

/** For `orders.errors` and `orders.expired`, `orders`. */
export function withoutParkingSuffix(name: string): string {
  return name.replace(/\.(errors|expired)$/, '');
}

export function errorPolicy(source: Spec, chosen: ParkingPolicy | undefined): ParkingPolicy {
  return chosen ?? { kind: 'queue', name: `${displayName(source)}.errors` };
}

export function expirationPolicy(source: Spec): ParkingPolicy {
  return settingsOf(source).expiresTo ?? { kind: 'queue', name: `${displayName(source)}.expired` };
}
