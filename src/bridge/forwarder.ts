import type { Logger } from 'pino';
import { TimeSlice } from '../container/time-slice.js';
import { backoffDelay, RECOVERY_BACKOFF } from '../core/backoff.js';
import { type Clock, endsBy, type Timer } from '../core/clock.js';
import { detached } from '../core/detached.js';
import { BusinessError, isLasting } from '../core/errors.js';
import { describeError, type FailureReason } from '../core/failure.js';
import type { Consumer, Delivery, Outgoing, Provider } from '../provider/provider.js';
import type { Selector } from '../selector/selector.js';
import type { Settler } from '../session/settler.js';

export interface Flow {
  readonly from: Provider;
  readonly source: string;
  readonly selector?: Selector | undefined;
  readonly to: Provider;
  /** The messages wait at the source while this destination's production is paused. */
  readonly target?: string | undefined;
  readonly atMostOnce: boolean;
  readonly settler: Settler;
  readonly clock: Clock;
  readonly log: Logger;
  /** What to send for a message, if anything. A throw fails that message alone. */
  convert(delivery: Delivery): Outgoing | undefined;
}

const MOST_IN_FLIGHT = 1024;
const MOST_BYTES = 64 * 1024 * 1024;
const SEND_LIMIT = 30_000;
const CONCURRENCY = 256;

/**
 * Moves messages one way. Each is its own commit, so one that fails is alone in that; the providers batch them. While
 * the target is down or refusing, the messages wait at the source, and none is charged for it.
 */
export class Forwarder {
  forwarded = 0;
  /** Why the target last refused a message, until it takes one or none is waiting. */
  fault: string | undefined;
  private readonly slice: TimeSlice;
  private readonly lastOfUnit = new Map<string, Promise<void>>();
  private consumer: Consumer | undefined;
  private inFlight = 0;
  private bytes = 0;
  private failures = 0;
  private pause: Timer | undefined;
  private isTargetUp = true;
  private stopping = false;
  private stopWatching: (() => void) | undefined;
  private onIdle: (() => void) | undefined;

  constructor(private readonly flow: Flow) {
    this.slice = new TimeSlice(flow.clock, this.pump);
  }

  async start(): Promise<void> {
    const { from, source, selector } = this.flow;
    this.consumer = await from.consume(
      { name: source, selector, concurrency: () => CONCURRENCY, timeout: SEND_LIMIT },
      this.pump,
    );
    if (this.stopping) await this.consumer.close();
    else this.stopWatching = this.flow.to.pauses.watch(this.pump);
    this.resume();
  }

  /** Call it when the target's connection has changed. */
  resume(): void {
    this.pause?.cancel();
    this.pause = undefined;
    this.isTargetUp = this.flow.to.health().connection === 'up';
    if (!this.isTargetUp) this.onIdle?.(); // A stop need not wait for confirmations that cannot come.
    this.pump();
  }

  /** What is unconfirmed at the deadline stays at the source. */
  async stop(deadline: number): Promise<void> {
    const { clock, settler } = this.flow;
    this.stopping = true;
    this.stopWatching?.();
    this.pause?.cancel();
    settler.stopInsisting();
    if (this.inFlight > 0 && this.isTargetUp) {
      await endsBy(
        clock,
        deadline,
        new Promise<void>((resolve) => {
          this.onIdle = resolve;
        }),
      );
    }
    await this.consumer?.close();
  }

  private readonly pump = (): void => {
    if (this.stopping || this.pause || !this.isTargetUp) return;
    const { to, target } = this.flow;
    if (target !== undefined && to.pauses.refusesSendsTo(target)) return;
    // After a refusal, one message tests the way.
    const most = this.failures > 0 ? 1 : MOST_IN_FLIGHT;
    while (this.inFlight < most && this.bytes < MOST_BYTES && !this.slice.isUsedUp) {
      const delivery = this.consumer?.next();
      if (!delivery) {
        if (this.inFlight === 0) this.fault = undefined;
        return;
      }
      const { length } = delivery.envelope.payload;
      this.inFlight++;
      this.bytes += length;
      void detached(() => this.forward(delivery)).then(() => this.landed(length));
    }
  };

