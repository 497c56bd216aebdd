import { endsBy } from '../core/clock.js';
import { isTemporaryName } from '../core/destination-spec.js';
import { detached } from '../core/detached.js';
import { BeanpostError } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import { findScope, type Scope } from '../transaction/scope.js';
import type { Transaction } from '../transaction/transaction.js';
import { Custody } from './custody.js';
import { Intake } from './intake.js';
import { Listeners } from './listeners.js';
import type { Messaging } from './messaging.js';
import { consumerOptions, type SessionSettings } from './session-options.js';
import { readingOf, sourceOf } from './source.js';

/** The receiving half of a session, which is made only when the session first needs it. */
export class Receiving {
  readonly custody: Custody;
  readonly listeners: Listeners;
  /** Only work that is running may still receive. */
  isClosing = false;
  private readonly intakes = new Set<Intake>();
  /** The turns of `for await` loops that are under way. */
  private readonly turns = new Set<Promise<void>>();

  constructor(
    readonly messaging: Messaging,
    settings: SessionSettings,
    /** The session's own transaction, if it is transacted. */
    private readonly ownTransaction: () => Transaction | undefined,
  ) {
    this.custody = new Custody(settings, () => this.listeners.pump());
    this.listeners = new Listeners(messaging, this.custody, ownTransaction);
  }

  async openIntake(destination: unknown, given: unknown): Promise<Intake> {
    const { targets, sessions } = this.messaging;
    const target = targets.of('createConsumer()', destination);
    const { definition, link } = target;
    const owner = `A consumer of ${definition.label}`;
    const options = parseOptions(owner, consumerOptions, given);
    const isPlain = definition.kind === 'topic' && options.subscription === undefined;
    const source = sourceOf(owner, definition, isPlain ? { ...options, durable: options.durable ?? false } : options);
    const intake = new Intake(target, source, this.custody, this.messaging);
    const temporary = isTemporaryName(definition.name) ? sessions.temporary(definition.name) : undefined;
    const reading = { ...readingOf(source, options), prefetch: options.prefetch };
    // The provider's consumer outlives this call, so it must not inherit its context.
    const opening = detached(() => targets.consume(target, source, options.noLocal, () => intake.connect(reading)));
    // If it is closed while it opens, the provider has not seen the last of it until the opening has ended too.
    const gone = Promise.allSettled([opening, intake.closed]);
    temporary?.admit(intake, gone);
    this.intakes.add(intake);
    void gone.then(() => {
      this.intakes.delete(intake);
      if (source.kind === 'subscription' && isTemporaryName(source.name)) targets.forget(link, source.name);
    });
    try {
      await opening;
      if (!intake.isOpen) throw new BeanpostError('NOT_RUNNING', 'The session is closed.');
    } catch (error) {
      await intake.close();
      throw error;
    }
    link.isEssential = true;
    return intake;
  }

  /** Waits for a running listener, unless that is the caller. */
  async closeIntake(intake: Intake): Promise<void> {
    const closing = intake.close();
    if (!this.listeners.isCalledFromListener && (await this.listenerEnded(intake))) await intake.close();
    await closing;
  }

  ambientScope(): Scope | undefined {
    return findScope((scope) => scope.owner === this.messaging);
  }

  /** The transaction that a message received now would belong to. Throws if that has ended. */
  transactionIn(ambient: Scope | undefined): Transaction | undefined {
    if (this.custody.settings.transacted) return this.ownTransaction();
    const refusal = ambient?.refusal;
    if (refusal) throw refusal;
    return ambient?.transaction;
  }

  /** Returns the function that ends it. */
  beginTurn(): () => void {
    let end!: () => void;
    const turn = new Promise<void>((resolve) => {
      end = resolve;
    });
    this.turns.add(turn);
    return () => {
      this.turns.delete(turn);
      end();
    };
  }

  /** Ends the pending receives, and starts no more listeners. */
  beginClosing(): void {
    this.isClosing = true;
    this.listeners.close();
    for (const intake of this.intakes) intake.wake();
  }

  /** Resolves once no listener is running, and no loop is working on a message. */
  async idle(): Promise<void> {
    await Promise.all([this.listeners.running, ...this.turns]);
  }

  /** Resolves to whether the running listener, if any, ended within the app's `stopTimeout`. */
  async listenerEnded(intake?: Intake): Promise<boolean> {
    const { environment, settings } = this.messaging;
    const run = this.listeners.runOf(intake);
    return !run || endsBy(environment.clock, environment.clock.elapsed() + settings.stopTimeout, run);
  }

  async settled(): Promise<void> {
    await Promise.all([...this.intakes].map((intake) => intake.settled()));
  }

  /** With `force`, it also takes their messages from the listener and the loops that are still running. */
  async close(cause: Error, force: boolean): Promise<void> {
    if (force) this.listeners.abort(cause);
    this.custody.giveBack(cause, force);
    await Promise.all([...this.intakes].map((intake) => intake.close()));
  }

  async closed(): Promise<void> {
    await Promise.allSettled([...this.intakes].map((intake) => intake.closed));
  }
}
