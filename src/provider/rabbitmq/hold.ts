import { hash } from 'node:crypto';
import type { Message } from 'amqplib';
import { BeanpostError } from '../../core/errors.js';
import { isMakeshiftId } from '../../core/ids.js';
import type { Envelope } from '../../core/message.js';
import type { Delivery, Outgoing, Retry, Settlement } from '../provider.js';
import { unpack } from './pack.js';
import type { Shipment } from './shipment.js';
import { historyOf, returnsOf, toEnvelope } from './wire.js';

interface Membership {
  readonly pack: Hold;
  readonly index: number;
  readonly envelope: Envelope;
}

/** A message that the broker has given to one of our channels, and that we have not acknowledged. */
export class Hold {
  readonly tag: number;
  readonly returns: number | undefined;
  envelope: Envelope;
  attempts: number;
  /** Deliveries known to have ended. */
  deliveries: number;
  interrupted: boolean;
  /** When a retry that waits in place is due, in milliseconds since the epoch. */
  due: number | undefined;
  handout: Handout | undefined;
  older: Hold | undefined;
  newer: Hold | undefined;
  /** For a pack, its messages that are not yet acknowledged. They have its tag, and only it is known to the channel. */
  readonly members: Set<Hold> | undefined;
  /** For a pack, how many messages it came with; else 1. */
  readonly count: number = 1;
  private readonly deliveriesOnArrival: number;
  /** Otherwise the envelope has the time of its arrival, which differs for each delivery. */
  private readonly isStamped: boolean;

  constructor(
    message: Message,
    now: number,
    /** On the elapsed clock. */
    readonly since: number,
    readonly within?: Membership,
  ) {
    const { attempts, deliveries } = historyOf(message);
    this.tag = message.fields.deliveryTag;
    this.returns = returnsOf(message);
    this.envelope = within?.envelope ?? toEnvelope(message, now);
    this.attempts = attempts;
    this.deliveries = deliveries;
    this.deliveriesOnArrival = deliveries;
    this.isStamped = Number.isSafeInteger(message.properties.timestamp);
    this.interrupted = message.fields.redelivered && !within;
    const packed = within ? undefined : unpack(message);
    if (!packed) return;
    this.count = packed.length;
    this.members = new Set(
      packed.map((envelope, index) => new Hold(message, now, since, { pack: this, index, envelope })),
    );
  }

  /** Some of its messages are done, and would come again with the rest. */
  get isBroken(): boolean {
    return this.members !== undefined && this.members.size > 0 && this.members.size < this.count;
  }

  /** Some of its messages have been handed out, and would come again as if new. */
  get isBegun(): boolean {
    return this.isBroken || [...(this.members ?? [])].some(({ handout, deliveries }) => handout || deliveries > 0);
  }

  /** Itself, or what is left of a pack. */
  get messages(): Iterable<Hold> {
    return this.members ?? [this];
  }

  /** Returns what can now be acknowledged to the broker, if anything. */
  finish(): Hold | undefined {
    const pack = this.within?.pack;
    pack?.members?.delete(this);
    return pack?.members?.size ? undefined : (pack ?? this);
  }

  /** The same for each delivery of this copy of the message, in any process. */
  get key(): string {
    const { id, payload, timestamp, replayCount } = this.envelope;
    const name = isMakeshiftId(id) ? '' : id;
    const identity = `${name}\n${name && this.isStamped ? timestamp : hash('sha256', payload, 'base64')}`;
    return hash('sha256', `${identity}\n${replayCount}\n${this.deliveriesOnArrival}`, 'base64').slice(0, 16);
  }
}

/** Publishes what is left of packs to their queue, singly. Once it resolves, the packs can be acknowledged. */
export type Scatter = (queue: string, packs: readonly Hold[]) => Promise<void>;

/** Whatever has the channel that a hold belongs to. */
export interface Holder {
  readonly source: string;
  /** The copy to publish for a retry; `undefined` if the retry waits in place. */
  copyFor(retry: Retry): Outgoing | undefined;
  /** Called once the commit's sends are confirmed. A retry that was published comes as `acknowledge`. */
  settle(hold: Hold, settlement: Settlement): void;
  record(handout: Handout, attempts: number): Promise<void>;
}

/** One delivery of a hold to our caller. */
export class Handout implements Delivery {
  readonly envelope: Envelope;
  readonly attempts: number;
  readonly deliveryCount: number;
  readonly interrupted: boolean;
  state: 'open' | 'settling' | 'ended' = 'open';
  /** The sends that its settlement is waiting for. */
  shipment: Shipment | undefined;
  recorded: number | undefined;

  constructor(
    readonly hold: Hold,
    readonly holder: Holder,
    readonly longestRetry: number | undefined,
  ) {
    this.envelope = hold.envelope;
    this.attempts = hold.attempts;
    this.interrupted = hold.interrupted;
    this.deliveryCount = hold.deliveries + (hold.interrupted ? 2 : 1);
    hold.handout = this;
  }

  get source(): string {
    return this.holder.source;
  }

  /** Its channel has closed. A tag means nothing on another channel, so it can never be settled. */
  lose(): void {
    this.state = 'ended';
    this.shipment?.end(deliveryLost());
  }
}

export function deliveryLost(): BeanpostError {
  return new BeanpostError('DELIVERY_LOST', 'The message was already settled, or the broker has taken it back.');
}

export function openHandout(delivery: Delivery): Handout {
  if (delivery instanceof Handout && delivery.state === 'open') return delivery;
  throw deliveryLost();
}
