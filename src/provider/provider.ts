import type { Logger } from 'pino';
import type { Clock } from '../core/clock.js';
import type { DestinationSpec, Spec } from '../core/destination-spec.js';
import type { ErrorDetails } from '../core/failure.js';
import type { Envelope } from '../core/message.js';
import type { Selector } from '../selector/selector.js';
import type { Pauses } from './pauses.js';

/**
 * Moves messages, and decides nothing about them: a reply, a retry and a move to an error destination all reach it as
 * one `commit`. Whatever it cannot honour, it refuses with `UNSUPPORTED`.
 */
export interface Provider {
  readonly capabilities: Capabilities;
  readonly admin: ProviderAdmin;
  readonly pauses: Pauses;
  /** Present if `commit` can store a two-phase decision, which one process alone then acts on. */
  readonly decisions?: DecisionLog | undefined;
  /** Present if it can be served to other processes. */
  readonly logbooks?: Logbooks | undefined;
  /** If it rejects, nothing is left open, and it may be called again. */
  open(environment: Environment): Promise<void>;
  health(): Health;
  /** Names the broker behind it: the same for all its clients and in every run, and no other broker's. */
  identify(): Promise<string>;
  /**
   * Creates each one, or applies its settings. Once this resolves, a subscription collects its topic's messages. With
   * `keepsSettings`, which only a provider with `logbooks` is given, a queue or topic that exists stays as it is.
   */
  declare(specs: readonly Spec[], keepsSettings?: boolean): Promise<void>;
  /**
   * Deletes a queue, a subscription, or a topic with its subscriptions, if there is one. It refuses with
   * `DESTINATION_IN_USE` while it has a consumer and, unless `discard` is set, while it holds messages. With
   * `onlySubscription`, it refuses a queue or topic with `DESTINATION_CONFLICT`.
   */
  remove(name: string, discard: boolean, onlySubscription?: boolean): Promise<void>;
  /** Opens now what the first sends would otherwise wait for. */
  prefill?(): Promise<void>;
  /** `wake` is called, never from inside `next`, when a `next` that gave nothing is worth calling again. */
  consume(source: Source, wake: () => void): Promise<Consumer>;
  /**
   * Resolves once every send is stored; no settlement takes effect before that. Commits take effect in the order they
   * were made, unless one waits for room. After a rejection the deliveries are still the caller's to settle, unless the
   * error or its cause has the code `DELIVERY_LOST`.
   * A provider that may have to hold sends back starts none after `deadline`, on the elapsed clock, and rejects instead.
   */
  commit(
    sends: readonly Outgoing[],
    settlements: readonly Settlement[],
    deadline?: number,
    decision?: Decision,
  ): Promise<void>;
  /** Throws what `commit` would refuse these sends with, where that can be told without sending them. */
  check?(sends: readonly Outgoing[]): void;
  /** Durably sets the attempts that the message has if the process dies before the delivery is settled. */
  recordAttempts(delivery: Delivery, attempts: number): Promise<void>;
  /** Cuts its connection as a network fault would, so that it has to recover. Present if it has one. */
  dropConnection?(): void;
  /** Finishes the commits already made, closes every consumer, and leaves no timer, socket or lock. Safe to repeat. */
  close(): Promise<void>;
}

/** That a two-phase transaction commits. */
export interface StoredDecision {
  readonly id: string;
  /** The names of the resources that have prepared. */
  readonly resources: readonly string[];
}

/** Stored in the same write as its commit. */
export interface Decision extends StoredDecision {
  /** Until this resolves, the commit's sends are not delivered, and the units of its receipts do not move on. */
  readonly applied: Promise<void>;
}

export interface DecisionLog {
  /** Rejects unless this process still owns the store. */
  list(): Promise<StoredDecision[]>;
  forget(ids: readonly string[]): Promise<void>;
}

/** Remembers which of its clients' commits took effect, so that one whose answer was lost is not made twice. */
export interface Logbooks {
  /** From this call on, no commit made through an earlier logbook of that client can begin to take effect. */
  open(client: string): Promise<Logbook>;
  /** From now on, a reply whose temporary queue is missing makes it, if `isAwaited` says that its caller may be back. */
  keepReplies(isAwaited: (queue: string) => boolean): void;
}

