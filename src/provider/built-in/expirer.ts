import { backoffDelay, RECOVERY_BACKOFF } from '../../core/backoff.js';
import type { Timer } from '../../core/clock.js';
import { describeError } from '../../core/failure.js';
import { Fifo } from '../../core/fifo.js';
import { expire } from '../outgoing.js';
import type { Environment, Provider, Settlement } from '../provider.js';
import { Checkout } from './checkout.js';
import type { Entry } from './entry.js';
import type { Journal } from './journal.js';
import { pageOf } from './ledger.js';
import type { Queue } from './queue.js';

const PAGE = 1024;

/** Moves waiting messages that have expired to their expiration destination, a page at a time. */
export class Expirer {
  private readonly expired = new Map<Queue, Fifo<Entry>>();
  private timer: Timer | undefined;
  private running: Promise<void> | undefined;
  private failures = 0;
  private active = false;

  constructor(
    private readonly journal: Journal,
    private readonly commit: Provider['commit'],
    private readonly environment: Environment,
  ) {}

  add(queue: Queue, entry: Entry): void {
    queue.checkOut(entry);
    const backlog = this.expired.get(queue) ?? new Fifo();
    backlog.push(entry);
    this.expired.set(queue, backlog);
    if (!this.running) this.runAfter(0);
  }

  /** Nothing is moved before this, since a move must not take a place in a store that is still being read. */
  start(): void {
    this.active = true;
    if (this.expired.size > 0) this.runAfter(0);
  }

  async close(): Promise<void> {
    this.active = false;
    this.timer?.cancel();
    await this.running;
  }

  private runAfter(delay: number): void {
    if (!this.active) return;
    this.timer ??= this.environment.clock.after(delay, () => {
      this.timer = undefined;
      this.running = this.run().finally(() => {
        this.running = undefined;
        if (this.expired.size > 0) this.runAfter(this.failures > 0 ? backoffDelay(RECOVERY_BACKOFF, this.failures) : 0);
      });
    });
  }

  /** One page from each queue, so that a queue which cannot be moved does not hold up the rest. */
  private async run(): Promise<void> {
    let failed = false;
    for (const [queue, backlog] of [...this.expired]) {
      if (!this.active) return;
      const page = pageOf(backlog, PAGE);
      try {
        await this.move(queue, page);
        for (const _ of page) backlog.shift();
        if (backlog.size === 0) this.expired.delete(queue);
      } catch (error) {
        failed = true;
        const fields = { destination: queue.spec.name, error: describeError(error) };
        this.environment.log.error(fields, 'could not move expired messages; trying again');
      }
    }
    this.failures = failed ? this.failures + 1 : 0;
  }

  private async move(queue: Queue, entries: readonly Entry[]): Promise<void> {
    const { clock, log } = this.environment;
    const checkouts = (await this.journal.read(entries)).map(
      ([entry, row]) => new Checkout(queue, entry, row, undefined),
    );
    await this.commit(
      checkouts.flatMap((checkout) => expire(queue.spec, checkout, clock.now(), log)),
      checkouts.map((delivery): Settlement => ({ kind: 'acknowledge', delivery })),
    );
  }
}