  private landed(bytes: number): void {
    this.inFlight--;
    this.bytes -= bytes;
    if (this.inFlight === 0) this.onIdle?.();
    this.pump();
  }

  private async forward(delivery: Delivery): Promise<void> {
    const { settler, clock, atMostOnce } = this.flow;
    const { expiration } = delivery.envelope;
    if (expiration !== undefined && expiration <= clock.now()) return settler.expire(delivery);
    let outgoing: Outgoing | undefined;
    try {
      outgoing = this.flow.convert(delivery);
    } catch (error) {
      return settler.fail(delivery, reasonOf(error), error);
    }
    if (!outgoing) return settler.acknowledge(delivery).then(() => {});
    return atMostOnce ? this.acknowledgeThenSend(delivery, outgoing) : this.sendThenAcknowledge(delivery, outgoing);
  }

  private async sendThenAcknowledge(delivery: Delivery, outgoing: Outgoing): Promise<void> {
    const { settler } = this.flow;
    try {
      await this.send(outgoing);
    } catch (error) {
      if (reasonOf(error) === 'invalid') return settler.fail(delivery, 'invalid', error);
      this.backOff(error);
      return settler.release(delivery);
    }
    await settler.acknowledge(delivery);
  }

  /** A message that may or may not have crossed is parked, so that somebody can decide. */
  private async acknowledgeThenSend(delivery: Delivery, outgoing: Outgoing): Promise<void> {
    const { settler, from } = this.flow;
    // Where an acknowledgement is not confirmed, it may have been lost after the message went.
    if (delivery.interrupted && !from.capabilities.atomicCommit) {
      return settler.fail(
        delivery,
        'business',
        new BusinessError('it came back after a failure, and may already have crossed'),
      );
    }
    if (!(await settler.acknowledge(delivery))) return;
    try {
      await this.send({ ...outgoing, atMostOnce: true });
    } catch (error) {
      if (reasonOf(error) !== 'invalid') this.backOff(error);
      await settler.parkCopy(delivery, error);
    }
  }

  /** A unit's messages go one at a time, even if the source has no units, and none goes after one that failed. */
  private send(outgoing: Outgoing): Promise<void> {
    const unit = outgoing.envelope.unitOfOrder;
    if (unit === undefined) return this.commit(outgoing);
    const commit = (): Promise<void> => this.commit(outgoing);
    // A message that can never be sent is parked, which frees its unit.
    const afterFailure = (error: unknown): Promise<void> =>
      reasonOf(error) === 'invalid' ? commit() : Promise.reject(error);
    const sending = (this.lastOfUnit.get(unit)?.then(commit, afterFailure) ?? commit()).finally(() => {
      if (this.lastOfUnit.get(unit) === sending) this.lastOfUnit.delete(unit);
    });
    this.lastOfUnit.set(unit, sending);
    return sending;
  }

  private async commit(outgoing: Outgoing): Promise<void> {
    const { to, clock } = this.flow;
    await to.commit([outgoing], [], clock.elapsed() + SEND_LIMIT);
    this.forwarded++;
    if (this.pause) return;
    this.failures = 0;
    this.fault = undefined;
  }

  private backOff(cause: unknown): void {
    const error = describeError(cause);
    this.fault = error.message;
    if (this.pause || this.stopping) return;
    if (Number.isInteger(Math.log2(++this.failures)))
      this.flow.log.warn({ error }, 'the target took no message; waiting');
    this.pause = this.flow.clock.after(backoffDelay(RECOVERY_BACKOFF, this.failures), () => this.resume());
  }
}

/** `invalid` is what no later try could change. */
function reasonOf(error: unknown): FailureReason {
  if (error instanceof BusinessError) return 'business';
  return isLasting(error) ? 'invalid' : 'error';
}
