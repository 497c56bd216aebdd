import type { Spec } from '../core/destination-spec.js';
import { detached } from '../core/detached.js';
import { describeError } from '../core/failure.js';
import type { Message } from '../core/message.js';
import { findScope, Scope } from '../transaction/scope.js';
import type { Transaction } from '../transaction/transaction.js';
import type { Custody } from './custody.js';
import type { Intake } from './intake.js';
import type { Messaging } from './messaging.js';
import type { Received } from './received.js';

export type Listener<Body = unknown> = (message: Message<Body>) => unknown;

export interface ListenerRun {
  readonly scope: Scope;
  readonly source: Spec;
}

/** Runs the listeners of one session, one at a time, taking their consumers in turn. */
export class Listeners {
  /** Resolves when no listener is running. */
  running: Promise<void> | undefined;
  private readonly listeners = new Map<Intake, Listener>();
  /** Those that may have a message, in the order of their next turns. */
  private readonly ready = new Set<Intake>();
  private current: Scope | undefined;
  private turn: { readonly intake: Intake; readonly ended: Promise<void> } | undefined;
  private isClosed = false;
  private hasWarned = false;

  constructor(
    private readonly messaging: Messaging,
    private readonly custody: Custody,
    /** The session's own, if it is transacted. */
    private readonly transaction: () => Transaction | undefined,
  ) {}

  get underWay(): ListenerRun | undefined {
    const { current, turn } = this;
    return current && turn && !current.hasEnded ? { scope: current, source: turn.intake.source } : undefined;
  }

  get isCalledFromListener(): boolean {
    return this.current !== undefined && findScope((scope) => scope.root === this.current) !== undefined;
  }

  /** The run that is under way, if it is for that consumer or none is named. */
  runOf(intake: Intake | undefined): Promise<void> | undefined {
    return !intake || this.turn?.intake === intake ? this.turn?.ended : undefined;
  }

  add(intake: Intake, listener: Listener): void {
    this.listeners.set(intake, listener);
    intake.onReady = () => {
      if (!intake.isOpen) this.listeners.delete(intake);
      this.ready.add(intake);
      this.pump();
    };
    intake.onReady();
  }

  pump(): void {
    this.running ??= detached(() => this.runAll());
  }

  /** Starts no more. */
  close(): void {
    this.isClosed = true;
  }

  abort(reason: Error): void {
    if (this.current) this.messaging.abort(this.current, reason);
  }

  private async runAll(): Promise<void> {
    await undefined; // No listener runs inside the call that led here.
    for (const intake of this.ready) {
      if (!this.mayRun(intake)) break;
      this.ready.delete(intake);
      const listener = this.listeners.get(intake);
      const received = intake.take();
      if (!received || !listener) continue;
      this.ready.add(intake);
      // The turn is known before the listener starts, since that may close the session at once.
      this.turn = { intake, ended: Promise.resolve().then(() => this.run(listener, received)) };
      await this.turn.ended;
      this.turn = undefined;
    }
    this.running = undefined;
  }

  private mayRun({ log }: Intake): boolean {
    if (this.custody.isFull && !this.hasWarned) {
      this.hasWarned = true;
      log.warn(
        { messages: this.custody.size },
        'a session holds as many messages as it may; its listeners wait for an acknowledgement',
      );
    }
    return !this.isClosed && !this.messaging.isStopping && !this.custody.isFull;
  }

  private async run(listener: Listener, received: Received): Promise<void> {
    const { custody } = this;
    const scope = new Scope(this.messaging, undefined);
    let thrown: { readonly error: unknown } | undefined;
    this.current = scope;
    try {
      let transaction: Transaction | undefined;
      try {
        transaction = this.transaction();
      } finally {
        custody.keep(received, transaction); // If none could be opened, that is a failed attempt.
      }
      if (received.delivery.interrupted) await received.intake.guard(received);
      const { message, intake } = received;
      const call = (): unknown => scope.run(listener, message);
      await (this.messaging.settings.tracer?.process(intake.source, [message], call) ?? call());
      if (scope.hasSupervisedSends) await scope.checkSends();
    } catch (error) {
      thrown = { error };
    }
    scope.close();
    this.current = undefined;
    if (!thrown) await custody.finish(received);
    else if (!received.keeper && received.state === 'open') await received.fail(thrown.error);
    else {
      const { intake, delivery, message } = received;
      intake.settler.noteMishap(delivery, thrown.error);
      intake.log.error({ messageId: message.id, error: describeError(thrown.error) }, 'a listener threw');
    }
  }
}
