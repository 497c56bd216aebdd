import type { Channel, ConsumeMessage } from 'amqplib';
import { type Clock, endsBy } from '../../core/clock.js';
import type { Envelope } from '../../core/message.js';
import type { Delivery, Outgoing, Retry, Settlement } from '../provider.js';
import { closeChannel, inTime, watchChannel } from './connection.js';
import { Handout, Hold, type Holder, type Scatter } from './hold.js';
import { Holds } from './holds.js';
import { Lineup } from './lineup.js';
import type { Notes } from './notes.js';
import type { PrefetchGauge } from './prefetch.js';

export interface TapPlan {
  /** The name of the source, which a retry is sent to. */
  readonly source: string;
  /** A single active consumer, which keeps units of order. */
  readonly isPartition: boolean;
  /** The longest that a retry may wait here, unacknowledged; `undefined` if retries are published instead. */
  readonly longestRetry: number | undefined;
  /** For a subscription, whether a message is meant for it. The rest are acknowledged unseen. */
  readonly admits: ((message: ConsumeMessage, envelope: Envelope) => boolean) | undefined;
  readonly notes: Notes | undefined;
  readonly gauge: PrefetchGauge;
  readonly clock: Clock;
  readonly scatter: Scatter;
  onReady(): void;
  /** A message has come, or has been settled. */
  onActivity(): void;
  onAcknowledged(): void;
  onLost(delivery: Delivery): void;
}

/** How long closing waits for commits that are under way, and for its note. */
const CLOSE_STEP = 1_000;

const QUIET = 10;
const RESIZE_LULL = 200;

/** One channel that consumes one queue, from its opening to its close. */
export class Tap implements Holder {
  readonly holds: Holds;
  readonly lineup: Lineup;
  /** Resolves to the reason, once the channel has closed. */
  readonly ended: Promise<string>;
  /** Handed out and unsettled. */
  out = 0;
  /** The messages in each AMQP message, of late. */
  density = 1;
  onDrained: (() => void) | undefined;
  private consumerTag: string | undefined;
  /** The current consumer's prefetch, and where its messages begin. */
  private window = { size: 0, afterTag: 0 };
  /** From the first redelivered message on, until its notes have been read. */
  private unchecked: Hold[] = [];
  private checking: Promise<void> | undefined;
  private readonly scattering = new Set<Promise<void>>();
  /** They may be copies from a pack that is being scattered. If one killed the process now, the pack would be copied again. */
  private readonly deferred: Hold[] = [];
  private state: 'open' | 'closing' | 'closed' = 'open';
  private cancellation: string | undefined;

  constructor(
    private readonly channel: Channel,
    private readonly queue: string,
    private readonly plan: TapPlan,
  ) {
    this.holds = new Holds(channel, plan.clock);
    this.lineup = new Lineup(plan.isPartition, plan.clock, plan.onReady);
    this.ended = new Promise((resolve) => {
      watchChannel(channel, (error) => {
        this.abandon();
        resolve(this.cancellation ?? error?.message ?? 'its channel closed');
      });
    });
  }

  get source(): string {
    return this.plan.source;
  }

  /** All that it holds, with each pack as its messages. */
  get messages(): Hold[] {
    return [...this.holds].flatMap((hold) => [...hold.messages]);
  }

  async consume(prefetch: number, priority?: number): Promise<void> {
    const { channel, queue } = this;
    const start = async (): Promise<void> => {
      await channel.prefetch(prefetch);
      if (this.state !== 'open') return;
      this.window = { size: prefetch, afterTag: this.holds.lastTag };
      this.holds.batch = Math.ceil(prefetch / 4);
      this.consumerTag = (await channel.consume(queue, (message) => this.receive(message), { priority })).consumerTag;
    };
    await inTime(this.plan.clock, start());
  }

  /**
   * A prefetch holds only for consumers made after it, so a change replaces the consumer. Never on a partition. Resolves
   * to false, with nothing changed, if messages keep coming without filling the window.
   */
  async resize(prefetch: number): Promise<boolean> {
    try {
      this.holds.withhold();
      if (!(await inTime(this.plan.clock, this.awaitLull(RESIZE_LULL))) || this.state !== 'open') return false;
      await inTime(this.plan.clock, this.stopDeliveries());
    } finally {
      this.holds.flush();
    }
    await this.consume(prefetch);
    return true;
  }

  /** Its messages wait for their notes or their packs, so its rate says nothing of its handlers. */
  get isChecking(): boolean {
    return this.checking !== undefined || this.scattering.size > 0;
  }

