import type { Clock, Timer } from '../core/clock.js';
import { listOf } from '../core/lists.js';
import type { Consumer, Delivery } from '../provider/provider.js';
import type { CheckedBeanOptions } from './bean-options.js';
import { RateLimiter } from './rate-limiter.js';

/** The messages of one run: one, unless the bean takes batches. */
export interface Job {
  readonly deliveries: readonly Delivery[];
  /** How many larger batches they have failed in since they were delivered. */
  readonly reruns: number;
  /** Tells the rate limit that it has started, or never will. */
  noteStart?: (() => void) | undefined;
}

class SingleJob implements Job {
  readonly deliveries: readonly Delivery[];
  readonly reruns = 0;
  noteStart: Job['noteStart'] = undefined;

  constructor(delivery: Delivery) {
    this.deliveries = listOf(delivery);
  }
}

const BATCH_BYTES = 64 * 1024 * 1024;

/** Makes a bean's jobs from its deliveries, within its rate limit. */
export class Feeder {
  private readonly limiter: RateLimiter | undefined;
  private readonly size: number;
  private readonly wait: number;
  /** The next is last. */
  private ready: Job[] = [];
  private collected: Delivery[] = [];
  private bytes = 0;
  private timer: Timer | undefined;
  private isDue = false;

  constructor(
    { batch, rateLimit }: CheckedBeanOptions,
    private readonly clock: Clock,
    private readonly wake: () => void,
  ) {
    this.limiter = rateLimit && new RateLimiter(rateLimit, clock, wake);
    this.size = Math.min(batch?.size ?? 1, rateLimit?.messages ?? Number.POSITIVE_INFINITY);
    this.wait = batch?.wait ?? 0;
  }

  /** With `hurry`, a batch does not wait to fill. */
  next(consumer: Consumer | undefined, hurry: boolean): Job | undefined {
    const { limiter, ready } = this;
    if (limiter && !limiter.allows(ready.at(-1)?.deliveries.length ?? Math.max(this.collected.length, 1)))
      return undefined;
    const job = ready.pop() ?? (this.size === 1 ? single(consumer?.next()) : this.collect(consumer, hurry));
    if (job && limiter) job.noteStart = limiter.take(job.deliveries.length);
    return job;
  }

  /** Runs the halves of a batch that failed, so that the failure is in the end charged to one message alone. */
  split({ deliveries, reruns }: Job): void {
    const middle = Math.ceil(deliveries.length / 2);
    for (const half of [deliveries.slice(middle), deliveries.slice(0, middle)]) {
      this.ready.push({ deliveries: half, reruns: reruns + 1 });
    }
  }

  /** For a message that the broker has taken back. */
  drop(lost: Delivery): void {
    const isKept = (delivery: Delivery): boolean => delivery !== lost;
    this.collected = this.collected.filter(isKept);
    this.ready = this.ready
      .map((job) => ({ ...job, deliveries: job.deliveries.filter(isKept) }))
      .filter((job) => job.deliveries.length > 0);
  }

  /** Returns all that it holds, in order. */
  empty(): Job[] {
    return [...this.ready.splice(0).reverse(), this.finishBatch() ?? []].flat();
  }

  /** Makes a batch that is waiting to fill due now. Returns whether there was one. */
  endWait(): boolean {
    if (!this.timer || this.isDue) return false;
    this.isDue = true;
    this.wake();
    return true;
  }

  close(): void {
    this.limiter?.close();
  }

  private collect(consumer: Consumer | undefined, hurry: boolean): Job | undefined {
    const { collected, limiter } = this;
    while (collected.length < this.size && this.bytes < BATCH_BYTES) {
      const delivery = limiter?.allows(collected.length + 1) === false ? undefined : consumer?.next();
      if (!delivery) return this.isDue || hurry || this.wait === 0 ? this.finishBatch() : this.awaitMore();
      if (delivery.interrupted) {
        // It may have crashed the process, so it runs alone.
        this.ready.push(single(delivery) as Job);
        return this.finishBatch() ?? this.ready.pop();
      }
      collected.push(delivery);
      this.bytes += delivery.envelope.payload.length;
    }
    return this.finishBatch();
  }

  private awaitMore(): undefined {
    if (this.collected.length === 0) return;
    this.timer ??= this.clock.after(this.wait, () => this.endWait());
  }

  private finishBatch(): Job | undefined {
    const deliveries = this.collected;
    this.timer?.cancel();
    this.timer = undefined;
    this.isDue = false;
    this.collected = [];
    this.bytes = 0;
    return deliveries.length > 0 ? { deliveries, reruns: 0, noteStart: undefined } : undefined;
  }
}

function single(delivery: Delivery | undefined): Job | undefined {
  return delivery && new SingleJob(delivery);
}
