import type { Logger } from 'pino';
import { BeanpostError } from '../core/errors.js';
import { type Message, toMessage } from '../core/message.js';
import { type Producer, ScopedProducer, type TransactionContext } from '../session/producer.js';
import type { Session } from '../session/session.js';
import type { Invocation } from './invocation.js';

/** The second argument of `onMessage`. It belongs to one run of one message, and can be destructured. */
export interface Context<Body = unknown> extends TransactionContext {
  readonly message: Message<Body>;
  /** The app's logger, with the bean, the destination and the message's id. */
  readonly log: Logger;
  /** The session of the instance that is handling the message. */
  readonly session: Session;
  /** With `transaction: 'bean'`, commits the sends of its work apart from the message's receipt. */
  readonly transaction: Producer['transaction'];
}

/** Everything here is made on first use, since most handlers use little of it. */
export class HandlerContext extends ScopedProducer implements Context {
  private ownMessage: Message | undefined;

  constructor(
    readonly invocation: Invocation,
    private readonly body: unknown,
  ) {
    super(invocation.messaging, invocation);
  }

  get message(): Message {
    const { envelope, deliveryCount } = this.invocation.delivery;
    this.ownMessage ??= toMessage(envelope, this.body, deliveryCount);
    return this.ownMessage;
  }

  get log(): Logger {
    return this.invocation.log;
  }

  get session(): Session {
    return this.invocation.instance.session;
  }

  get transaction(): Producer['transaction'] {
    const { name, options } = this.invocation.bean;
    if (options.transaction !== 'none') return this.producer.transaction.bind(this.producer);
    const message = `Bean ${name} has transaction: 'none'. To begin its own, give it transaction: 'bean'.`;
    return () => Promise.reject(new BeanpostError('NO_TRANSACTION', message));
  }
}
