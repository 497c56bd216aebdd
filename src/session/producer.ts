import type { BodyInput, Destination, Queue, Reply, Topic } from '../core/destination.js';
import { BeanpostError } from '../core/errors.js';
import { invalidOption } from '../core/options.js';
import { TransactionHandle } from '../transaction/current.js';
import { findScope, type Scope } from '../transaction/scope.js';
import type { Messaging } from './messaging.js';
import type { Gathered } from './requester.js';
import type { GatherOptions, RequestOptions, SendOptions, TransactionOptions } from './send-options.js';

export type Work<T> = (transaction: TransactionContext) => T | Promise<T>;

/**
 * Sends messages. Inject it into any service: a send joins the current transaction, however deep the call. The app, a
 * session and a handler's context all send in the same way.
 */
export abstract class Producer {
  /** Throws unless the app has started. */
  protected abstract get messaging(): Messaging;

  protected get scope(): Scope | undefined {
    const { messaging } = this;
    return findScope((scope) => scope.owner === messaging);
  }

  /**
   * Resolves to the message's id once it is stored. In a transaction it resolves at once, the message leaves with the
   * commit, and it need not be awaited: a failure that nobody awaits fails the transaction.
   */
  send<D extends Destination>(destination: D, body: BodyInput<D>, options?: SendOptions): Promise<string> {
    try {
      return this.messaging.send(this.scope, destination, body, options);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Sends at once, outside any transaction, and resolves to what the handler returns. */
  async request<Q extends Queue>(queue: Q, body: BodyInput<Q>, options?: RequestOptions): Promise<Reply<Q>> {
    return await this.messaging.request(this.scope, 'queue', queue, body, options);
  }

  /** Publishes at once, outside any transaction, and collects the subscribers' replies until `count` or `timeout`. */
  async gather<T extends Topic>(topic: T, body: BodyInput<T>, options?: GatherOptions): Promise<Gathered<Reply<T>>> {
    return (await this.messaging.request(this.scope, 'topic', topic, body, options)) as Gathered<Reply<T>>;
  }

  /**
   * Every send made by `work`, through any producer, leaves together when it resolves, or never if it throws. Inside a
   * current transaction, `work` joins that one.
   */
  transaction<T>(work: Work<T>): Promise<T>;
  transaction<T>(options: TransactionOptions | undefined, work: Work<T>): Promise<T>;
  async transaction<T>(first: TransactionOptions | Work<T> | undefined, second?: Work<T>): Promise<T> {
    const [options, work] = typeof first === 'function' ? [{}, first] : [first ?? {}, second];
    if (typeof work !== 'function') throw invalidOption('transaction()', 'the last argument must be a function');
    const { messaging } = this;
    return messaging.transaction(this.scope, options, (scope) => work(new ScopedProducer(messaging, scope)));
  }
}

/** What the work of a transaction can do. Its members can be destructured. */
export interface TransactionContext {
  readonly send: Producer['send'];
  readonly request: Producer['request'];
  readonly gather: Producer['gather'];
  /** Dooms the transaction without throwing. It counts as a failure: a message is retried, and a caller is rejected. */
  readonly setRollbackOnly: () => void;
  /** Runs `hook` outside the transaction, once it has committed. A crash can skip it, and a throw is only logged. */
  readonly afterCommit: (hook: () => unknown) => void;
  /** As `afterCommit`. Neither kind runs if the outcome is unknown. */
  readonly afterRollback: (hook: () => unknown) => void;
  /** Aborted when the work times out, or when the deadline of `stop()` passes. */
  readonly signal: AbortSignal;
}

/** Belongs to one piece of work, even when it is called from a callback that has lost the async context. */
class HomeProducer extends Producer {
  constructor(
    protected readonly messaging: Messaging,
    private readonly home: Scope,
  ) {
    super();
  }

  override get scope(): Scope {
    const scope = super.scope;
    return scope?.isWithin(this.home) ? scope : this.home;
  }
}

export class ScopedProducer implements TransactionContext {
  constructor(
    private readonly messaging: Messaging,
    private readonly home: Scope,
  ) {}

  get send(): Producer['send'] {
    return Producer.prototype.send.bind(this.producer);
  }

  get request(): Producer['request'] {
    return Producer.prototype.request.bind(this.producer);
  }

  get gather(): Producer['gather'] {
    return Producer.prototype.gather.bind(this.producer);
  }

  get setRollbackOnly(): () => void {
    return () => this.handle('roll back. Throw instead').setRollbackOnly();
  }

  get afterCommit(): (hook: () => unknown) => void {
    return (hook) => this.handle('wait for. Call the hook at once').afterCommit(hook);
  }

  get afterRollback(): (hook: () => unknown) => void {
    return (hook) => this.handle('wait for. Catch the error instead').afterRollback(hook);
  }

  get signal(): AbortSignal {
    return this.home.signal;
  }

  protected get producer(): HomeProducer {
    return new HomeProducer(this.messaging, this.home);
  }

  private handle(purpose: string): TransactionHandle {
    const { scope } = this.producer;
    if (scope.refusal) throw scope.refusal;
    if (scope.transaction) return new TransactionHandle(scope, scope.transaction);
    throw new BeanpostError('NO_TRANSACTION', `There is no transaction to ${purpose}, or use transaction: 'required'.`);
  }
}
