import type { Clock } from '../../core/clock.js';
import { DEFAULT_DEDUPLICATION_WINDOW, settingsOf } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import { append } from '../../core/lists.js';
import { outlivesRestart } from '../outgoing.js';
import type { Decision, Delivery, Outgoing, Settlement } from '../provider.js';
import { Checkout } from './checkout.js';
import type { Target } from './directory.js';
import type { Change } from './journal.js';
import { type Load, type Obstacle, Tally } from './load.js';
import type { LogEntry } from './logbooks.js';
import type { Copy, Queue } from './queue.js';
import type { Batch, Row, Written } from './store.js';
import { Topic } from './topic.js';

const ROW_OVERHEAD = 128;
const NONE: never[] = [];

class Arrival {
  copies: Copy[] = NONE;
  /** Its place in the batch's `putOnce`. */
  onceIndex = -1;

  constructor(
    readonly target: Target,
    readonly outgoing: Outgoing,
  ) {}
}

class Departure {
  constructor(
    readonly checkout: Checkout,
    /** What the message comes back as; `undefined` if it is acknowledged. */
    readonly row: Row | undefined,
    readonly rewrite: boolean,
  ) {}
}

export function openCheckout(delivery: Delivery): Checkout {
  if (delivery instanceof Checkout && delivery.state === 'open') return delivery;
  throw new BeanpostError('DELIVERY_LOST', 'The message was already settled, or its consumer has closed.');
}

/** What the store remembers of a send. A message that will not survive a restart must not have an id that does. */
export function repeatKey({ to, key, envelope }: Outgoing, run: string): string {
  return `${envelope.persistent ? '' : run}\n${to.name}\n${key ?? envelope.id}`;
}

/** The sends and settlements of one commit, on their way through the journal. */
export class Commit implements Change {
  private added = 0;
  private removed = 0;
  private arrivals: Arrival[] = NONE;
  private departures: Departure[] = NONE;
  /** The loads that its sends may not fit, or may be slowed by. */
  private tight: Set<Load> | undefined;

  constructor(
    private readonly nextSeq: () => number,
    /** Differs each time the broker opens. */
    private readonly run: string,
    private readonly brokerLoad: Load,
    private readonly decision: Decision | undefined,
    private readonly logEntry: LogEntry | undefined,
  ) {}

  /** One that frees as much as it adds, such as a forward or a parking, can go on while the disk is full. */
  get growth(): number | undefined {
    return this.added > this.removed ? this.added - this.removed : undefined;
  }

  send(outgoing: Outgoing, target: Target): void {
    const arrival = new Arrival(target, outgoing);
    this.arrivals = append(this.arrivals, arrival);
    if (target instanceof Topic) for (const queue of target.recipientsOf(outgoing)) this.copy(arrival, queue);
    else this.copy(arrival, target);
  }

  settle(settlement: Settlement, clock: Clock): void {
    const checkout = openCheckout(settlement.delivery);
    checkout.state = 'settling';
    let row: Row | undefined;
    if (settlement.kind === 'retry') {
      const { attempts, delay, firstError } = settlement;
      const envelope = checkout.queue.withFirstError(checkout, firstError);
      const due = delay > 0 ? clock.now() + delay : undefined;
      row = { ...checkout.row, envelope, attempts, due, deliveries: checkout.deliveryCount, claimed: false };
    } else if (settlement.kind === 'release') {
      row = { ...checkout.row, claimed: checkout.interrupted };
    } else {
      if (checkout.entry.stored) this.removed += checkout.entry.size + ROW_OVERHEAD;
      checkout.queue.lanes.anticipateRemoval(checkout.entry);
    }
    const rewrite = settlement.kind === 'retry' || checkout.recorded;
    this.departures = append(this.departures, new Departure(checkout, row, rewrite));
  }

