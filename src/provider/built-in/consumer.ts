import type { Consumer, Delivery } from '../provider.js';
import { Checkout, type Holder } from './checkout.js';
import type { Journal } from './journal.js';
import type { Lane } from './lane.js';
import type { Queue } from './queue.js';
import type { Row } from './store.js';

export class QueueConsumer implements Consumer, Holder {
  /** Not a Set, whose outgrown tables would keep settled messages' bodies alive until a full garbage collection. */
  private readonly unsettled: Checkout[] = [];
  private readonly wake: () => void;
  private closing: Promise<void> | undefined;

  constructor(
    private readonly queue: Queue,
    private readonly lane: Lane,
    private readonly journal: Journal,
    wake: () => void,
    private readonly onClosed: () => void,
  ) {
    this.wake = () => wake(); // Lanes tell consumers apart by this function.
  }

  next(): Delivery | undefined {
    const entry = this.closing ? undefined : this.queue.take(this.lane, this.wake);
    if (!entry) return undefined;
    const checkout = new Checkout(this.queue, entry, entry.row as Row, this);
    this.queue.checkOut(entry);
    checkout.slot = this.unsettled.push(checkout) - 1;
    return checkout;
  }

  settled(checkout: Checkout): void {
    const last = this.unsettled.pop() as Checkout;
    if (last === checkout) return;
    last.slot = checkout.slot;
    this.unsettled[last.slot] = last;
  }

  close(): Promise<void> {
    this.closing ??= this.finish();
    return this.closing;
  }

  private async finish(): Promise<void> {
    this.lane.forget(this.wake);
    this.queue.leaveLane(this.lane);
    do {
      await this.journal.flushed();
      for (const checkout of [...this.unsettled]) {
        if (checkout.state === 'open') checkout.end({ ...checkout.row, claimed: true });
      }
    } while (this.unsettled.length > 0);
    this.onClosed();
  }
}
