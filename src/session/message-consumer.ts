import { endsBy } from '../core/clock.js';
import { BeanpostError } from '../core/errors.js';
import type { Message } from '../core/message.js';
import { invalidOption, parseOptions } from '../core/options.js';
import type { Scope } from '../transaction/scope.js';
import type { Intake } from './intake.js';
import type { Listener } from './listeners.js';
import type { Received } from './received.js';
import type { Receiving } from './receiving.js';
import { type ReceiveOptions, receiveOptions } from './session-options.js';

/** Past its timeout, how long a `receive` still waits for a message that the broker has and is bringing. */
const FETCH_LIMIT = 2_000;
const FETCH_STEP = 10;
const DEFAULT_RECEIVE = receiveOptions.parse({});

/** Receives from one queue or subscription: by `receive`, by `for await`, or through a listener. */
export class MessageConsumer<Body = unknown> implements AsyncIterable<Message<Body>> {
  private isListening = false;

  constructor(
    private readonly intake: Intake,
    private readonly receiving: Receiving,
  ) {}

  /** Resolves to `undefined` if no message comes in time, or if the consumer closes meanwhile. */
  async receive(options?: ReceiveOptions): Promise<Message<Body> | undefined> {
    const { timeout, signal } =
      options === undefined ? DEFAULT_RECEIVE : parseOptions('receive()', receiveOptions, options);
    this.assertUsable();
    const received = await this.next(timeout, signal);
    if (received && !received.keeper && received.state === 'open') {
      const { custody } = this.intake;
      if (custody.settings.acknowledge === 'auto') await custody.commit([received]);
      else void received.acknowledge();
    }
    return received?.message as Message<Body> | undefined;
  }

  /**
   * Ends when the consumer closes or the app stops. A message counts as handled when the loop asks for the next, so one
   * that a `throw` or a `break` leaves behind comes again, unless it was acknowledged first.
   */
  async *[Symbol.asyncIterator](): AsyncGenerator<Message<Body>, void> {
    const { custody } = this.intake;
    this.assertUsable();
    for (let received = await this.next(); received; received = await this.next()) {
      const endTurn = this.receiving.beginTurn();
      let isHandled = false;
      try {
        yield received.message as Message<Body>;
        isHandled = true;
      } finally {
        if (isHandled) await custody.finish(received);
        else if (!received.keeper) {
          received.putBack(
            new BeanpostError('ROLLED_BACK', 'The loop that received it was left before it was handled.'),
          );
          await this.intake.settled();
        }
        endTurn();
      }
    }
  }

  /** Calls `listener` for each message. A session runs one listener at a time, and a throw is handled as a bean's is. */
  listen(listener: Listener<Body>): void {
    if (typeof listener !== 'function') throw invalidOption('listen()', 'the listener must be a function');
    this.assertUsable();
    this.isListening = true;
    this.receiving.listeners.add(this.intake, listener as Listener);
  }

  /** What it has received can still be acknowledged or committed. Safe to repeat, and safe inside a listener. */
  async close(): Promise<void> {
    await this.receiving.closeIntake(this.intake);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private assertUsable(): void {
    if (!this.isOpenTo(this.receiving.ambientScope()))
      throw new BeanpostError('NOT_RUNNING', 'The consumer is closed.');
    if (this.isListening) throw invalidOption('The consumer', 'it has a listener already; create another consumer');
  }

  /** Work that is running when the app stops may be waiting for an answer, so it can go on receiving. */
  private isOpenTo(scope: Scope | undefined): boolean {
    const { receiving, intake } = this;
    return (
      intake.isOpen && (scope?.root.hasEnded === false || !(receiving.isClosing || receiving.messaging.isStopping))
    );
  }

  private async next(timeout: number = Number.POSITIVE_INFINITY, given?: AbortSignal): Promise<Received | undefined> {
    const { intake, receiving } = this;
    const { clock } = receiving.messaging.environment;
    const deadline = clock.elapsed() + timeout;
    const ambient = receiving.ambientScope();
    let isLastLook = false;
    while (this.isOpenTo(ambient)) {
      given?.throwIfAborted();
      intake.custody.assertRoom();
      const transaction = receiving.transactionIn(ambient);
      const received = intake.take();
      if (received) {
        intake.custody.keep(received, transaction);
        receiving.messaging.settings.tracer?.received(intake.source, received.message);
        if (!received.delivery.interrupted) return received;
        await intake.guard(received);
        if (received.state !== 'returned') return received;
      } else if (isLastLook) break;
      else if (clock.elapsed() < deadline) await this.sleep(deadline - clock.elapsed(), given, ambient);
      else if (await this.isExpectingBy(deadline + FETCH_LIMIT)) await this.sleep(FETCH_STEP, given, ambient);
      else isLastLook = true;
    }
    return undefined;
  }

  private sleep(time: number, given: AbortSignal | undefined, ambient: Scope | undefined): Promise<void> {
    const own = ambient && !this.receiving.custody.settings.transacted ? ambient.signal : undefined;
    return this.intake.sleep(time, [given, own]);
  }

  private async isExpectingBy(deadline: number): Promise<boolean> {
    const { clock } = this.receiving.messaging.environment;
    if (clock.elapsed() >= deadline) return false;
    const asking = this.intake.isExpecting();
    return (await endsBy(clock, deadline, asking)) && asking;
  }
}
