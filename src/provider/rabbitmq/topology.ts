import type { Channel } from 'amqplib';
import {
  type DestinationSpec,
  expirationPolicy,
  isTemporaryName,
  type Spec,
  type SubscriptionSpec,
} from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import { describeError } from '../../core/failure.js';
import { randomId } from '../../core/ids.js';
import type { Caller } from './caller.js';
import { ACCESS_REFUSED, NOT_FOUND, PRECONDITION_FAILED, replyCode } from './connection.js';
import { declareLevel } from './delays.js';
import {
  DISCARD,
  DUE,
  EXPIRED,
  EXPIRY,
  FORMAT_VERSION,
  IDENTITY,
  isForeign,
  isTemporary,
  notesQueue,
  partitionQueue,
  partitionsOf,
  QUORUM,
  queueArguments,
  queuesOf,
  signatureOf,
  UNROUTABLE,
  unheardExchange,
  unitsExchange,
} from './layout.js';
import { REQUEST_HEADER } from './wire.js';

/** Declares queues, exchanges and bindings. Each shared part is declared when first needed, once per connection. */
export class Topology {
  private readonly done = new Map<string, Promise<void>>();

  constructor(readonly caller: Caller) {}

  /** After something that was declared turns out to be gone. */
  forget(): void {
    this.done.clear();
  }

  /** `name` is what a queue is called on the broker. */
  async declare(spec: Spec, name: string = spec.name, limit?: number): Promise<void> {
    try {
      if (isForeign(spec)) await this.checkForeign(spec as DestinationSpec);
      else if (spec.kind === 'topic')
        await (isTemporary(spec) ? this.declareTemporaryTopic(spec) : this.declareTopic(spec));
      else await this.declareQueues(spec, name, limit);
      if (spec.kind === 'subscription') await this.subscribe(spec);
    } catch (error) {
      throw explain(spec, error);
    }
  }

  /** For a sender that knows only a name: whatever has that name will do, unless a newer beanpost made it. */
  async declareUnlessPresent(spec: DestinationSpec): Promise<void> {
    try {
      await this.declare(spec);
    } catch (error) {
      if (replyCode((error as Error).cause) !== PRECONDITION_FAILED || (error as BeanpostError).code === 'UNSUPPORTED')
        throw error;
    }
  }

  /** Whether an existing queue has our default arguments, and so our delivery limit. */
  isOurs(name: string): Promise<boolean> {
    const declaring = this.caller.call((channel) =>
      channel.assertQueue(name, { arguments: queueArguments({ kind: 'queue', name }, false) }),
    );
    return declaring.then(
      () => true,
      () => false,
    );
  }

