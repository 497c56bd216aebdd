import { isDeepStrictEqual } from 'node:util';
import {
  type DestinationSpec,
  hasSettings,
  isDurable,
  isTemporaryName,
  type Spec,
  settingsOf,
} from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import type { Envelope } from '../../core/message.js';
import { isRequest } from '../outgoing.js';
import type { Outgoing } from '../provider.js';
import { enterDelay, LONGEST_DELAY, levelsFor, ticksUntil } from './delays.js';
import {
  hasPriorities,
  isForeign,
  isPacked,
  isTemporary,
  partitionOf,
  partitionQueue,
  partitionsOf,
  unitsExchange,
} from './layout.js';
import { fitsPack } from './pack.js';
import type { Topology } from './topology.js';
import { assertSendable, assertSupported, unsupported } from './unsupported.js';
import { type History, type PublishOptions, timeToLive, toPublishOptions } from './wire.js';

/** What is known to be in place on the broker for one destination. */
interface Readiness {
  /** Only a bare `queue(name)` has been seen, so its settings have not been compared with the broker's. */
  readonly isReference: boolean;
  partitions: number | undefined;
  expiry: boolean;
  delayLevels: number;
}

export interface Publication {
  readonly exchange: string;
  readonly routingKey: string;
  readonly content: Buffer;
  readonly options: PublishOptions;
}

/** A reply queue lives on one node, and a declaration may hang while that node is down. */
const REPLY_QUEUE_LIMIT = 3_000;

/** Knows the provider's destinations, what each needs on the broker, and where a message to one is published. */
export class Routes {
  /** What `declare` was given. It is declared again on each new connection. */
  readonly declared = new Map<string, Spec>();
  private readonly ready = new Map<string, Readiness>();
  /** The reply queues that had to take another name. */
  private readonly aliases = new Map<string, string>();
  private renamings = 0;

  nameOnBroker(name: string): string {
    return this.aliases.get(name) ?? name;
  }

  names(): string[] {
    return [...new Set([...this.declared.keys(), ...this.ready.keys()])];
  }

  isInPlace(name: string): boolean {
    return this.ready.has(name);
  }

  /** After a new connection, or after something that was declared turns out to be gone. */
  forget(): void {
    this.ready.clear();
  }

  /** With `isAgain`, one that has been dropped meanwhile stays dropped. */
  async declare(spec: Spec, topology: Topology, isAgain: boolean = false): Promise<void> {
    const isDropped = (): boolean => isAgain && !this.declared.has(spec.name);
    if (isDropped()) return;
    if (spec.kind === 'queue' && isTemporary(spec)) await this.declareReplyQueue(spec, topology);
    else await topology.declare(spec);
    // Other programs may send it messages that expire.
    const expiry = spec.kind === 'queue' && isDurable(spec) && !isForeign(spec);
    if (expiry) await topology.routeExpiry(spec);
    if (isDropped()) return;
    if (spec.kind === 'subscription' && !this.declared.has(spec.topic.name))
      this.declared.set(spec.topic.name, spec.topic);
    this.declared.set(spec.name, spec);
    this.ready.set(spec.name, { isReference: false, partitions: partitionsOf(spec), expiry, delayLevels: 0 });
  }

  /** For one that is being deleted, so that no new connection brings it back. */
  drop(name: string): void {
    this.declared.delete(name);
    this.ready.delete(name);
  }

  /** Returns what it was called on the broker. */
  dropAlias(name: string): string {
    const alias = this.nameOnBroker(name);
    this.aliases.delete(name);
    return alias;
  }

  /** Throws if RabbitMQ cannot honour the send. */
  check(outgoing: Outgoing, now: number): void {
    const { role, envelope, due, replyTo, to } = outgoing;
    const spec = this.specOf(outgoing);
    if (due !== undefined && due - now > LONGEST_DELAY)
      throw unsupported(spec, 'a delay of over 13 years', 'Shorten it');
    if (role === 'move' || role === 'reply') return;
    if (spec.kind !== to.kind) {
      throw new BeanpostError(
        'DESTINATION_CONFLICT',
        `"${to.name}" is already a ${spec.kind}, so it cannot be a ${to.kind}.`,
      );
    }
    if (spec !== to && hasSettings(to) && !isDeepStrictEqual(spec, to)) {
      const message = `"${to.name}" was declared with other settings than this send has. Declare it once, and import that.`;
      throw new BeanpostError('DESTINATION_CONFLICT', message);
    }
    if (this.ready.get(to.name)?.isReference !== false) assertSupported(to);
    if (role === 'forward') return;
    assertSendable(
      spec,
      envelope.priority,
      due !== undefined,
      envelope.expiration !== undefined && !isRequest(envelope),
    );
    if (replyTo?.kind === 'topic') throw unsupported(spec, 'a topic as "replyTo"', 'Name a queue');
  }

  /** Whether `prepare` has nothing to do. */
  isReady(outgoing: Outgoing, now: number): boolean {
    const { to, envelope, replyTo, due } = outgoing;
    if (needsNothing(outgoing)) return true;
    const ready = this.ready.get(to.name);
    return (
      ready !== undefined &&
      !(ready.isReference && hasSettings(to)) &&
      (ready.partitions !== undefined || envelope.unitOfOrder === undefined) &&
      (ready.expiry || envelope.expiration === undefined) &&
      ready.delayLevels >= levelsFor(ticksUntil(due, now)) &&
      (replyTo === undefined || this.ready.has(replyTo.name))
    );
  }