  /** The second answer comes behind whatever the queue had sent before the first, so both must be calm. */
  async isExpecting(): Promise<boolean> {
    const { channel, queue, holds, plan } = this;
    const { lastTraffic } = holds;
    const ask = async (): Promise<number> => (await inTime(plan.clock, channel.checkQueue(queue))).messageCount;
    // A partition's backlog may be another consumer's.
    const hasBacklog = (await ask()) + (await ask()) > 0 && !plan.isPartition;
    return hasBacklog || this.isChecking || holds.lastTraffic !== lastTraffic;
  }

  next(): Handout | undefined {
    const hold = this.state === 'open' ? this.lineup.take() : undefined;
    if (!hold) return undefined;
    this.out++;
    return new Handout(hold, this, this.plan.longestRetry);
  }

  copyFor({ delivery, delay, firstError, keepsPlace }: Retry): Outgoing | undefined {
    if (keepsPlace || this.plan.longestRetry !== undefined) return undefined;
    const envelope = { ...delivery.envelope, firstError };
    const to = { kind: 'queue', name: this.plan.source } as const;
    return { to, role: 'move', envelope, due: this.dueAfter(delay, delivery), deduplicate: false };
  }

  settle(hold: Hold, settlement: Settlement): void {
    const { recorded, deliveryCount } = hold.handout as Handout;
    hold.handout = undefined;
    if (settlement.kind === 'acknowledge') {
      const whole = hold.finish();
      if (whole) this.acknowledge(whole, recorded !== undefined);
      this.lineup.remove(hold);
      this.plan.onAcknowledged();
    } else {
      if (settlement.kind === 'retry') {
        hold.envelope = { ...hold.envelope, firstError: settlement.firstError };
        hold.attempts = settlement.attempts;
        hold.deliveries = deliveryCount;
        hold.interrupted = false;
        hold.due = this.dueAfter(settlement.delay, settlement.delivery);
      }
      // The recorded attempt is overruled. If this note is lost and we then crash, it stands.
      if (recorded !== undefined) this.plan.notes?.write([hold]).catch(() => {});
      this.lineup.putBack(hold);
    }
    if (--this.out === 0) this.onDrained?.();
    this.plan.onActivity();
  }

  async record(handout: Handout, attempts: number): Promise<void> {
    handout.recorded = attempts;
    await this.plan.notes?.write([handout.hold]);
  }

  /**
   * Hands back what it holds by closing the channel. On a partition nothing else keeps the order: after a cancel, the
   * next consumer would get later messages while ours were still out.
   */
  async close(): Promise<void> {
    if (this.state !== 'open') return;
    this.state = 'closing';
    const { clock, notes } = this.plan;
    const briefly = (step: Promise<unknown>): Promise<boolean> => endsBy(clock, clock.elapsed() + CLOSE_STEP, step);
    const deadline = clock.elapsed() + CLOSE_STEP;
    const commits = this.messages.flatMap((hold) => hold.handout?.shipment?.ended ?? []);
    await endsBy(clock, deadline, Promise.allSettled(commits));
    const begun = [...this.holds].filter((hold) => hold.isBegun);
    if (begun.length > 0 && this.state === 'closing') this.scatter(begun);
    if (this.scattering.size > 0) await briefly(Promise.all(this.scattering));
    this.holds.flush();
    const stopping = this.awaitLull(CLOSE_STEP / 2).then(() => this.stopDeliveries());
    await briefly(stopping.then(() => this.checking));
    if (notes && this.holds.size > 0 && this.state === 'closing')
      await endsBy(clock, clock.elapsed() + CLOSE_STEP, notes.write([...this.holds]));
    this.holds.flush();
    await closeChannel(this.channel, clock);
    this.abandon();
  }

  /**
   * A cancel also lets our acknowledgements reach the queue, which the broker's channel would drop at its close. Nothing
   * is ever cancelled on a partition, since that can hand it over while messages are still out.
   */
  private async stopDeliveries(): Promise<void> {
    const { consumerTag } = this;
    if (consumerTag === undefined || this.plan.isPartition) return;
    this.consumerTag = undefined;
    await this.channel.cancel(consumerTag);
  }