export interface Logbook {
  /** The numbers of the commits that had taken effect when it was opened, as the first and last of each run. */
  readonly runs: readonly number[];
  /** As `Provider.commit`. The number is stored in the same write, if the commit stores anything. */
  commit(
    number: number,
    sends: readonly Outgoing[],
    settlements: readonly Settlement[],
    deadline: number | undefined,
  ): Promise<void>;
  /** The client has the answers to all commits below this number. */
  forgetBelow(number: number): void;
  /** Its connection has ended, so it is kept only for as long as the client might come back. */
  close(): void;
  /** The client will not be back. */
  discard(): void;
}

export interface Environment {
  readonly clock: Clock;
  readonly log: Logger;
  readonly notify?: ((event: ConnectionEvent) => void) | undefined;
  readonly observer?: Observer | undefined;
  /** To be awaited before each attempt to reconnect, which fails if it rejects. Present only with fault injection. */
  readonly beforeReconnect?: (() => Promise<void>) | undefined;
}

/** Sees each step of each message. */
export interface Observer {
  delivered(delivery: Delivery): void;
  /** `outcome` is what `commit` returns. */
  committing(sends: readonly Outgoing[], settlements: readonly Settlement[], outcome: Promise<void>): void;
}

export interface ConnectionEvent {
  readonly type: 'connected' | 'disconnected' | 'blocked' | 'unblocked' | 'consumer-lost' | 'consumer-restored';
  /** The server's address, without credentials; for a consumer, its queue. */
  readonly subject: string;
  readonly reason?: string | undefined;
}

export interface Health {
  /** `blocked` is connected, with a broker that takes no sends. */
  readonly connection: 'up' | 'blocked' | 'down';
  /** Empty only if it can send, and every consumer is in place. */
  readonly problems: readonly string[];
}

export interface Capabilities {
  /** Messages outlive the process. */
  readonly durable: boolean;
  /** A commit's sends and settlements take effect together or not at all. */
  readonly atomicCommit: boolean;
  /** `Outgoing.deduplicate` is honoured. */
  readonly deduplication: boolean;
  /** Consumers of one queue can each select their own messages. */
  readonly selectiveConsumers: boolean;
  /** `DestinationSpec.sort` is honoured. */
  readonly sorting: boolean;
}

export interface Source {
  /** A declared queue or subscription. */
  readonly name: string;
  /** Messages that do not match stay for other consumers. */
  readonly selector?: Selector | undefined;
  /** Nobody else may consume it meanwhile. Whoever comes second is refused with `DESTINATION_IN_USE`. */
  readonly exclusive?: boolean | undefined;
  /** The most messages that may be set aside for this consumer before it has taken them. */
  readonly prefetch?: number | undefined;
  /** How many messages the caller can work on at once, which is the least worth fetching ahead. */
  readonly concurrency?: (() => number) | undefined;
  /** The longest that the caller keeps a delivery, in milliseconds. */
  readonly timeout?: number | undefined;
  /** Where the caller will park what fails, for a provider that can refuse at once what it would refuse then. */
  readonly parksIn?: string | undefined;
  /** Told of each unsettled delivery that the broker takes back, as when the connection is lost. */
  readonly onLost?: ((delivery: Delivery) => void) | undefined;
}

/**
 * Consumers pull, so a message is chosen only when somebody is free to handle it. Fetching ahead is the provider's own
 * business, and costs a message no attempt.
 */
export interface Consumer {
  /** Never returns a message while another of its unit of order is unsettled. It may have expired a moment ago. */
  next(): Delivery | undefined;
  /** Asks the broker whether it has a message that this consumer could take, which `next` may not show yet. */
  isExpecting(): Promise<boolean>;
  /** Unsettled deliveries come back as `interrupted`. A subscription that is not durable ends with its last consumer. */
  close(): Promise<void>;
}

export interface Delivery {
  /** The queue or subscription that holds it. */
  readonly source: string;
  readonly envelope: Envelope;
  /** Attempts charged so far. Only a retry or `recordAttempts` changes it. */
  readonly attempts: number;
  /** 1 unless it may have been handed out before. It can run ahead of the truth, so it must never park a message. */
  readonly deliveryCount: number;
  /** It may have been with a consumer that died. */
  readonly interrupted: boolean;
  /** The longest delay that a retry of it can have, where there is a limit. */
  readonly longestRetry?: number | undefined;
  /** The time before which it was not to be delivered, where the provider can tell. */
  readonly due?: number | undefined;
  /** The cursor of a page that starts with it, where the provider has one. */
  readonly cursor?: string | undefined;
}

