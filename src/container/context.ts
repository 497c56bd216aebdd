import type { Logger } from 'pino';
import { BeanpostError } from '../core/errors.js';
import type { Message } from '../core/message.js';
import { toMessage } from '../core/to-message.js';
import { type Producer, ScopedProducer, type TransactionContext } from '../session/producer.js';
import type { Session } from '../session/session.js';
import type { Invocation } from './invocation.js';

/** The second argument of `onMessage`. It belongs to one run of one message, and can be destructured. */
export interface Context<Body = unknown> extends TransactionContext {
  /** In a batch, the first. */
  readonly message: Message<Body>;
  /** Those of a batch, in the order of its bodies; otherwise the one. */
  readonly messages: readonly Message<Body>[];
  /** The app's logger, with the bean, the destination and the message's id. */
  readonly log: Logger;
  /** The session of the instance that is handling the message. */
  readonly session: Session;
  /** With `transaction: 'bean'`, commits the sends of its work apart from the message's receipt. */
  readonly transaction: Producer['transaction'];
}

/** Everything here is made on first use, since most handlers use little of it. */
export class HandlerContext extends ScopedProducer implements Context {
  private ownMessages: Message[] | undefined;

  constructor(
    readonly invocation: Invocation,
    private readonly bodies: readonly unknown[],
  ) {
    super(invocation.messaging, invocation);
  }

  get message(): Message {
    return this.messages[0] as Message;
  }

  get messages(): readonly Message[] {
    const { deliveries, reruns } = this.invocation.job;
    this.ownMessages ??= deliveries.map(({ envelope, deliveryCount }, index) =>
      toMessage(envelope, this.bodies[index], deliveryCount + reruns),
    );
    return this.ownMessages;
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
