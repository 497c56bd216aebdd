import { setImmediate } from '../../core/immediates.js';
import { OrderedSet } from '../../core/ordered-set.js';
import { RecentMap } from '../../core/recent-map.js';
import type { Selector } from '../../selector/selector.js';
import { type Entry, isReady } from './entry.js';
import type { Order } from './order.js';
import type { Window } from './window.js';

const GROUPS_REMEMBERED = 100_000;

/** The ready messages of a queue that one selector matches, in order of delivery, for all consumers with that selector. */
export class Lane {
  consumers = 0;
  isOpen = true;
  /** Settles once the lane holds the backlog that was there when it was opened. */
  built: Promise<void> = Promise.resolve();
  /** Those in the window, or on their way into it. */
  private readonly near: OrderedSet<Entry>;
  private readonly far: OrderedSet<Entry>;
  /** The consumers that found nothing, longest wait first. */
  private readonly sleepers = new Set<() => void>();
  private owners: RecentMap<string, Lane> | undefined;
  private wakeScheduled = false;
  private awaitedBody = false;

  constructor(
    readonly selector: Selector | undefined,
    private readonly order: Order,
    private readonly window: Window,
  ) {
    this.near = new OrderedSet(order.compare, isReady);
    this.far = new OrderedSet(order.compare, isReady);
  }

  /** Whether everything ready is in the window, so that a new message is likely to be wanted soon. */
  get isCaughtUp(): boolean {
    return this.far.size === 0;
  }

  get hasReady(): boolean {
    return (this.near.peek() ?? this.far.peek()) !== undefined;
  }

  /** The private lane of the consumer that a message group stays with. It is `taker`, unless another has the group. */
  ownerOf(group: string, taker: Lane): Lane {
    this.owners ??= new RecentMap(GROUPS_REMEMBERED);
    const known = this.owners.get(group);
    const owner = known?.isOpen ? known : taker;
    this.owners.set(group, owner);
    return owner;
  }

  add(entry: Entry): void {
    (entry.isInWindow ? this.near : this.far).add(entry);
    this.wakeSoon();
  }

  /** The next entry, with its row. If there is none yet, `wake` is called when there may be. */
  take(wake: () => void): Entry | undefined {
    this.refill();
    const next = this.near.peek();
    this.awaitedBody = false;
    if (next?.row) return this.near.pop();
    if (next) {
      if (this.window.mayLoad) this.window.load(next);
      this.window.noteStarved();
    }
    this.sleepers.add(wake);
    return undefined;
  }

  forget(wake: () => void): void {
    this.sleepers.delete(wake);
  }

  /** Returns the entries that were in it, some of them more than once. */
  close(): Entry[] {
    const entries = [...this.near.items(), ...this.far.items()];
    this.isOpen = false;
    this.near.clear();
    this.far.clear();
    this.owners = undefined;
    return entries;
  }

  /** Follows an emptying of the window. */
  retreat(): void {
    for (let entry = this.near.pop(); entry; entry = this.near.pop()) this.far.add(entry);
    this.wakeSoon();
  }

  bodiesLoaded(): void {
    this.awaitedBody = this.sleepers.size > 0 && this.near.size > 0;
    if (this.awaitedBody) this.refill(); // The store reads the next half while consumers handle this one.
    this.wakeSoon();
  }

  private wakeSoon(): void {
    if (this.wakeScheduled || this.sleepers.size === 0 || this.near.size + this.far.size === 0) return;
    this.wakeScheduled = true;
    setImmediate(() => {
      this.wakeScheduled = false;
      for (const wake of [...this.sleepers]) {
        if (this.near.size + this.far.size > 0 && this.sleepers.delete(wake)) wake();
      }
      this.awaitedBody = false;
    });
  }

  private refill(): void {
    const { near, far, window } = this;
    let candidate = far.peek();
    if (!candidate || (!window.mayLoad && near.peek() === undefined)) return;
    const head = near.peek();
    // A consumer that has just waited for a body gets it. Otherwise a stream of ever more urgent arrivals, each of
    // which must first be read, could keep it from getting any.
    const overtaken = head !== undefined && !this.awaitedBody && this.order.compare(candidate, head) < 0;
    if (head && !overtaken && (near.size * 2 > window.share || window.isHalfAsked || !window.hasBytesLeft)) return;
    let room = overtaken ? window.share : window.share - near.size;
    do {
      far.pop();
      window.load(candidate);
      near.add(candidate);
      candidate = far.peek();
    } while (candidate && --room > 0 && window.hasBytesLeft && (!overtaken || this.order.compare(candidate, head) < 0));
  }
}
