import type { Logger } from 'pino';
import type { Clock, Timer } from '../core/clock.js';
import { describeError, type ErrorDetails } from '../core/failure.js';
import { hasWaitingCaller } from '../provider/outgoing.js';
import type { Delivery, Provider } from '../provider/provider.js';
import type { Settler } from '../session/settler.js';
import type { BeanDefinition } from './bean-definition.js';
import { OutagePause } from './outage-pause.js';
import { Probes } from './probes.js';

export interface Outage {
  /** In milliseconds since the epoch. */
  readonly since: number;
  /** The latest. */
  readonly error: ErrorDetails;
}

export interface BreakerListener {
  wake(): void;
  /** Whether a handler is running. */
  isBusy(): boolean;
}

type Settings = NonNullable<BeanDefinition['options']['breaker']>;

/** What a provider may add to a delay. */
const LATENESS = 1_000;

/**
 * Takes many different messages failing in a row for an outage. It then lets one message through at a time, in rounds,
 * until one succeeds. A `BusinessError` counts for neither side, since it may be thrown before any dependency is tried.
 */
export class Breaker {
  outage: Outage | undefined;
  private probes: Probes | undefined;
  private readonly failing = new Set<string>();
  private failingSince = 0;
  /** Once a message has worked at its first try, those that fail again are more likely bad than unlucky. */
  private countsRepeats = true;
  private lastDelivery = 0;
  private passing = 0;
  private wait: Timer | undefined;
  private readonly pause: OutagePause;
  private isClosed = false;

  constructor(
    private readonly bean: BeanDefinition,
    private readonly settler: Settler,
    private readonly provider: Provider,
    private readonly clock: Clock,
    log: Logger,
    private readonly listener: BreakerListener,
  ) {
    this.pause = new OutagePause(provider.pauses, bean.destination.name, log);
  }

  /** `busy` counts the messages that are running, or being settled. */
  allows(busy: number): boolean {
    return !this.probes || (this.probes.isOpen && busy <= this.passing);
  }

  /** During an outage, puts off a message that is not wanted as a probe. Returns `undefined` if it is to run. */
  passOver(delivery: Delivery): Promise<void> | undefined {
    const probes = this.probes as Probes;
    // It must stay away until the search has got past all the others.
    const delay = this.settler.backoff(this.settings, probes.round) + probes.failed.size;
    this.lastDelivery = this.clock.elapsed();
    if (!this.mayPutOff(delivery) || delay > (delivery.longestRetry ?? delay) || probes.admits(delivery.envelope.id))
      return undefined;
    this.passing++;
    return this.settler.requeue(delivery, false, delay).finally(() => this.passing--);
  }

  succeeded({ envelope }: Delivery): void {
    this.countsRepeats = envelope.firstError !== undefined;
    if (this.failing.size > 0) this.reset();
  }

  /** For a system error. Returns how long to put the message off, if it is not to be charged. */
  failed(delivery: Delivery, thrown: unknown): number | undefined {
    const { breaker } = this.bean.options;
    const { id, firstError } = delivery.envelope;
    const { probes, outage, failing } = this;
    if (!breaker || this.isClosed) return undefined;
    if (!probes || !outage) {
      if (failing.size === 0) this.failingSince = this.clock.elapsed();
      if (firstError === undefined || this.countsRepeats) failing.add(id);
      if (failing.size >= breaker.failures) this.trip(thrown);
      return undefined;
    }
    this.outage = { ...outage, error: describeError(thrown) };
    this.lastDelivery = this.clock.elapsed();
    probes.noteFailure(id);
    this.awaitNextRound(probes);
    if (this.mayPutOff(delivery)) return this.settler.backoff(breaker, probes.round);
    probes.endRound();
    return undefined;
  }

  /**
   * Where failing takes longer than the wait for a retry, a few messages take turns, and would be parked before enough
   * others had been tried. This is true of such a message's last attempt.
   */
  mayBeStarving(delivery: Delivery): boolean {
    const { breaker, redelivery, selector } = this.bean.options;
    if (!breaker || this.outage || this.failing.size < 2 || !this.failing.has(delivery.envelope.id)) return false;
    // With these, what waits in the queue may not be there to try.
    if (delivery.envelope.unitOfOrder !== undefined || (selector && this.bean.source.kind === 'queue')) return false;
    const isLast = delivery.attempts + 1 >= redelivery.attempts;
    return isLast && this.mayPutOff(delivery) && this.clock.elapsed() - this.failingSince >= breaker.maxDelay;
  }

  async tripIfBackedUp(thrown: unknown): Promise<void> {
    const stats = await this.provider.admin.stats(this.bean.source.name).catch(() => undefined);
    const isBackedUp = stats !== undefined && stats.current >= this.settings.failures;
    if (isBackedUp && this.failing.size > 0 && !this.outage && !this.isClosed) this.trip(thrown);
  }

  /** An operator says that there is no outage, so the messages that have failed cannot trip it again. */
  overrule(): void {
    this.countsRepeats = false;
    this.reset();
  }

  /** Lifts the pause that a process left when it died. */
  open(): Promise<void> {
    return this.pause.set(false);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.wait?.cancel();
    if (this.outage) await this.pause.set(false);
  }

  private get settings(): Settings {
    return this.bean.options.breaker as Settings;
  }

  /** `attempts: 1` means that nothing runs twice, and a caller would rather hear of the failure. */
  private mayPutOff({ envelope }: Delivery): boolean {
    return this.bean.options.redelivery.attempts > 1 && !hasWaitingCaller(envelope);
  }

  private trip(thrown: unknown): void {
    this.outage = { since: this.clock.now(), error: describeError(thrown) };
    this.probes = new Probes(new Set(this.failing));
    this.countsRepeats = true; // In case it ends with no success, as when consumption is paused for long.
    this.lastDelivery = this.clock.elapsed();
    this.announce(this.outage);
    this.awaitNextRound(this.probes);
  }

  /** Repeated in each round: the alert may have been held back, and another process may have lifted the pause. */
  private announce({ error }: Outage): void {
    const message = `${this.failing.size} messages failed in a row; delivery is suspended until one succeeds`;
    this.settler.alert({ type: 'suspended', level: 'error', message, error });
    if (this.settings.pauseProduction) void this.pause.set(true);
  }

  private awaitNextRound(probes: Probes): void {
    this.wait?.cancel();
    this.wait = this.clock.after(this.settler.backoff(this.settings, probes.round), () => {
      if (this.listener.isBusy()) this.awaitNextRound(probes);
      else if (this.isDeserted) this.reset();
      else {
        probes.nextRound();
        this.announce(this.outage as Outage);
        this.awaitNextRound(probes);
        this.listener.wake();
      }
    });
  }

  /** What failed has been purged, has expired or was handled elsewhere, so no probe could end the suspension. */
  private get isDeserted(): boolean {
    const longestWait = Math.max(this.settings.maxDelay, this.bean.options.redelivery.maxDelay);
    const lateness = LATENESS + (this.probes as Probes).failed.size;
    return this.clock.elapsed() - this.lastDelivery > 2 * longestWait + lateness;
  }

  private reset(): void {
    this.failing.clear();
    if (!this.outage) return;
    this.outage = this.probes = undefined;
    this.wait?.cancel();
    this.settler.alert({ type: 'resumed', level: 'info', message: 'delivery resumed' });
    void this.pause.set(false);
    this.listener.wake();
  }
}
