import { backoffDelay, RECOVERY_BACKOFF } from '../../core/backoff.js';
import type { Timer } from '../../core/clock.js';
import { describeError } from '../../core/failure.js';
import { Fifo } from '../../core/fifo.js';
import type { Environment, Outgoing, Provider, Settlement } from '../provider.js';
import { Checkout } from './checkout.js';
import type { Entry } from './entry.js';
import { READ_BYTES, READ_MESSAGES } from './heap.js';
import type { Journal } from './journal.js';
import type { Queue } from './queue.js';

/** Entries that leave their queue together, and the sends that take their place. */
export interface Move {
  readonly entries: readonly Entry[];
  sendsFor(checkouts: readonly Checkout[], queue: Queue): Outgoing[];
}

/** Makes the broker's own moves, a page at a time: of messages that have expired, and of complete units of work. */
export class Mover {
  private readonly backlogs = new Map<Queue, Fifo<Move>>();
  private timer: Timer | undefined;
  private running: Promise<void> | undefined;
  private failures = 0;
  private active = false;

  constructor(
    private readonly journal: Journal,
    private readonly commit: Provider['commit'],
    private readonly environment: Environment,
  ) {}

  add(queue: Queue, move: Move): void {
    for (const entry of move.entries) queue.checkOut(entry);
    const backlog = this.backlogs.get(queue) ?? new Fifo();
    backlog.push(move);
    this.backlogs.set(queue, backlog);
    if (!this.running) this.runAfter(0);
  }

  /** Nothing is moved before this, since a move must not take a place in a store that is still being read. */
  start(): void {
    this.active = true;
    if (this.backlogs.size > 0) this.runAfter(0);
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
        if (this.backlogs.size > 0)
          this.runAfter(this.failures > 0 ? backoffDelay(RECOVERY_BACKOFF, this.failures) : 0);
      });
    });
  }

  /** One page from each queue, so that a queue which cannot be moved does not hold up the rest. */
  private async run(): Promise<void> {
    let failed = false;
    for (const [queue, backlog] of [...this.backlogs]) {
      if (!this.active) return;
      const page = firstMoves(backlog);
      try {
        await this.make(queue, page);
        for (const _ of page) backlog.shift();
        if (backlog.size === 0) this.backlogs.delete(queue);
      } catch (error) {
        failed = true;
        const fields = { destination: queue.spec.name, error: describeError(error) };
        this.environment.log.error(fields, 'could not move expired or gathered messages; trying again');
      }
    }
    this.failures = failed ? this.failures + 1 : 0;
  }

  private async make(queue: Queue, moves: readonly Move[]): Promise<void> {
    const rows = new Map(await this.journal.read(moves.flatMap((move) => move.entries)));
    const settlements: Settlement[] = [];
    const sends = moves.flatMap(({ entries, sendsFor }) => {
      const checkouts = entries.flatMap((entry) => {
        const row = rows.get(entry);
        return row ? [new Checkout(queue, entry, row, undefined)] : [];
      });
      for (const delivery of checkouts) settlements.push({ kind: 'acknowledge', delivery });
      return queue.hasEnded ? [] : sendsFor(checkouts, queue);
    });
    await this.commit(sends, settlements);
  }
}

function firstMoves(backlog: Iterable<Move>): Move[] {
  const page: Move[] = [];
  let count = 0;
  let bytes = 0;
  for (const move of backlog) {
    page.push(move);
    count += move.entries.length;
    for (const entry of move.entries) bytes += entry.size;
    if (count >= READ_MESSAGES || bytes >= READ_BYTES) break;
  }
  return page;
}