export interface Outgoing {
  readonly to: DestinationSpec;
  /**
   * - `send` declares `to` if it has not been declared, and respects its quota.
   * - `forward` is a `send` from another provider. A header that this one would refuse, it carries along instead.
   * - `move` and `reply` go to whatever has that name, a subscription included, and ignore its quota.
   * - A `reply` to a temporary queue that has ended is dropped.
   */
  readonly role: 'send' | 'forward' | 'move' | 'reply';
  readonly envelope: Envelope;
  /** What the envelope's `replyTo` names, if the sender chose it. It is declared like `to`. */
  readonly replyTo?: DestinationSpec | undefined;
  /** The earliest delivery, in milliseconds since the epoch. */
  readonly due: number | undefined;
  /** Drop it if `to` has taken this id within its de-duplication window. */
  readonly deduplicate: boolean;
  /** What `deduplicate` goes by. Default: the id. */
  readonly key?: string | undefined;
  /** The subscriptions of `to` that must not get it, by their full names. */
  readonly except?: readonly string[] | undefined;
  /** As in `Provider.declare`, for `to` and `replyTo`. */
  readonly keepsSettings?: boolean | undefined;
  /** When it is not known to be stored, fail rather than send it again. */
  readonly atMostOnce?: boolean | undefined;
}

export type Settlement =
  | { readonly kind: 'acknowledge'; readonly delivery: Delivery }
  /** Back to its place, as if it had not been handed out. */
  | { readonly kind: 'release'; readonly delivery: Delivery }
  | Retry;

/** Back to its place in its own queue or subscription after `delay` ms. Its unit of order waits for it. */
export interface Retry {
  readonly kind: 'retry';
  readonly delivery: Delivery;
  readonly delay: number;
  readonly attempts: number;
  readonly firstError: ErrorDetails | undefined;
  /** Its order matters more than having `attempts` stored, for a provider that cannot do both. Only with no delay. */
  readonly keepsPlace?: boolean | undefined;
}

export interface ProviderAdmin {
  readonly kind: string;
  /** Where looking at messages takes them for a moment, how many a look can reach. */
  readonly reach: number | undefined;
  list(): Promise<string[]>;
  /** `undefined` if there is no such destination or subscription. */
  stats(name: string): Promise<Stats | undefined>;
  /** When the oldest message in a queue or subscription was sent, if the provider can tell without taking it. */
  oldest(name: string): Promise<number | undefined>;
  /** `undefined` where the provider cannot tell. */
  storage(): Promise<Storage | undefined>;
  /** Makes a store in `directory`, which exists and is empty, with all that was stored at one moment. */
  backup?(directory: string): Promise<void>;
  /** Oldest first. A page may be short before the end, which is where `cursor` is `undefined`. */
  browse(name: string, range: Range, view?: View): Promise<Page<Delivery>>;
  /**
   * Like `browse`, but hands out the waiting messages that match, for the caller to acknowledge or release. It ends with
   * those that were there at the first page, or a message that fails again would be replayed without end.
   */
  withdraw(name: string, range: Range, matches: (envelope: Envelope) => boolean): Promise<Page<Delivery>>;
}

/** In bytes. */
export interface Storage {
  readonly size: number;
  /** On the store's disk. */
  readonly free: number | undefined;
}

export interface Range {
  readonly cursor: string | undefined;
  readonly limit: number;
}

export interface View {
  readonly matches?: ((envelope: Envelope) => boolean) | undefined;
  /** Only the messages that were there at the first page: `'all'` of them, or the `'current'` ones. */
  readonly snapshot?: 'all' | 'current' | undefined;
}

export interface Page<T> {
  readonly items: readonly T[];
  readonly cursor: string | undefined;
}

/** A topic's `current`, `pending`, `bytes` and `consumers` are the sums of its subscriptions'. */
export interface Stats {
  readonly kind: Spec['kind'];
  /** Waiting for a consumer, or for an earlier message of their unit of order. */
  readonly current: number;
  /** Being handled, not yet due, or part of a unit of work that is not complete. */
  readonly pending: number;
  /** Found at start, or received since. */
  readonly total: number;
  /** The bodies of current and pending messages, where the provider can tell. */
  readonly bytes: number | undefined;
  /** The share of `bytes` that is pending. */
  readonly pendingBytes: number | undefined;
  /** Those of `total`. */
  readonly totalBytes: number | undefined;
  readonly consumers: number;
  /** The full names of a topic's subscriptions. */
  readonly subscriptions: readonly string[];
}
