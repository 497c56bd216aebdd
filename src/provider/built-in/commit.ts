import type { Clock } from '../../core/clock.js';
import { DEFAULT_DEDUPLICATION_WINDOW, settingsOf } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import type { Delivery, Outgoing, Settlement } from '../provider.js';
import { Checkout } from './checkout.js';
import { type Target, Topic } from './directory.js';
import { type Entry, summarize } from './entry.js';
import type { Change } from './journal.js';
import type { Queue } from './queue.js';
import type { Batch, Row, RowSummary, Written } from './store.js';

const ROW_OVERHEAD = 128;

/** A send's copy in one queue. */
interface Copy {
  readonly queue: Queue;
  readonly entry: Entry;
  readonly row: Row;
  readonly summary: RowSummary;
}

interface Arrival {
  readonly target: Target;
  readonly outgoing: Outgoing;
  readonly copies: Copy[];
  /** Its place in the batch's `putOnce`. */
  onceIndex: number;
}

interface Departure {
  readonly checkout: Checkout;
  /** What the message comes back as; `undefined` if it is acknowledged. */
  readonly row: Row | undefined;
  readonly rewrite: boolean;
}

export function openCheckout(delivery: Delivery): Checkout {
  if (delivery instanceof Checkout && delivery.state === 'open') return delivery;
  throw new BeanpostError('DELIVERY_LOST', 'The message was already settled, or its consumer has closed.');
}

/** The sends and settlements of one commit, on their way through the journal. */
export class Commit implements Change {
  private added = 0;
  private removed = 0;
  private readonly arrivals: Arrival[] = [];
  private readonly departures: Departure[] = [];

  constructor(
    private readonly nextSeq: () => number,
    /** Differs each time the broker opens. */
    private readonly run: string,
  ) {}

  /** One that frees as much as it adds, such as a forward or a parking, can go on while the disk is full. */
  get growth(): number | undefined {
    return this.added > this.removed ? this.added - this.removed : undefined;
  }

  send(outgoing: Outgoing, target: Target): void {
    const arrival: Arrival = { target, outgoing, copies: [], onceIndex: -1 };
    this.arrivals.push(arrival);
    if (target instanceof Topic) for (const queue of target.subscriptions) this.copy(arrival, queue);
    else this.copy(arrival, target);
  }

  settle(settlement: Settlement, clock: Clock): void {
    const checkout = openCheckout(settlement.delivery);
    checkout.state = 'settling';
    let row: Row | undefined;
    if (settlement.kind === 'retry') {
      const { attempts, delay, firstError } = settlement;
      const envelope = { ...checkout.envelope, firstError };
      const due = delay > 0 ? clock.now() + delay : undefined;
      row = { ...checkout.row, envelope, attempts, due, deliveries: checkout.deliveryCount, claimed: false };
    } else if (settlement.kind === 'release') {
      row = { ...checkout.row, claimed: checkout.interrupted };
    } else {
      if (checkout.entry.stored) this.removed += checkout.entry.size + ROW_OVERHEAD;
      checkout.queue.anticipateRemoval(checkout.entry);
    }
    this.departures.push({ checkout, row, rewrite: settlement.kind === 'retry' || checkout.recorded });
  }

  writeTo(batch: Batch): void {
    for (const arrival of this.arrivals) {
      const { outgoing, target, copies } = arrival;
      const rows = outgoing.deduplicate ? [] : batch.put;
      for (const { entry, row } of copies) if (entry.stored) rows.push(row);
      if (!outgoing.deduplicate) continue;
      // A message that will not survive a restart must not have an id that does.
      const key = `${outgoing.envelope.persistent ? '' : this.run}\n${target.spec.name}\n${outgoing.envelope.id}`;
      const until = batch.now + (settingsOf(target.spec).deduplicationWindow ?? DEFAULT_DEDUPLICATION_WINDOW);
      arrival.onceIndex = batch.putOnce.push({ key, until, rows }) - 1;
    }
    for (const { checkout, row, rewrite } of this.departures) {
      if (!checkout.entry.stored) continue;
      if (!row) batch.remove.push(checkout.entry.seq);
      else if (rewrite) batch.put.push(row);
      else if (!row.claimed) batch.unclaim.push(row.seq);
    }
  }

  written({ duplicates }: Written): void {
    for (const { target, copies, onceIndex } of this.arrivals) {
      const duplicate = onceIndex >= 0 && duplicates[onceIndex];
      if (!duplicate && target instanceof Topic) target.total++;
      for (const { queue, entry, summary, row } of copies) {
        if (duplicate) queue.abandon(entry);
        else queue.arrive(entry, summary, row);
      }
    }
    for (const { checkout, row } of this.departures) checkout.end(row);
  }

  failed(): void {
    for (const { copies } of this.arrivals) for (const { queue, entry } of copies) queue.abandon(entry);
    for (const { checkout } of this.departures) checkout.state = 'open';
  }

  private copy({ outgoing, copies }: Arrival, queue: Queue): void {
    const { envelope, due } = outgoing;
    const stored = envelope.persistent && queue.isDurable;
    const claimed = stored && queue.wantsSoon(due, envelope.unitOfOrder);
    const row: Row = {
      seq: this.nextSeq(),
      queue: queue.spec.name,
      envelope,
      due,
      attempts: 0,
      deliveries: 0,
      claimed,
    };
    const summary = summarize(row);
    if (outgoing.role === 'send' || outgoing.role === 'forward') queue.checkQuota(summary.size);
    copies.push({ queue, entry: queue.expect(row, summary, stored), row, summary });
    if (stored || outgoing.deduplicate) this.added += summary.size + ROW_OVERHEAD;
  }
}
