import type { Logger } from 'pino';
import { backoffDelay } from '../core/backoff.js';
import type { Clock, Timer } from '../core/clock.js';
import { describeError, type ErrorDetails } from '../core/failure.js';
import { hasWaitingCaller } from '../provider/outgoing.js';
import type { Pauses } from '../provider/pauses.js';
import type { Delivery } from '../provider/provider.js';
import type { Settler } from '../session/settler.js';
import type { BeanDefinition } from './bean-definition.js';

/** A round of probes ends when so many messages have failed for the first time, so that bad ones cannot fill every round. */
const NEW_PER_ROUND = 3;
const MOST_PER_ROUND = 100;

export interface Outage {
  /** In milliseconds since the epoch. */
  readonly since: number;
  /** The latest. */
  readonly error: ErrorDetails;
}

/**
 * Takes many different messages failing in a row for an outage. It then lets one message through at a time, in rounds,
 * until one succeeds. A `BusinessError` counts for neither side, since it may be thrown before any dependency is tried.
 */
export class Breaker {
  outage: Outage | undefined;
  private readonly failing = new Set<string>();
  private hasSucceeded = false;
  private rounds = 0;
  private round = { failures: 0, newFailures: 0 };
  private wait: Timer | undefined;
  private pausing: Promise<void> = Promise.resolve();
  private isClosed = false;

  constructor(
    private readonly bean: BeanDefinition,
    private readonly settler: Settler,
    private readonly pauses: Pauses,
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly wake: () => void,
  ) {}

  /** `busy` counts the messages that are running, or being settled. */
  allows(busy: number): boolean {
    return !this.outage || (!this.wait && busy === 0);
  }

  succeeded(): void {
    this.hasSucceeded = true;
    if (this.failing.size > 0) this.reset();
  }

  /** For a system error. Returns how long to put the message off, if it is not to be charged. */
  failed({ envelope, deliveryCount }: Delivery, thrown: unknown): number | undefined {
    const { breaker, redelivery } = this.bean.options;
    if (!breaker || this.isClosed) return undefined;
    const isNew = envelope.firstError === undefined;
    if (!this.outage) {
      // One that fails again after others have succeeded says nothing of the bean.
      if (isNew || !this.hasSucceeded) this.failing.add(envelope.id);
      if (this.failing.size >= breaker.failures) this.trip(describeError(thrown));
      return undefined;
    }
    this.outage = { ...this.outage, error: describeError(thrown) };
    const mayRunAgain = redelivery.attempts > 1 && !hasWaitingCaller(envelope);
    if (!this.wait) {
      const isOver = ++this.round.failures >= MOST_PER_ROUND || (isNew && ++this.round.newFailures >= NEW_PER_ROUND);
      if (isOver || !mayRunAgain) this.suspend();
    }
    return mayRunAgain ? backoffDelay(breaker, deliveryCount + 1) : undefined;
  }

  reset(): void {
    this.failing.clear();
    if (!this.outage) return;
    this.outage = undefined;
    this.rounds = 0;
    this.wait?.cancel();
    this.wait = undefined;
    this.settler.alert({ type: 'resumed', level: 'info', message: 'delivery resumed' });
    void this.pauseProduction(false);
    this.wake();
  }

  /** Lifts the pause that a process left when it died. */
  open(): Promise<void> {
    return this.pauseProduction(false);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.wait?.cancel();
    if (this.outage) await this.pauseProduction(false);
  }

  private trip(error: ErrorDetails): void {
    const message = `${this.failing.size} messages failed in a row; delivery is suspended until one succeeds`;
    this.outage = { since: this.clock.now(), error };
    this.settler.alert({ type: 'suspended', level: 'error', message, error });
    this.suspend();
  }

  private suspend(): void {
    const breaker = this.bean.options.breaker as NonNullable<BeanDefinition['options']['breaker']>;
    this.round = { failures: 0, newFailures: 0 };
    this.wait = this.clock.after(backoffDelay(breaker, ++this.rounds), () => {
      this.wait = undefined;
      this.wake();
    });
    if (breaker.pauseProduction) void this.pauseProduction(true);
  }

  /** One change at a time, so that the last one stands. */
  private pauseProduction(isOn: boolean): Promise<void> {
    const { pauses } = this;
    const { name } = this.bean.destination;
    this.pausing = this.pausing
      .then(() => (pauses.of(name).includes('outage') === isOn ? undefined : pauses.set(name, ['outage'], isOn)))
      .catch((error: unknown) =>
        this.log.error({ error: describeError(error) }, 'could not change the pause of production'),
      );
    return this.pausing;
  }
}
