import { settingsOf } from '../../core/destination-spec.js';
import type { Consumer, Delivery } from '../provider.js';
import { Checkout, type Holder } from './checkout.js';
import type { Entry } from './entry.js';
import type { Journal } from './journal.js';
import type { Lane } from './lane.js';
import type { Queue } from './queue.js';
import type { Row } from './store.js';

export class QueueConsumer implements Consumer, Holder {
  /** Not a Set, whose outgrown tables would keep settled messages' bodies alive until a full garbage collection. */
  private readonly unsettled: Checkout[] = [];
  readonly wake: () => void;
  /** In a sticky queue, the messages of this consumer's groups that others have come upon. */
  private readonly ownLane: Lane | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    private readonly queue: Queue,
    private readonly lane: Lane,
    private readonly journal: Journal,
    wake: () => void,
    private readonly onLost: ((delivery: Delivery) => void) | undefined,
    private readonly onClosed: () => void,
  ) {
    this.wake = () => wake(); // Lanes tell consumers apart by this function.
    this.ownLane = settingsOf(queue.spec).sticky && queue.lanes.open();
  }

  next(): Delivery | undefined {
    const entry = this.isHeldBack || this.journal.isCutOff ? undefined : this.take();
    if (!entry) return undefined;
    const checkout = new Checkout(this.queue, entry, entry.row as Row, this);
    this.queue.checkOut(entry);
    checkout.slot = this.unsettled.push(checkout) - 1;
    this.queue.parts.environment.observer?.delivered(checkout);
    return checkout;
  }

  async isExpecting(): Promise<boolean> {
    await this.journal.flushed();
    return !this.isHeldBack && (this.lane.hasReady || this.ownLane?.hasReady === true);
  }

  settled(checkout: Checkout): void {
    const last = this.unsettled.pop() as Checkout;
    if (last === checkout) return;
    last.slot = checkout.slot;
    this.unsettled[last.slot] = last;
  }

  /** Another process has the store, and will deliver these again. */
  loseAll(): void {
    for (const checkout of [...this.unsettled]) {
      if (checkout.state !== 'open') continue;
      checkout.end({ ...checkout.row, claimed: true });
      this.onLost?.(checkout);
    }
  }

  close(): Promise<void> {
    this.closing ??= this.finish();
    return this.closing;
  }

  private get isHeldBack(): boolean {
    const { parts, spec } = this.queue;
    return this.closing !== undefined || parts.pauses.holds(spec, 'consumption');
  }

  private take(): Entry | undefined {
    const { queue, lane, ownLane, wake } = this;
    if (!ownLane) return queue.lanes.take(lane, wake);
    const own = queue.lanes.take(ownLane, wake);
    if (own) return own;
    for (let entry = lane.take(wake); entry; entry = lane.take(wake)) {
      const owner: Lane = entry.unit ? lane.ownerOf(entry.unit.name, ownLane) : ownLane;
      if (owner === ownLane) return entry;
      owner.add(entry);
    }
    return undefined;
  }

  private async finish(): Promise<void> {
    const { queue, lane, ownLane } = this;
    lane.forget(this.wake);
    if (ownLane) for (const entry of queue.lanes.drop(ownLane)) lane.add(entry);
    queue.lanes.leave(lane);
    do {
      await this.journal.flushed();
      for (const checkout of [...this.unsettled]) {
        if (checkout.state === 'open') checkout.end({ ...checkout.row, claimed: true });
      }
    } while (this.unsettled.length > 0);
    this.onClosed();
  }
}