  /**
   * An address cannot tell brokers apart: many are "localhost", and one has many names. So the first client to ask leaves
   * a random id in an exchange's argument, which the broker's refusal tells to each later one.
   */
  async identify(): Promise<string> {
    const proposed = `beanpost.${randomId().slice(-12)}`; // Short, since the broker cuts a long refusal.
    try {
      await this.caller.call((channel) =>
        channel.assertExchange(IDENTITY, 'fanout', { alternateExchange: proposed, internal: true }),
      );
      return proposed;
    } catch (error) {
      const existing = /current is .*?'(beanpost[^']+)'/.exec(describeError(error).message)?.[1];
      if (existing) return existing;
      throw explain({ kind: 'topic', name: IDENTITY }, error);
    }
  }

  async countPartitions(name: string): Promise<number> {
    let count = 0;
    while (await this.caller.checkQueue(partitionQueue(name, count))) count++;
    return count;
  }

  /** Gives what expires in the queue a way to its expiration destination. */
  routeExpiry(spec: Spec): Promise<void> {
    const signature = signatureOf(spec);
    return this.once(`expiry ${signature}`, async () => {
      const policy = expirationPolicy(spec);
      await this.declareExpiry();
      if (typeof policy === 'string') await this.bind({ kind: 'queue', name: DISCARD }, EXPIRED, signature);
      else {
        await this.declareUnlessPresent(policy);
        await this.bind(policy, EXPIRED, signature);
      }
    });
  }

  /** Gives a delay of up to so many levels a way to the queue or topic. */
  async routeDelay(to: Pick<Spec, 'kind' | 'name'>, levels: number): Promise<void> {
    await this.once(DUE, async () => {
      await this.declareUnroutable();
      await this.caller.call((channel) => channel.assertExchange(DUE, 'direct', { alternateExchange: UNROUTABLE }));
    });
    for (let level = 0; level < levels; level++)
      await this.step(`level ${level}`, (channel) => declareLevel(channel, level));
    await this.once(`due ${to.name}`, () => this.bind(to, DUE, to.name));
  }

  /** If its queue has gone as well, that is for its consumer to put right. */
  async bindSubscription(spec: SubscriptionSpec): Promise<void> {
    try {
      await this.bindToTopic(spec);
    } catch (error) {
      if (replyCode(error) !== NOT_FOUND) throw error;
    }
  }

  /** Deletes a non-durable subscription, unless another process still consumes it. `name` is as in `declare`. */
  async removeTemporary(spec: Spec, name: string): Promise<void> {
    if (!isTemporaryName(name) && (await this.caller.hasConsumers(name, 4))) return;
    for (const queue of queuesOf(name, partitionsOf(spec))) await this.deleteQueue(queue);
    if (spec.kind === 'topic') await this.caller.call((channel) => channel.deleteExchange(name));
  }

  async removeQueue(name: string): Promise<void> {
    const queues = queuesOf(name, await this.countPartitions(name));
    // From the last, so that an interruption leaves what the next call can find.
    for (const queue of [notesQueue(name), ...queues.reverse()]) await this.deleteQueue(queue);
    this.forget();
  }

  async removeTopic(name: string): Promise<void> {
    try {
      for (const exchange of [name, unitsExchange(name)])
        await this.caller.call((channel) => channel.deleteExchange(exchange, { ifUnused: true }));
    } catch (cause) {
      if (replyCode(cause) !== PRECONDITION_FAILED) throw cause;
      const message = `topic "${name}" was not deleted, since it has subscriptions that this app does not know. Delete those first, by name.`;
      throw new BeanpostError('DESTINATION_IN_USE', message, { cause });
    }
    this.forget();
  }

  private async deleteQueue(name: string): Promise<void> {
    await this.caller.call((channel) => channel.deleteQueue(name));
  }

  private async checkForeign(spec: DestinationSpec): Promise<void> {
    const exchange = spec.rabbitmq?.exchange ?? (spec.kind === 'topic' ? spec.name : undefined);
    if (exchange && !(await this.caller.hasExchange(exchange))) throw missing(spec, `exchange "${exchange}"`);
    if (spec.kind === 'queue' && !(await this.caller.checkQueue(spec.name)))
      throw missing(spec, `queue "${spec.name}"`);
  }

  private async declareQueues(spec: Spec, name: string, limit: number | undefined): Promise<void> {
    if (name === spec.name && !name.startsWith('beanpost.') && (await this.caller.hasExchange(name))) {
      throw nameTaken(spec, 'an exchange');
    }
    for (const [index, queue] of queuesOf(name, partitionsOf(spec)).entries()) {
      await this.caller.call(
        (channel) => channel.assertQueue(queue, { arguments: queueArguments(spec, index > 0) }),
        limit,
      );
    }
  }

  private async declareTopic(spec: DestinationSpec): Promise<void> {
    if (await this.caller.checkQueue(spec.name)) throw nameTaken(spec, 'a queue');
    const partitions = partitionsOf(spec);
    const unheard = unheardExchange(partitions);
    await this.declareDiscard();
    await this.step(unheard, async (channel) => {
      await channel.assertExchange(unheard, 'fanout');
      await channel.bindQueue(DISCARD, unheard, '');
    });
    await this.caller.call(async (channel) => {
      await channel.assertExchange(spec.name, 'fanout', { alternateExchange: unheard });
      if (partitions > 0) await channel.assertExchange(unitsExchange(spec.name), 'direct');
    });
  }

  /** An exchange cannot expire, so it is made to end with its last binding, which is to a queue that can. */
  private declareTemporaryTopic(spec: DestinationSpec): Promise<void> {
    return this.caller.call(async (channel) => {
      await channel.assertQueue(spec.name, { arguments: queueArguments(spec, false) });
      await channel.assertExchange(spec.name, 'direct', { autoDelete: true });
      await channel.bindQueue(spec.name, spec.name, 'anchor');
    });
  }

  private async subscribe(spec: SubscriptionSpec): Promise<void> {
    await this.declare(spec.topic);
    await this.routeExpiry(spec); // Senders do not know the subscriptions, so they cannot do this when it is first needed.
    await this.bindToTopic(spec);
  }

  private async bindToTopic(spec: SubscriptionSpec): Promise<void> {
    const { name, topic } = spec;
    await this.caller.call(async (channel) => {
      const { exchange = topic.name, routingKey = isForeign(topic) ? '#' : '' } = topic.rabbitmq ?? {};
      await channel.bindQueue(name, exchange, routingKey);
      for (let partition = 0; partition < partitionsOf(spec); partition++) {
        await channel.bindQueue(partitionQueue(name, partition), unitsExchange(topic.name), String(partition));
      }
    });
  }

  private async declareExpiry(): Promise<void> {
    await this.declareUnroutable();
    await this.declareDiscard();
    await this.step(EXPIRY, async (channel) => {
      await channel.assertExchange(EXPIRED, 'direct', { alternateExchange: UNROUTABLE });
      await channel.assertExchange(EXPIRY, 'headers', { alternateExchange: EXPIRED });
      await channel.bindQueue(DISCARD, EXPIRY, '', { 'x-match': 'all', [REQUEST_HEADER]: null }); // Any value.
    });
  }

  private declareUnroutable(): Promise<void> {
    return this.step(UNROUTABLE, async (channel) => {
      await channel.assertExchange(UNROUTABLE, 'fanout');
      await channel.assertQueue(UNROUTABLE, { arguments: QUORUM });
      await channel.bindQueue(UNROUTABLE, UNROUTABLE, '');
    });
  }

  private declareDiscard(): Promise<void> {
    return this.step(DISCARD, (channel) =>
      channel.assertQueue(DISCARD, { arguments: { ...QUORUM, 'x-max-length': 0 } }),
    );
  }

  private async bind({ kind, name }: Pick<Spec, 'kind' | 'name'>, exchange: string, key: string): Promise<void> {
    await this.caller.call((channel) =>
      kind === 'topic' ? channel.bindExchange(name, exchange, key) : channel.bindQueue(name, exchange, key),
    );
  }

  private step(key: string, work: (channel: Channel) => Promise<unknown>): Promise<void> {
    return this.once(key, async () => void (await this.caller.call(work)));
  }

  private once(key: string, work: () => Promise<void>): Promise<void> {
    let working = this.done.get(key);
    if (!working) {
      working = work();
      working.catch(() => this.done.delete(key));
      this.done.set(key, working);
    }
    return working;
  }
}

