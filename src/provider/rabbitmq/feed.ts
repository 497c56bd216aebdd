import { backoffDelay, RECOVERY_BACKOFF } from '../../core/backoff.js';
import { endsBy, type Timer } from '../../core/clock.js';
import { describeError } from '../../core/failure.js';
import type { Environment } from '../provider.js';
import { CLOSE_LIMIT, closeChannel, inTime, watchChannel } from './connection.js';
import type { Exclusivity } from './exclusivity.js';
import type { Handout } from './hold.js';
import { PARTITION_PREFETCH } from './layout.js';
import type { Site } from './site.js';
import { Tap, type TapPlan } from './tap.js';

export interface FeedPlan extends Omit<TapPlan, 'onActivity'> {
  readonly environment: Environment;
  /** The longest that a message may wait here and still have time for a whole run. */
  readonly longestHold: number;
  /** `undefined` where no other process can hold the queue exclusively. */
  readonly exclusivity: Exclusivity | undefined;
  /** Whether a consumer that comes later may be given the partition. */
  readonly yields: boolean;
  queue(): string;
  /** Meanwhile it holds nothing, so that operators can reach every message. */
  isSuspended(): boolean;
  concurrency(): number;
  site(): Site | undefined;
  /** Declares the source again, in case it was deleted. */
  redeclare(site: Site): Promise<void>;
}

const MEASURE_EVERY = 25;
const RESIZE_PAUSE = 2_000;

/** Keeps one queue consumed: opens its channel again after a loss, sizes its prefetch, and hands back what grows old. */
export class Feed {
  tap: Tap | undefined;
  /** Why it is not consuming, while it is not. */
  fault: string | undefined;
  /** RabbitMQ 4 gives a partition to the consumer with the highest, which spreads the partitions over the processes. */
  private readonly priority: number | undefined;
  private started = false;
  private opening = false;
  private draining = false;
  private closed = false;
  private failures = 0;
  private work: Promise<void> | undefined;
  private retry: Timer | undefined;
  private measuring: Timer | undefined;
  private ageing: Timer | undefined;
  private nextResize = 0;
  private onResumed: (() => void) | undefined;

  constructor(private readonly plan: FeedPlan) {
    this.priority = plan.yields ? Math.floor(Math.random() * 2 ** 30) : undefined;
  }

  next(): Handout | undefined {
    const { tap } = this;
    if (!tap || this.opening || this.draining) return undefined;
    const handout = tap.next();
    if (!handout && tap.holds.size >= this.plan.gauge.size) {
      this.plan.gauge.starved = true;
      this.noteActivity();
    }
    return handout;
  }

  async isExpecting(): Promise<boolean> {
    return (await this.tap?.isExpecting().catch(() => false)) === true;
  }

  /** Unlike a later opening, the first is not tried again if it fails. */
  start(site: Site): Promise<void> {
    this.started = true;
    const opening = this.open(site);
    this.work = opening.catch(() => {});
    this.perform(async () => {}); // Clears `work` once that is over.
    return opening;
  }

  private async open(site: Site): Promise<void> {
    const { clock, gauge, exclusivity } = this.plan;
    if (this.plan.isSuspended()) return;
    await exclusivity?.beforeConsuming(site);
    const channel = await inTime(clock, site.connection.consuming.createChannel());
    if (this.closed) return closeChannel(watchChannel(channel), clock);
    const tap = new Tap(channel, this.plan.queue(), { ...this.plan, onActivity: () => this.noteActivity() });
    this.tap = tap;
    this.opening = true;
    try {
      await tap.consume(this.plan.isPartition ? PARTITION_PREFETCH : gauge.size, this.priority);
      await exclusivity?.afterConsuming(site);
    } catch (error) {
      this.tap = undefined;
      await tap.close();
      throw error;
    } finally {
      this.opening = false;
    }
    this.plan.onReady();
    void tap.ended.then((reason) => this.tap === tap && this.lost(reason, site));
  }

  /** After a new connection. `redeclare` says that its source could not be declared on that one. */
  resume(redeclare: boolean): void {
    if (!this.started) return;
    this.retry?.cancel();
    this.failures = 0;
    this.reopen(redeclare);
  }