  async prepare(outgoing: Outgoing, topology: Topology, now: number): Promise<void> {
    const { envelope, replyTo, due } = outgoing;
    const spec = this.specOf(outgoing);
    if (replyTo) await this.ensure(this.declared.get(replyTo.name) ?? replyTo, topology);
    const ready = await this.ensure(spec, topology);
    if (envelope.unitOfOrder !== undefined) ready.partitions ??= await topology.countPartitions(spec.name);
    if (envelope.expiration !== undefined && !ready.expiry) {
      if (spec.kind === 'queue' && !isForeign(spec)) await topology.routeExpiry(spec);
      ready.expiry = true;
    }
    const levels = levelsFor(ticksUntil(due, now));
    if (levels > ready.delayLevels) {
      await topology.routeDelay(spec, levels);
      ready.delayLevels = levels;
    }
  }

  packs(outgoing: Outgoing): boolean {
    return isPacked(this.specOf(outgoing)) && fitsPack(outgoing);
  }

  /** Only for a message that `isReady`. */
  publicationOf(outgoing: Outgoing, history: History | undefined, now: number): Publication {
    const { envelope, role } = outgoing;
    const spec = this.specOf(outgoing);
    const options = toPublishOptions(outgoing, history);
    const content = contentOf(envelope);
    if (options.replyTo !== undefined) options.replyTo = this.nameOnBroker(options.replyTo);
    // Elsewhere the broker would let a high priority overtake, even within a unit of order.
    if (hasPriorities(spec) || isForeign(spec)) options.priority = envelope.priority;
    if (needsNothing(outgoing)) {
      options.mandatory = role !== 'reply';
      if (role === 'reply' && isTemporaryName(spec.name)) options.persistent = false; // Its caller waits in memory.
      if (spec.kind !== 'topic') return { exchange: '', routingKey: this.nameOnBroker(spec.name), content, options };
      return { exchange: spec.name, routingKey: '', content, options: { ...options, mandatory: false } };
    }
    const ticks = ticksUntil(outgoing.due, now);
    // A time to live would cut a delay short, so a delayed message expires only when a consumer meets it.
    if (ticks > 0) return { exchange: enterDelay(ticks, options), routingKey: spec.name, content, options };
    if (!isForeign(spec) || isRequest(envelope)) options.expiration = timeToLive(envelope, now);
    options.mandatory = spec.kind !== 'topic';
    const { exchange, routingKey } = this.addressOf(spec, envelope, role);
    return { exchange, routingKey, content, options };
  }

  private addressOf(
    spec: Spec,
    { unitOfOrder }: Envelope,
    role: Outgoing['role'],
  ): Omit<Publication, 'content' | 'options'> {
    const { name } = spec;
    const partitions = this.ready.get(name)?.partitions;
    const partition = partitions && unitOfOrder !== undefined ? partitionOf(unitOfOrder, partitions) : undefined;
    const given = settingsOf(spec).rabbitmq;
    if (spec.kind === 'topic') {
      if (partition !== undefined) return { exchange: unitsExchange(name), routingKey: String(partition) };
      return { exchange: given?.exchange ?? name, routingKey: given?.routingKey ?? '' };
    }
    if (partition !== undefined) return { exchange: '', routingKey: partitionQueue(name, partition) };
    // A retry or a replay must reach this queue alone, and not all that are bound to the exchange.
    if (given?.exchange === undefined || role === 'move') return { exchange: '', routingKey: name };
    return { exchange: given.exchange, routingKey: given.routingKey ?? name };
  }

  /** A move, or a send through a bare `queue(name)`, takes the settings that the name was declared with. */
  private specOf({ to, role }: Outgoing): Spec {
    return role === 'reply' ? to : (this.declared.get(to.name) ?? to);
  }

  private async ensure(spec: Spec, topology: Topology): Promise<Readiness> {
    let ready = this.ready.get(spec.name);
    const isReference = !this.declared.has(spec.name) && !hasSettings(spec as DestinationSpec);
    if (ready && (isReference || !ready.isReference)) return ready;
    if (isReference) await topology.declareUnlessPresent(spec as DestinationSpec);
    else await topology.declare(spec);
    if (spec.kind === 'topic') await this.bindSubscriptions(spec, topology);
    // A sender that knows only the name cannot route the expiry of a queue with settings.
    if (!isReference && spec.kind === 'queue' && !isForeign(spec)) await topology.routeExpiry(spec);
    const partitions = isReference && spec.kind === 'queue' ? undefined : partitionsOf(spec);
    ready = { isReference, partitions, expiry: false, delayLevels: 0 };
    this.ready.set(spec.name, ready);
    return ready;
  }

  /** An exchange that was deleted took its bindings with it, and its messages would go unheard. */
  private async bindSubscriptions({ name }: Spec, topology: Topology): Promise<void> {
    for (const spec of [...this.declared.values()])
      if (spec.kind === 'subscription' && spec.topic.name === name) await topology.bindSubscription(spec);
  }

  private async declareReplyQueue(spec: Spec, topology: Topology): Promise<void> {
    try {
      await topology.declare(spec, this.nameOnBroker(spec.name), REPLY_QUEUE_LIMIT);
    } catch (error) {
      if (!this.declared.has(spec.name)) throw error;
      const alias = `${spec.name}.${++this.renamings}`;
      await topology.declare(spec, alias);
      this.aliases.set(spec.name, alias);
    }
  }
}

/** A reply's address, or another's temporary queue, is never declared. */
function needsNothing({ role, to }: Outgoing): boolean {
  return role === 'reply' || isTemporaryName(to.name);
}

function contentOf({ payload }: Envelope): Buffer {
  return typeof payload === 'string'
    ? Buffer.from(payload)
    : Buffer.from(payload.buffer, payload.byteOffset, payload.length);
}