function missing(spec: Spec, what: string): BeanpostError {
  return new BeanpostError(
    'UNKNOWN_DESTINATION',
    `${spec.kind} "${spec.name}" is marked as existing, but RabbitMQ has no ${what}. Create it, or remove "existing".`,
  );
}

function nameTaken(spec: Spec, other: string): BeanpostError {
  return new BeanpostError(
    'DESTINATION_CONFLICT',
    `"${spec.name}" is already ${other} on RabbitMQ, so it cannot be a ${spec.kind}. Give one of them another name.`,
  );
}

function explain(spec: Spec, cause: unknown): unknown {
  const code = replyCode(cause);
  if (code !== PRECONDITION_FAILED && code !== ACCESS_REFUSED) return cause;
  const subject = `${spec.kind} "${spec.name}"`;
  const said = /with message "(.*)"/s.exec(describeError(cause).message)?.[1] ?? describeError(cause).message;
  const useAsItIs = 'or use it as it is with { rabbitmq: { existing: true } }';
  if (code === ACCESS_REFUSED) {
    return new BeanpostError('ACCESS_REFUSED', `${subject}: ${said}. Grant the permission, ${useAsItIs}.`, { cause });
  }
  const version = Number(/current is .*beanpost\.v(\d+)\./.exec(said)?.[1]);
  if (version > FORMAT_VERSION) {
    const message = `${subject} was declared by a newer beanpost, in format ${version}; this one knows ${FORMAT_VERSION}. Upgrade beanpost.`;
    return new BeanpostError('UNSUPPORTED', message, { cause });
  }
  const [asked, current] = [...said.matchAll(/'(subscription\S*) /g)].map(([, mark]) => mark);
  if (current !== undefined && asked !== current) {
    const message = `${subject} exists with another "selector", and on RabbitMQ a new one would also drop what the old one selected. Empty it and unsubscribe, or choose a new name.`;
    return new BeanpostError('DESTINATION_CONFLICT', message, { cause });
  }
  const message = `${subject} is already on RabbitMQ with other settings: ${said}. Match those settings, empty and delete it, ${useAsItIs}.`;
  return new BeanpostError('DESTINATION_CONFLICT', message, { cause });
}