  obstacle(ticket: number): Obstacle | undefined {
    if (!this.tight) return undefined;
    const relieves = this.departures.some(({ checkout, row }) => !row && checkout.queue.load.hasQuota);
    for (const load of this.tight) {
      const obstacle = load.obstacleTo(this.addedTo(load), this.freedFrom(load), relieves, ticket);
      if (obstacle) return obstacle;
    }
    return undefined;
  }

  /** The milliseconds that its sender should take for it. Only growth counts, or a bean would be slowed by its own backlog. */
  pause(): number {
    if (!this.tight) return 0;
    let pause = 0;
    for (const load of this.tight) {
      const pace = load.throttle.pace();
      if (pace === 0) continue;
      const growth = Math.min(this.addedTo(load).messages, this.arrivals.length) - this.freedFrom(load).messages;
      pause = Math.max(pause, pace * growth);
    }
    return pause;
  }

  writeTo(batch: Batch): void {
    if (this.decision) batch.decide.push({ id: this.decision.id, resources: this.decision.resources });
    if (this.logEntry && this.isLasting) this.logEntry.writeTo(batch);
    for (const arrival of this.arrivals) {
      const { outgoing, target, copies } = arrival;
      const rows = outgoing.deduplicate ? [] : batch.put;
      for (const { entry, row } of copies) if (entry.stored) rows.push(row);
      if (!outgoing.deduplicate) continue;
      const key = repeatKey(outgoing, this.run);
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
    const gate = this.decision?.applied;
    this.logEntry?.written();
    for (const { target, copies, onceIndex } of this.arrivals) {
      const duplicate = onceIndex >= 0 && duplicates[onceIndex];
      if (!duplicate && target instanceof Topic) target.total++;
      for (const { queue, entry, row } of copies) {
        if (duplicate) queue.abandon(entry);
        else queue.arrive(entry, row, gate);
        queue.review();
      }
    }
    for (const { checkout, row } of this.departures) checkout.end(row, gate);
  }

  failed(): void {
    this.cancel();
    for (const { copies } of this.arrivals) for (const { queue } of copies) queue.review();
  }

  /** Gives up the places that it has taken. */
  cancel(): void {
    for (const { copies } of this.arrivals) for (const { queue, entry } of copies) queue.abandon(entry);
    for (const { checkout } of this.departures) checkout.state = 'open';
  }

  /** Any other commit must not cost a write. */
  private get isLasting(): boolean {
    return (
      this.arrivals.some(({ outgoing }) => outlivesRestart(outgoing)) ||
      this.departures.some(({ checkout }) => checkout.entry.stored)
    );
  }

  private copy(arrival: Arrival, queue: Queue): void {
    const { outgoing } = arrival;
    const copy = queue.expect(outgoing, this.nextSeq());
    arrival.copies = append(arrival.copies, copy);
    if (copy.entry.stored || outgoing.deduplicate) this.added += copy.entry.size + ROW_OVERHEAD;
    if (!respectsQuota(outgoing)) return;
    if (queue.load.isTight) this.noteTight(queue.load);
    if (this.brokerLoad.isTight) this.noteTight(this.brokerLoad);
  }

  private noteTight(load: Load): void {
    this.tight ??= new Set();
    this.tight.add(load);
  }

  private addedTo(load: Load): Tally {
    return this.tally(
      load,
      this.arrivals.flatMap(({ outgoing, copies }) => (respectsQuota(outgoing) ? copies : [])),
    );
  }

  private freedFrom(load: Load): Tally {
    return this.tally(
      load,
      this.departures.flatMap(({ checkout, row }) => (row ? [] : [checkout])),
    );
  }

  private tally(load: Load, messages: readonly Pick<Copy, 'queue' | 'entry'>[]): Tally {
    const tally = new Tally();
    for (const { queue, entry } of messages) if (load === this.brokerLoad || load === queue.load) tally.add(entry);
    return tally;
  }
}

function respectsQuota({ role }: Outgoing): boolean {
  return role === 'send' || role === 'forward';
}
