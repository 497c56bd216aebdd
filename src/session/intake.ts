import { addAbortListener } from 'node:events';
import type { Logger } from 'pino';
import type { Clock } from '../core/clock.js';
import { displayName, errorPolicy, type Spec } from '../core/destination-spec.js';
import { toMessage } from '../core/to-message.js';
import type { Consumer, Delivery, Source } from '../provider/provider.js';
import type { Custody } from './custody.js';
import type { Messaging } from './messaging.js';
import { Received } from './received.js';
import { CRASHED, Settler } from './settler.js';
import type { Target } from './targets.js';

/** How many settlements may be on their way before no more is taken. */
const MOST_SETTLING = 4096;

/** A session's hold on one queue or subscription. It hands out only the messages that are fit to be received. */
export class Intake {
  readonly settler: Settler;
  readonly log: Logger;
  /** Resolves once it has been closed, and every message that it handed out is settled. */
  readonly closed: Promise<void>;
  isOpen = true;
  onReady: (() => void) | undefined;
  private readonly clock: Clock;
  private readonly sleepers = new Set<() => void>();
  private readonly settling = new Set<Promise<unknown>>();
  private consumer: Consumer | undefined;
  private out = 0;
  /** Messages on their way back to their places, which later ones must not overtake. */
  private returning = 0;
  private disconnect!: () => void;

  constructor(
    readonly target: Target,
    readonly source: Spec,
    readonly custody: Custody,
    { environment, links }: Messaging,
  ) {
    const { definition: destination, link } = target;
    const subject = {
      destination,
      source,
      errorsTo: errorPolicy(source, destination.errorsTo),
      options: custody.settings,
    };
    this.clock = environment.clock;
    this.log = environment.log.child({ destination: displayName(source) });
    this.settler = new Settler(subject, link.provider, links, this.clock, this.log);
    this.closed = new Promise<void>((resolve) => {
      this.disconnect = resolve;
    }).then(() => this.consumer?.close());
  }

  get hasMessagesOut(): boolean {
    return this.out > 0;
  }

  async connect(source: Source): Promise<void> {
    // Messages that wait for their acknowledgement must not use up the prefetch.
    const concurrency = (): number => 1 + this.out * 2;
    const consumer = await this.target.link.provider.consume({ ...source, concurrency }, this.wake);
    if (this.isOpen) this.consumer = consumer;
    else await consumer.close();
  }

  take(): Received | undefined {
    while (this.isOpen && this.returning === 0 && this.settling.size < MOST_SETTLING) {
      const delivery = this.consumer?.next();
      if (!delivery) return undefined;
      const received = this.screen(delivery);
      if (received) return received;
    }
    return undefined;
  }

  /** Whether the broker has a message that `take` does not show yet. */
  async isExpecting(): Promise<boolean> {
    return this.isOpen && (this.returning > 0 || (await this.consumer?.isExpecting()) === true);
  }

  /** Resolves when `take` is worth calling again, or the time is up, or a signal is aborted. */
  sleep(time: number, signals: readonly (AbortSignal | undefined)[]): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.sleepers.delete(wake);
        timer?.cancel();
        for (const listener of listeners) listener?.[Symbol.dispose]();
        resolve();
      };
      const timer = Number.isFinite(time) ? this.clock.after(time, wake) : undefined;
      const listeners = signals.map((signal) => signal && addAbortListener(signal, wake));
      this.sleepers.add(wake);
    });
  }

  readonly wake = (): void => {
    for (const wake of this.sleepers) wake();
    this.onReady?.();
  };

  /**
   * If the process dies again while a suspect is the session's only message, that is charged to the suspect. Returns
   * nothing for any other message, which then need not wait.
   */
  guard({ delivery, provider }: Received): Promise<void> | undefined {
    if (!delivery.interrupted || this.custody.size !== 1) return undefined;
    return provider.recordAttempts(delivery, Math.max(delivery.attempts + 1, 2)).catch(() => {});
  }

  ended(received: Received, settling: Promise<unknown> | undefined): Promise<unknown> | undefined {
    this.out--;
    if (settling) this.track(settling);
    if (settling && received.state === 'returned') this.awaitReturn(settling);
    this.custody.release(received);
    this.disconnectIfDone();
    return settling;
  }

  /** Resolves once the settlements made so far are stored. */
  async settled(): Promise<void> {
    await Promise.all(this.settling);
  }

  /** Hands out no more. Resolves at once while messages are still out, since the caller may be the one to settle them. */
  async close(): Promise<void> {
    this.isOpen = false;
    this.settler.stopInsisting();
    this.wake();
    this.disconnectIfDone();
    if (this.out === 0) await this.closed;
  }

  private screen(delivery: Delivery): Received | undefined {
    const { envelope, interrupted, attempts, deliveryCount } = delivery;
    if (interrupted && attempts >= this.custody.settings.redelivery.attempts) {
      this.track(this.settler.fail(delivery, 'crash', CRASHED));
    } else if (envelope.expiration !== undefined && envelope.expiration <= this.clock.now()) {
      this.track(this.settler.expire(delivery));
    } else {
      try {
        const message = toMessage(envelope, this.target.definition.body.decode(envelope), deliveryCount);
        this.out++;
        return new Received(this, delivery, message);
      } catch (error) {
        this.track(this.settler.fail(delivery, 'invalid', error));
      }
    }
    return undefined;
  }

  private track(settling: Promise<unknown>): void {
    this.settling.add(settling);
    void settling.then(() => {
      this.settling.delete(settling);
      if (this.settling.size === MOST_SETTLING - 1) this.wake();
      this.disconnectIfDone();
    });
  }

  private awaitReturn(settling: Promise<unknown>): void {
    this.returning++;
    void settling.then(() => --this.returning === 0 && this.wake());
  }

  private disconnectIfDone(): void {
    if (!this.isOpen && this.out === 0 && this.settling.size === 0) this.disconnect();
  }
}
