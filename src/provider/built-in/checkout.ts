import type { Envelope } from '../../core/message.js';
import type { Delivery } from '../provider.js';
import type { Entry } from './entry.js';
import type { Queue } from './queue.js';
import type { Row } from './store.js';

/** How a stored message looks to a consumer. */
export class RowDelivery implements Delivery {
  readonly envelope: Envelope;
  readonly attempts: number;
  readonly deliveryCount: number;
  readonly interrupted: boolean;

  constructor(
    readonly queue: Queue,
    readonly entry: Entry,
    readonly row: Row,
  ) {
    this.envelope = row.envelope;
    this.attempts = row.attempts;
    this.interrupted = entry.interrupted;
    this.deliveryCount = row.deliveries + (entry.interrupted ? 2 : 1);
  }

  get source(): string {
    return this.queue.spec.name;
  }

  get due(): number | undefined {
    return this.row.held ? undefined : this.row.due;
  }

  get cursor(): string {
    return String(this.entry.seq - 1);
  }
}

export interface Holder {
  /** The checkout's settlement was written, or it was given up. */
  settled(checkout: Checkout): void;
}

/** A message that has left its queue's lanes, until it is settled. */
export class Checkout extends RowDelivery {
  state: 'open' | 'settling' | 'ended' = 'open';
  /** The stored attempts were changed ahead of a run, so a release must change them back. */
  recorded = false;
  /** Its place in its holder's list. */
  slot = 0;

  /** The entry must already be checked out of its queue. */
  constructor(
    queue: Queue,
    entry: Entry,
    row: Row,
    private readonly holder: Holder | undefined,
  ) {
    super(queue, entry, row);
  }

  /** Takes the message out of its queue, once `gate` opens, or, given the row that was written for it, puts it back. */
  end(row: Row | undefined, gate?: Promise<void>): void {
    this.state = 'ended';
    this.holder?.settled(this);
    if (!row) {
      if (gate) void gate.then(() => this.queue.remove(this.entry));
      else this.queue.remove(this.entry);
      return;
    }
    this.entry.interrupted = row.claimed;
    this.queue.putBack(this.entry, row);
  }
}
