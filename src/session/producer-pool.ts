import type { Clock } from '../core/clock.js';
import { Deadlines, type Watch } from '../core/deadlines.js';
import { type Duration, formatDuration, positiveDuration } from '../core/duration.js';
import { BeanpostError } from '../core/errors.js';
import { Fifo } from '../core/fifo.js';
import { LIMITS } from '../core/limits.js';
import { flag, optionsOf, wholeNumber } from '../core/options.js';
import type { Outgoing, Settlement } from '../provider/provider.js';

export interface ProducerPoolOptions {
  /** How many sends and transactions may be with the provider at once; the rest wait in order. Default: 1024. */
  readonly size?: number | undefined;
  /** The deadline of a send, its wait included. Default: `'30s'`. */
  readonly timeout?: Duration | undefined;
  /** The memory that unconfirmed sends may hold; past it a send is refused at once. Default: 512 MiB. */
  readonly maxBytes?: number | undefined;
  /** Open the provider's channels at start, rather than at their first sends. Default: `false`. */
  readonly prefill?: boolean | undefined;
}

export const producerPoolOptions = optionsOf({
  size: wholeNumber(1).default(1024),
  timeout: positiveDuration.default(30_000),
  maxBytes: wholeNumber(1).default(LIMITS.transactionSize),
  prefill: flag.default(false),
});

export interface PoolSettings {
  readonly size: number;
  readonly timeout: number;
  readonly maxBytes: number;
}

class Job {
  constructor(
    /** Dropped once the provider has them, or the caller has been refused. */
    public sends: readonly Outgoing[] | undefined,
    readonly settlements: readonly Settlement[],
    readonly weight: number,
    readonly result: unknown,
    readonly resolve: (result: never) => void,
    readonly reject: (error: unknown) => void,
  ) {}
}

/** The provider gives up a little sooner than we do, since only it knows whether the send has left. */
const PROVIDER_SHARE = 0.9;
const NO_SETTLEMENTS: readonly Settlement[] = [];

/** Bounds the commits that senders have under way. A producer is a place in it: each is lent for one commit. */
export class ProducerPool {
  private readonly deadlines: Deadlines<Job>;
  private readonly waiting = new Fifo<Watch<Job>>();
  private lent = 0;
  private bytes = 0;
  private onIdle: (() => void) | undefined;

  constructor(
    private readonly send: (
      sends: readonly Outgoing[],
      deadline: number,
      settlements: readonly Settlement[],
    ) => Promise<void>,
    clock: Clock,
    private readonly options: PoolSettings,
  ) {
    this.deadlines = new Deadlines(clock, options.timeout, (job) => {
      this.giveUp(job, `in ${formatDuration(options.timeout)}`);
      while (this.waiting.first?.active === false) this.waiting.shift();
      this.checkIdle();
    });
  }

  /** Resolves to `result` once the sends are stored. */
  commit<Result>(
    sends: readonly Outgoing[],
    weight: number,
    result: Result,
    settlements: readonly Settlement[] = NO_SETTLEMENTS,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.bytes > 0 && this.bytes + weight > this.options.maxBytes) {
        throw new BeanpostError(
          'NOT_SENT',
          `Not sent: unconfirmed sends already hold ${this.bytes} bytes. Await sends before making more, or raise "producers.maxBytes".`,
        );
      }
      this.bytes += weight;
      const watch = this.deadlines.watch(new Job(sends, settlements, weight, result, resolve, reject));
      // A commit that consumes must not queue behind sends, which may be waiting for the room that it makes.
      if (this.lent < this.options.size || settlements.length > 0) this.lend(watch);
      else this.waiting.push(watch);
    });
  }

  /** Resolves once every caller has its answer. */
  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.onIdle = resolve;
      this.checkIdle();
    });
  }

  close(): void {
    for (const job of this.deadlines.close()) this.giveUp(job, 'before the app stopped');
  }

  private lend(watch: Watch<Job>): void {
    const job = watch.item;
    const sends = job.sends as readonly Outgoing[];
    job.sends = undefined;
    this.lent++;
    this.send(sends, watch.since + this.options.timeout * PROVIDER_SHARE, job.settlements).then(
      () => {
        job.resolve(job.result as never);
        this.takeBack(watch);
      },
      (error: unknown) => {
        job.reject(error);
        this.takeBack(watch);
      },
    );
  }

  private takeBack(watch: Watch<Job>): void {
    this.deadlines.clear(watch);
    this.bytes -= watch.item.weight;
    this.lent--;
    let next = this.lent < this.options.size ? this.waiting.shift() : undefined;
    while (next && !next.active) next = this.waiting.shift();
    if (next) this.lend(next);
    this.checkIdle();
  }

  private giveUp(job: Job, when: string): void {
    if (!job.sends) {
      const message = `The broker did not confirm the send ${when}, so it may still go out. Send with an "id" to make repeating it safe.`;
      job.reject(new BeanpostError('OUTCOME_UNKNOWN', message));
      return;
    }
    job.sends = undefined;
    this.bytes -= job.weight;
    job.reject(new BeanpostError('NOT_SENT', `Not sent: no producer became free ${when}. It is safe to send again.`));
  }

  private checkIdle(): void {
    if (this.deadlines.size === 0) this.onIdle?.();
  }
}
