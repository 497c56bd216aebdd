import {
  type Body,
  type Destination,
  DestinationDefinition,
  type DestinationOptions,
  type Queue,
  type Topic,
} from '../core/destination.js';
import { sessionsTemporaryName } from '../core/destination-spec.js';
import { detached } from '../core/detached.js';
import { BeanpostError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { timedId } from '../core/ids.js';
import type { Message } from '../core/message.js';
import { invalidOption, parseOptions } from '../core/options.js';
import { findScope, type Scope } from '../transaction/scope.js';
import { composeReply, weightOf } from './compose.js';
import { MessageConsumer } from './message-consumer.js';
import type { Messaging } from './messaging.js';
import { Producer } from './producer.js';
import { Received } from './received.js';
import { Receiving } from './receiving.js';
import {
  type ConsumerOptions,
  DEFAULT_SESSION,
  parseSessionOptions,
  type SessionOptions,
  type SessionSettings,
  type SnapshotOptions,
  snapshotOptions,
} from './session-options.js';
import type { OpenSession } from './sessions.js';
import { snapshotOf } from './snapshot.js';
import { sourceOf } from './source.js';
import { Temporary } from './temporary.js';

export type TemporaryOptions<Body, Input> = Omit<DestinationOptions<Body, Input>, 'unitOfWork' | 'rabbitmq' | 'reply'>;

/** A cheap object over the app's shared connections, for sending and receiving. Each bean instance owns one. */
export class Session extends Producer {
  private readonly settings: SessionSettings;
  /** A transacted session's transaction, from the first work after a commit or rollback. */
  private local: Scope | undefined;
  private held:
    | { readonly receiving: Receiving; readonly temporaries: Temporary[]; readonly entry: OpenSession }
    | undefined;
  private closing: Promise<void> | undefined;
  private isClosed = false;

  constructor(
    private readonly shared: Messaging,
    options?: SessionOptions,
  ) {
    super();
    this.settings = options === undefined ? DEFAULT_SESSION : parseSessionOptions(options);
  }

  /** Once this resolves, a consumer of a topic gets what is published. */
  async createConsumer<D extends Destination>(
    destination: D,
    options: ConsumerOptions = {},
  ): Promise<MessageConsumer<Body<D>>> {
    const { receiving } = this.holdings;
    return new MessageConsumer(await receiving.openIntake(destination, options), receiving);
  }

  /** The messages that are waiting now, oldest first, without taking them. */
  async *browse<Q extends Queue>(queue: Q, options: SnapshotOptions = {}): AsyncGenerator<Message<Body<Q>>, void> {
    const { selector } = parseOptions('browse()', snapshotOptions, options);
    const target = this.messaging.targets.of('browse()', queue);
    if (target.definition.kind !== 'queue') {
      throw invalidOption(
        'browse()',
        `${target.definition.label} holds no messages; use app.admin.browse on a subscription`,
      );
    }
    yield* snapshotOf(target, selector) as AsyncGenerator<Message<Body<Q>>, void>;
  }

  /** Answers a message that a session has received and that has a `replyTo`. It leaves as a send does. */
  reply(message: Message, body: unknown): Promise<string> {
    let scope: Scope | undefined;
    let sending: Promise<string>;
    try {
      const { messaging } = this;
      scope = this.scope;
      const { intake, delivery } = this.receivedOf('reply()', message);
      const { envelope } = delivery;
      if (envelope.replyTo === undefined)
        throw invalidOption('reply()', 'the message has no "replyTo", so nobody expects one');
      if (scope?.refusal) throw scope.refusal;
      messaging.assertOpen();
      const encoded = intake.target.definition.reply.encode(body);
      const now = messaging.environment.clock.now();
      const outgoing = composeReply(envelope, envelope.replyTo, timedId(now), now, encoded);
      sending = messaging.post(scope?.transaction, intake.target.link, outgoing, weightOf(encoded, outgoing));
    } catch (error) {
      sending = Promise.reject(error);
    }
    return scope && !scope.hasEnded ? scope.supervise(sending) : sending;
  }

  /** Acknowledges all that the session has received or, given a message, that one and those before it. */
  async acknowledge(message?: Message): Promise<void> {
    this.assertOpen();
    const last = message === undefined ? undefined : this.receivedOf('acknowledge()', message);
    const custody = this.held?.receiving.custody;
    if (last && last.intake.custody !== custody)
      throw invalidOption('acknowledge()', 'another session received that message');
    await custody?.acknowledge(last);
  }

  /** Puts back all that is not acknowledged, to be delivered again from the oldest. */
  async recover(): Promise<void> {
    this.assertOpen();
    if (this.settings.transacted)
      throw invalidOption('recover()', 'a transacted session puts messages back by rollback()');
    this.held?.receiving.custody.recover();
    await this.held?.receiving.settled();
  }

  /** Resolves once the sends and receipts since the last commit or rollback are stored. If it rejects, the receipts go back. */
  async commit(): Promise<void> {
    const scope = this.takeTransaction();
    if (!scope) return;
    try {
      if (scope.hasSupervisedSends) await scope.checkSends();
      await this.shared.commit(scope, undefined);
    } finally {
      this.shared.end(scope);
    }
  }

  async rollback(): Promise<void> {
    const scope = this.takeTransaction();
    if (scope) this.shared.end(scope);
    await this.held?.receiving.settled();
  }

  /** Anyone may send to it, only this app may consume it, and it is deleted when this session closes. */
  createTemporaryQueue<Body = unknown, Input = Body>(
    options?: TemporaryOptions<Body, Input>,
  ): Promise<Queue<Body, Input>> {
    return this.createTemporary('queue', options) as Promise<Queue<Body, Input>>;
  }

  /** As `createTemporaryQueue`. */
  createTemporaryTopic<Body = unknown, Input = Body>(
    options?: TemporaryOptions<Body, Input>,
  ): Promise<Topic<Body, Input>> {
    return this.createTemporary('topic', options) as Promise<Topic<Body, Input>>;
  }

  /** Deletes a subscription with its messages, if there is one. It is refused while the subscription has a consumer. */
  async unsubscribe(topic: Topic, subscription: string): Promise<void> {
    const { targets } = this.messaging;
    const { definition, link } = targets.of('unsubscribe()', topic);
    if (typeof subscription !== 'string')
      throw invalidOption('unsubscribe()', "the second argument must be the subscription's name");
    const { name } = sourceOf('unsubscribe()', definition, { subscription });
    await detached(() => link.open());
    await link.provider.remove(name, true, true);
    targets.forget(link, name);
  }

  /**
   * Ends pending receives, waits for a running listener, rolls back, puts back what is not acknowledged, and deletes the
   * temporary destinations. Inside a listener it resolves at once, and the rest follows when that returns. Safe to repeat.
   */
  async close(): Promise<void> {
    this.closing ??= this.closeInOrder();
    if (!this.held?.receiving.listeners.isCalledFromListener) await this.closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  protected get messaging(): Messaging {
    // A failed handler's session is closed, but its late sends are better refused for being late.
    if (this.settings.transacted || !this.scope?.refusal) this.assertOpen();
    return this.shared;
  }

  protected override get scope(): Scope | undefined {
    if (!this.settings.transacted) return findScope((scope) => scope.owner === this.shared);
    this.local ??= this.shared.begin();
    return this.local;
  }

  private get holdings(): NonNullable<Session['held']> {
    const { shared, settings } = this;
    shared.assertOpen();
    if (this.closing) throw closedError();
    if (this.held) return this.held;
    const receiving = new Receiving(shared, settings, () =>
      settings.transacted ? this.scope?.transaction : undefined,
    );
    const entry: OpenSession = {
      beginClosing: () => receiving.beginClosing(),
      idle: () => receiving.idle(),
      listening: () => receiving.listeners.underWay,
      abort: () => this.finishClosing(true),
    };
    shared.sessions.open.add(entry);
    this.held = { receiving, temporaries: [], entry };
    return this.held;
  }

  private assertOpen(): void {
    if (this.isClosed) throw closedError();
  }

  private takeTransaction(): Scope | undefined {
    this.assertOpen();
    if (!this.settings.transacted) {
      throw new BeanpostError('NO_TRANSACTION', 'Create the session with { transacted: true } to commit or roll back.');
    }
    const { local } = this;
    this.local = undefined;
    return local;
  }

  private receivedOf(owner: string, message: unknown): Received {
    const received = Received.of(message);
    if (received) return received;
    throw invalidOption(owner, "the argument must be a message, exactly as a session's consumer gave it");
  }

  private async createTemporary(kind: 'queue' | 'topic', options: unknown): Promise<unknown> {
    const { temporaries } = this.holdings;
    const { targets, sessions } = this.shared;
    const destination = new DestinationDefinition(kind, sessionsTemporaryName(), options);
    const target = targets.of('A temporary destination', destination);
    const temporary = new Temporary(target, targets);
    await detached(() => targets.declare(target)).catch((error: unknown) => {
      targets.forget(target.link, destination.name);
      throw error;
    });
    if (this.isClosed) {
      await temporary.end();
      throw closedError();
    }
    sessions.temporaries.set(destination.name, temporary);
    temporaries.push(temporary);
    return destination;
  }

  private async closeInOrder(): Promise<void> {
    const receiving = this.held?.receiving;
    receiving?.beginClosing();
    await this.finishClosing(receiving ? !(await receiving.listenerEnded()) : false);
  }

  private async finishClosing(force: boolean): Promise<void> {
    const { shared, local, held } = this;
    this.isClosed = true;
    this.closing ??= Promise.resolve();
    this.local = undefined;
    if (!local && !held) return;
    const cause = new BeanpostError('STOPPED', 'The session was closed.');
    if (local) {
      local.abort(cause);
      shared.end(local);
    }
    if (!held) return;
    await held.receiving.close(cause, force);
    void held.receiving.closed().then(() => shared.sessions.open.delete(held.entry));
    await Promise.all(held.temporaries.splice(0).map((temporary) => this.endTemporary(temporary)));
  }

  /** One that cannot be deleted now ends with the app. */
  private async endTemporary(temporary: Temporary): Promise<void> {
    const { name } = temporary.target.definition;
    const { isHeld } = temporary;
    this.shared.sessions.temporaries.delete(name);
    const ending = temporary.end().catch((error: unknown) => {
      this.shared.environment.log.debug({ destination: name, error: describeError(error) }, 'could not delete it');
    });
    if (!isHeld) await ending;
  }
}

function closedError(): BeanpostError {
  return new BeanpostError('NOT_RUNNING', 'The session is closed.');
}