  followPause(): void {
    if (!this.started) return;
    if (!this.plan.isSuspended()) this.onResumed?.();
    this.perform(async () => {
      const { tap } = this;
      if (!tap && !this.plan.isSuspended() && !this.fault) this.reopen(false);
      if (!tap || !this.plan.isSuspended()) return;
      this.draining = true;
      await this.recycle(tap, true);
    });
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const timer of [this.retry, this.measuring, this.ageing]) timer?.cancel();
    this.tap?.onDrained?.();
    const { clock } = this.plan;
    if (this.work) await endsBy(clock, clock.elapsed() + CLOSE_LIMIT, this.work);
    const { tap } = this;
    this.tap = undefined;
    await tap?.close();
    if (this.plan.exclusivity) await endsBy(clock, clock.elapsed() + CLOSE_LIMIT, this.plan.exclusivity.release());
  }

  private lost(reason: string, site: Site): void {
    this.tap = undefined;
    this.fault = reason;
    // A lost connection is reported once, and its replacement resumes every feed.
    if (site.connection.hasEnded || this.closed) return;
    this.plan.environment.notify?.({ type: 'consumer-lost', subject: this.plan.queue(), reason });
    this.reopenLater();
  }

  private reopenLater(): void {
    if (this.closed) return;
    this.retry?.cancel();
    this.retry = this.plan.clock.after(backoffDelay(RECOVERY_BACKOFF, ++this.failures), () => this.reopen(true));
  }

  private reopen(redeclare: boolean): void {
    this.perform(async () => {
      const site = this.plan.site();
      if (this.tap || !site) return;
      if (redeclare) await this.plan.redeclare(site);
      await this.open(site);
      this.fault = undefined;
      if (redeclare) this.plan.environment.notify?.({ type: 'consumer-restored', subject: this.plan.queue() });
    });
  }

  /** One change to the channel at a time. If it fails, the feed starts over. */
  private perform(change: () => Promise<void>): void {
    const work = (this.work ?? Promise.resolve())
      .then(() => (this.closed ? undefined : change()))
      .catch(async (error: unknown) => {
        const { tap } = this;
        this.tap = undefined;
        this.fault = describeError(error).message;
        await tap?.close();
        this.reopenLater();
      })
      .finally(() => {
        if (this.work === work) this.work = undefined;
      });
    this.work = work;
  }

  private noteActivity(): void {
    if (this.closed) return;
    if (this.plan.isPartition) this.failures = 0;
    else if (!this.measuring) this.measureSoon();
    if (!this.ageing) this.watchAge();
  }

  private measureSoon(): void {
    const { clock, gauge } = this.plan;
    const since = clock.elapsed();
    this.measuring = clock.after(MEASURE_EVERY, () => {
      this.measuring = undefined;
      const { tap } = this;
      if (!tap) return;
      this.failures = 0;
      const now = clock.elapsed();
      // A prefetch counts packs.
      const inPacks = (messages: number): number => Math.ceil(messages / tap.density);
      const load = {
        concurrency: inPacks(this.plan.concurrency()),
        stalled: inPacks(tap.lineup.stalled),
        held: tap.holds.size,
        out: inPacks(tap.out),
      };
      const size = gauge.measure(now - since, load);
      if (gauge.isActive || size !== undefined) this.measureSoon();
      if (size === undefined || this.work || tap.isChecking || now < this.nextResize) return;
      this.perform(() => this.resize(tap, size));
    });
  }

  private async resize(tap: Tap, size: number): Promise<void> {
    if (this.tap !== tap) return;
    if (await tap.resize(size)) this.plan.gauge.size = size;
    else this.nextResize = this.plan.clock.elapsed() + RESIZE_PAUSE;
  }

  /** The broker closes a channel that holds a message past its `consumer_timeout`, so we close it first, in order. */
  private watchAge(): void {
    const { clock, longestHold } = this.plan;
    const { tap } = this;
    const oldest = tap?.holds.oldest;
    this.ageing = undefined;
    if (!tap || !oldest || this.draining) return;
    const left = oldest.since + longestHold - clock.elapsed();
    if (left > 0) this.ageing = clock.after(left, () => this.watchAge());
    else {
      this.draining = true;
      this.perform(() => this.recycle(tap, false));
    }
  }

  /**
   * Lets the running handlers finish, hands the rest back, and consumes again. A pause that ends first calls that off,
   * since a session may need more messages before it settles any.
   */
  private async recycle(tap: Tap, isForPause: boolean): Promise<void> {
    try {
      if (this.tap === tap && tap.out > 0) {
        await new Promise<void>((resolve) => {
          tap.onDrained = resolve;
          if (isForPause) this.onResumed = resolve;
        });
      }
      if (this.tap !== tap || this.closed || (isForPause && tap.out > 0)) return;
      this.tap = undefined;
      await tap.close();
      const site = this.plan.site();
      if (site) await this.open(site);
    } finally {
      this.draining = false;
      this.onResumed = undefined;
      if (!this.closed) this.noteActivity();
      this.plan.onReady();
    }
  }
}
