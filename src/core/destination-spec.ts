import { randomId } from './ids.js';

export const SORT_HEADERS = ['priority', 'timestamp', 'expiration', 'type', 'correlationId', 'arrival'] as const;

export type SortKey = ({ readonly header: (typeof SORT_HEADERS)[number] } | { readonly property: string }) & {
  /** Default: `'asc'`. */
  readonly order?: 'asc' | 'desc' | undefined;
};

/** The most that a queue, or each subscription of a topic, may hold. */
export interface Quota {
  /** Default: no limit. */
  readonly messages?: number | undefined;
  /** Counts bodies. Default: no limit. */
  readonly bytes?: number | undefined;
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
}

/** Where a message goes when it fails for good or expires. `'log'` and `'discard'` delete it. */
export type ParkingPolicy = DestinationSpec | 'log' | 'discard';

/** What a provider needs to know of a queue or topic. Plain data, in which an absent setting has its default. */
export interface DestinationSpec {
  readonly kind: 'queue' | 'topic';
  readonly name: string;
  /** Its messages may belong to units of order. */
  readonly ordered?: true | undefined;
  readonly sort?: readonly SortKey[] | undefined;
  readonly quota?: Quota | undefined;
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
}

export type Spec = DestinationSpec | SubscriptionSpec;

export const DEFAULT_DEDUPLICATION_WINDOW: number = 60 * 60 * 1000;

const TEMPORARY_PREFIX = 'beanpost.temporary.';

export function temporaryName(): string {
  return TEMPORARY_PREFIX + randomId();
}

export function isTemporaryName(name: string | undefined): boolean {
  return name?.startsWith(TEMPORARY_PREFIX) === true;
}

/** Whether it outlives its last consumer. */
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

/** The name that people know a queue or subscription by: for a nameless subscription, its topic's. */
export function displayName(spec: Spec): string {
  return isTemporaryName(spec.name) ? settingsOf(spec).name : spec.name;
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