  /**
   * Resolves to whether nothing is on its way: the window is full, or the queue is empty and quiet. What is on its way at
   * a cancel goes back to the queue, out of order and flagged as redelivered.
   */
  private async awaitLull(limit: number): Promise<boolean> {
    const { holds, window, channel } = this;
    const { clock, isPartition } = this.plan;
    const deadline = clock.elapsed() + limit;
    // The second answer comes behind whatever the queue had sent before the first.
    for (let calmAnswers = 0; clock.elapsed() < deadline && this.state !== 'closed'; ) {
      if (calmAnswers === 2 || holds.outstandingAfter(window.afterTag) >= window.size) return true;
      const { lastTraffic } = holds;
      if (clock.elapsed() - lastTraffic > QUIET) {
        const { messageCount } = await channel.checkQueue(this.queue);
        // A partition's backlog may be another consumer's.
        const isCalm = holds.lastTraffic === lastTraffic && (messageCount === 0 || isPartition);
        calmAnswers = isCalm ? calmAnswers + 1 : 0;
        if (isCalm) continue;
      }
      await new Promise<void>((resolve) => clock.after(1, resolve));
    }
    return false;
  }

  private receive(message: ConsumeMessage | null): void {
    if (!message) {
      this.cancellation = 'the broker cancelled its consumer, as when a queue is deleted';
      void closeChannel(this.channel, this.plan.clock);
      return;
    }
    const { clock, notes, admits } = this.plan;
    const hold = new Hold(message, clock.now(), clock.elapsed());
    this.holds.add(hold);
    this.density += (hold.count - this.density) / 4;
    if (admits && !admits(message, hold.envelope)) this.acknowledge(hold, false);
    else if (this.checking || (hold.interrupted && notes)) {
      this.unchecked.push(hold);
      this.checking ??= this.check(notes as Notes);
    } else this.lineUp(hold);
    this.plan.onActivity();
  }

  /** Any message of an interrupted pack may have crashed a process, and only on its own can that be charged to it. */
  private lineUp(hold: Hold): void {
    if (!hold.members && hold.deliveries > 0 && this.scattering.size > 0) this.deferred.push(hold);
    else if (!hold.members) this.lineup.add(hold);
    else if (this.state !== 'open') return;
    else if (hold.interrupted) this.scatter([hold]);
    else for (const member of hold.members) this.lineup.add(member);
  }

  /** If that fails, the packs come again on a new channel. */
  private scatter(packs: readonly Hold[]): void {
    const scattering = this.replace(packs).catch(() => closeChannel(this.channel, this.plan.clock));
    for (const pack of packs) {
      for (const { handout } of pack.messages) handout?.lose();
      pack.members?.clear();
    }
    this.scattering.add(scattering);
    void scattering.then(() => {
      this.scattering.delete(scattering);
      if (this.scattering.size > 0 || this.state !== 'open') return;
      for (const hold of this.deferred.splice(0)) this.lineup.add(hold);
    });
  }

  /** Resolves once the broker has the copies and, as its answer to a later question shows, the acknowledgements. */
  private async replace(packs: readonly Hold[]): Promise<void> {
    await this.plan.scatter(this.source, packs);
    for (const pack of packs) this.acknowledge(pack, false);
    this.holds.flush();
    await inTime(this.plan.clock, this.channel.checkQueue(this.queue));
  }

  private acknowledge(hold: Hold, wasRecorded: boolean): void {
    this.holds.acknowledge(hold);
    if (wasRecorded) this.holds.flush(); // Ahead of the next suspect's run, and so of its crash.
    this.plan.gauge.noteSettled(hold.envelope.payload.length);
    if (hold.returns !== 0 || wasRecorded) this.plan.notes?.discard(hold);
  }

  private async check(notes: Notes): Promise<void> {
    await new Promise(setImmediate); // Those that came together share one reading.
    while (this.unchecked.length > 0 && this.state !== 'closed') {
      const holds = this.unchecked;
      this.unchecked = [];
      const redelivered = holds.filter((hold) => hold.interrupted);
      if (redelivered.length > 0) await notes.restore(redelivered);
      if ((this.state as string) !== 'closed') for (const hold of holds) this.lineUp(hold);
    }
    this.checking = undefined;
  }

  /** A message that expires first comes back then, to be expired. */
  private dueAfter(delay: number, { envelope }: Delivery): number | undefined {
    if (delay <= 0) return undefined;
    return Math.min(this.plan.clock.now() + delay, envelope.expiration ?? Number.POSITIVE_INFINITY);
  }

  private abandon(): void {
    if (this.state === 'closed') return;
    const unexpected = this.state === 'open';
    this.state = 'closed';
    this.lineup.close();
    const handouts = this.messages.flatMap(({ handout }) => handout ?? []);
    // All are lost before anybody is told, or the rest of a batch would be retried, as copies.
    for (const handout of handouts) handout.lose();
    if (unexpected) for (const handout of handouts) this.plan.onLost(handout);
    this.onDrained?.();
  }
}
