import type { ConfirmChannel, Message } from 'amqplib';
import { backoffDelay, RECOVERY_BACKOFF } from '../../core/backoff.js';
import type { Clock, Timer } from '../../core/clock.js';
import { BeanpostError } from '../../core/errors.js';
import { describeError } from '../../core/failure.js';
import { Fifo } from '../../core/fifo.js';
import { isCallersAddress } from '../outgoing.js';
import type { Outgoing } from '../provider.js';
import { ACCESS_REFUSED, closeChannel, inTime, NOT_FOUND, replyCode, watchChannel } from './connection.js';
import { pack } from './pack.js';
import { Packer } from './packer.js';
import type { Routes } from './routes.js';
import { Backlog, type Parcel } from './shipment.js';
import type { Site } from './site.js';

export interface LaneParts {
  readonly routes: Routes;
  readonly clock: Clock;
  site(): Site | undefined;
  /** Why a parcel is still waiting. */
  obstacle(): string;
  /** The parcel was confirmed, has failed, or was no longer wanted. */
  finished(parcel: Parcel): void;
}

/** A publish that awaits its confirm. It is blanked once it has an answer. */
class Slot {
  constructor(
    public parcel: Parcel | undefined,
    readonly routingKey: string,
    /** Its own, or its pack's. */
    readonly messageId: string | undefined,
  ) {}
}

/** A queue refuses publishes while it elects a leader, which takes far less than these tries last. */
const MOST_REFUSALS = 7;
/** How long publishing pauses for the confirms of a channel that is to be replaced. */
const RETIRING_PATIENCE = 500;

/** One confirm channel, and the parcels that go through it, in order. It outlives channels and connections. */
export class ConfirmLane {
  private readonly waiting = new Backlog();
  private unconfirmed = new Fifo<Slot>();
  private inFlight = 0;
  private readonly packer = new Packer((parcels) => this.publishPack(parcels));
  /** Set while parcels wait for the end of the turn, to share a pack. */
  private gathering: NodeJS.Immediate | undefined;
  private channel: ConfirmChannel | undefined;
  private busy = false;
  /** Parcels that will be tried again. They hold up nothing but their own unit of order. */
  private readonly resting = new Map<Parcel, Timer>();
  /** How many parcels must go one at a time, to find the one over which the broker closed the channel. */
  private suspects = 0;
  /** Set while the channel waits for its last confirms, to be replaced. */
  private retiring: Timer | undefined;
  private overdue: { readonly deadline: number; readonly timer: Timer } | undefined;

  constructor(private readonly parts: LaneParts) {}

  add(parcel: Parcel): void {
    this.waiting.push(parcel);
    if (this.gathering) return;
    if (this.waiting.size === 1 && this.parts.routes.packs(parcel.outgoing)) {
      this.gathering = setImmediate(() => {
        this.gathering = undefined;
        this.pump();
        for (const { shipment } of this.waiting) shipment.watch(this.parts.clock, this.parts.obstacle);
      });
      return;
    }
    this.pump();
    if (this.waiting.size === 0) return;
    parcel.shipment.watch(this.parts.clock, this.parts.obstacle);
    if (!this.busy) for (const ended of this.waiting.sweep()) this.parts.finished(ended);
  }

  pump(): void {
    if (this.busy) return;
    this.busy = true;
    const { clock, routes } = this.parts;
    for (let parcel = this.waiting.first; parcel; parcel = this.waiting.first) {
      const { shipment, outgoing } = parcel;
      if (shipment.deadline !== undefined && clock.elapsed() > shipment.deadline)
        shipment.giveUp(this.parts.obstacle());
      if (shipment.hasEnded) {
        this.parts.finished(this.waiting.shift() as Parcel);
        continue;
      }
      const site = this.parts.site();
      if (!site || site.connection.blocked || this.retiring || (this.suspects > 0 && this.inFlight > 0)) break;
      const now = clock.now();
      if (!this.channel || !routes.isReady(outgoing, now)) {
        this.packer.closeAll();
        void this.prepare(parcel, site, now);
        return;
      }
      const packs = this.suspects === 0 && routes.packs(outgoing);
      // The pack ahead of it may fail its shipment, or come back to wait in front of it.
      if (!packs && this.packer.close(outgoing.to.name)) continue;
      this.waiting.shift();
      if (packs) this.packer.add(parcel);
      else this.publish([parcel], now);
    }
    this.packer.closeAll();
    this.busy = false;
  }

  async open({ connection }: Site): Promise<void> {
    if (this.channel) return;
    const { clock } = this.parts;
    const channel = await inTime(clock, connection.publishing.createConfirmChannel());
    if (this.channel) await closeChannel(watchChannel(channel), clock);
    else this.adopt(channel);
  }

  close(why: string): void {
    this.overdue?.timer.cancel();
    for (const timer of this.resting.values()) timer.cancel();
    this.waiting.unshift([...this.resting.keys()]);
    this.resting.clear();
    this.takeBackUnconfirmed();
    this.forgetChannel();
    for (const parcel of [...this.waiting]) parcel.shipment.giveUp(why);
    this.pump();
  }

  private async prepare(parcel: Parcel, site: Site, now: number): Promise<void> {
    const { routes } = this.parts;
    try {
      await this.open(site);
      if (!routes.isReady(parcel.outgoing, now)) await routes.prepare(parcel.outgoing, site.topology, now);
    } catch (error) {
      const lasting = error instanceof BeanpostError && error.code !== 'CONNECTION_FAILED';
      if (lasting) parcel.shipment.end(error);
      else if (!site.connection.hasEnded) {
        this.waiting.retain((other) => other !== parcel);
        this.tryLater(parcel, describeError(error).message);
      }
    }
    this.busy = false;
    this.pump();
  }

  private adopt(channel: ConfirmChannel): void {
    this.channel = watchChannel(channel, (error) => {
      if (this.channel === channel) this.lost(error);
    });
    // A return comes ahead of its confirm, and has no tag.
    channel.on('return', ({ properties, fields }: Message) => {
      for (const { parcel, routingKey, messageId } of this.unconfirmed)
        if (parcel && routingKey === fields.routingKey && messageId === properties.messageId) parcel.returned = true;
    });
  }

  /** A shipment can end while its parcels are in an open pack, and its sender may have been told `NOT_SENT`. */
  private publishPack(parcels: readonly Parcel[]): void {
    const wanted: Parcel[] = [];
    for (const parcel of parcels)
      if (parcel.shipment.hasEnded) this.parts.finished(parcel);
      else wanted.push(parcel);
    if (wanted.length > 0) this.publish(wanted);
  }

  /** Several go as one pack. */
  private publish(parcels: readonly Parcel[], now: number = this.parts.clock.now()): void {
    if (!this.channel) {
      this.requeue(parcels); // The pack before it found the channel closed.
      return;
    }
    const { outgoing, history } = parcels[0] as Parcel;
    const { exchange, routingKey, content, options } =
      parcels.length === 1
        ? this.parts.routes.publicationOf(outgoing, history, now)
        : pack(
            outgoing.to.name,
            parcels.map((parcel) => parcel.outgoing.envelope),
            now,
          );
    const slots = parcels.map((parcel) => new Slot(parcel, routingKey, options.messageId));
    const onAnswer = (refusal: unknown): void => {
      for (const slot of slots) this.answered(slot, refusal);
    };
    try {
      this.channel.publish(exchange, routingKey, content, options, onAnswer);
    } catch (cause) {
      const notSent = new BeanpostError('NOT_SENT', `Not sent: ${describeError(cause).message}.`, { cause });
      if ((cause as Error).name === 'IllegalOperationError') this.lost(undefined, parcels);
      else for (const parcel of parcels) this.fail(parcel, notSent);
      return;
    }
    for (const slot of slots) {
      const parcel = slot.parcel as Parcel;
      parcel.returned = false;
      parcel.wasPublished = true;
      this.unconfirmed.push(slot);
      this.watchConfirms(parcel.shipment.deadline);
    }
    this.inFlight += slots.length;
  }

  /** A queue with no majority may never answer. One timer, set for the earliest deadline, serves the whole lane. */
  private watchConfirms(deadline: number | undefined): void {
    if (deadline === undefined || (this.overdue && this.overdue.deadline <= deadline)) return;
    const { clock, obstacle } = this.parts;
    this.overdue?.timer.cancel();
    const timer = clock.after(deadline - clock.elapsed(), () => {
      this.overdue = undefined;
      for (const { parcel } of [...this.unconfirmed]) {
        const shipment = parcel?.shipment;
        if (shipment?.deadline === undefined) continue;
        if (shipment.deadline <= clock.elapsed()) shipment.giveUp(obstacle());
        else this.watchConfirms(shipment.deadline);
      }
    });
    this.overdue = { deadline, timer };
  }

  private answered(slot: Slot, refusal: unknown): void {
    const { parcel } = slot;
    if (!parcel) return;
    slot.parcel = undefined;
    this.inFlight--;
    while (this.unconfirmed.size > 0 && !this.unconfirmed.first?.parcel) this.unconfirmed.shift();
    if (this.suspects > 0) this.suspects--;
    if (refusal) this.refused(parcel);
    else if (parcel.returned) this.unroutable(parcel, 'there is no queue for it');
    else {
      parcel.shipment.confirm();
      this.parts.finished(parcel);
    }
    if (this.retiring && this.inFlight === 0) this.dropChannel();
    if (this.waiting.size > 0 && !this.gathering) this.pump();
  }

  /** On 3.10, a channel that first used a queue while its leader was dead goes on refusing after the election. */
  private retire(): void {
    this.retiring ??= this.parts.clock.after(RETIRING_PATIENCE, () => {
      this.retiring = undefined;
      this.pump();
    });
  }

  private dropChannel(): void {
    const { channel } = this;
    this.forgetChannel();
    if (channel) void closeChannel(channel, this.parts.clock);
  }

  private forgetChannel(): void {
    this.channel = undefined;
    this.retiring?.cancel();
    this.retiring = undefined;
  }

  private refused(parcel: Parcel): void {
    const why = `RabbitMQ refused it, so "${parcel.outgoing.to.name}" is full or has lost its majority`;
    if (isAwaitedOnlyInMemory(parcel.outgoing)) {
      // The caller's queue has gone down with its node. Failing the commit would only run the handler again.
      parcel.shipment.confirm();
      this.parts.finished(parcel);
      return;
    }
    if (parcel.outgoing.atMostOnce) parcel.shipment.giveUp(why);
    this.retire();
    this.tryLater(parcel, why);
  }

  /** Somebody may have deleted what we declared, so it is declared once more. */
  private unroutable(parcel: Parcel, why: string): void {
    if (parcel.hasBounced) {
      const message = `The send to "${parcel.outgoing.to.name}" was not stored: ${why}.`;
      this.fail(parcel, new BeanpostError('UNKNOWN_DESTINATION', message));
      return;
    }
    this.parts.routes.forget();
    this.parts.site()?.topology.forget();
    parcel.hasBounced = true;
    // Behind those that came back before it, and ahead of those that have yet to leave.
    const earlier: Parcel[] = [];
    while (this.waiting.first?.hasBounced) earlier.push(this.waiting.shift() as Parcel);
    this.waiting.unshift([...earlier, parcel]);
    parcel.shipment.watch(this.parts.clock, this.parts.obstacle);
  }

  private tryLater(parcel: Parcel, why: string): void {
    if (++parcel.refusals >= MOST_REFUSALS) parcel.shipment.giveUp(why);
    if (parcel.shipment.hasEnded) {
      this.parts.finished(parcel);
      return;
    }
    const { clock } = this.parts;
    parcel.shipment.watch(clock, () => why);
    const again = (): void => {
      this.resting.delete(parcel);
      this.add(parcel);
    };
    this.resting.set(parcel, clock.after(backoffDelay(RECOVERY_BACKOFF, parcel.refusals), again));
  }

  /** What was unconfirmed is published again, with the same ids. */
  private lost(error: Error | undefined, unpublished: readonly Parcel[] = []): void {
    this.forgetChannel();
    this.requeue(unpublished);
    const [only] = this.inFlight === 1 ? [...this.unconfirmed].filter((slot) => slot.parcel) : [];
    if (error && only?.parcel) {
      const { parcel } = only;
      only.parcel = undefined; // Amqplib is about to fail its confirm, which must not count as a refusal.
      this.inFlight = 0;
      this.blame(parcel, error);
    } else if (error) this.suspects = this.inFlight;
    this.takeBackUnconfirmed();
    queueMicrotask(() => this.pump());
  }

  private blame(parcel: Parcel, error: Error): void {
    const code = replyCode(error);
    const { message } = describeError(error);
    const tooLarge = message.includes('larger than');
    this.suspects = 0;
    if (code === NOT_FOUND) this.unroutable(parcel, message);
    else
      this.fail(
        parcel,
        new BeanpostError(
          code === ACCESS_REFUSED ? 'ACCESS_REFUSED' : tooLarge ? 'MESSAGE_TOO_LARGE' : 'NOT_SENT',
          `Not sent: ${message}.`,
        ),
      );
  }

  private takeBackUnconfirmed(): void {
    const parcels: Parcel[] = [];
    for (const slot of this.unconfirmed) {
      if (slot.parcel?.outgoing.atMostOnce) slot.parcel.shipment.giveUp('its channel closed');
      if (slot.parcel) parcels.push(slot.parcel);
      slot.parcel = undefined;
    }
    this.unconfirmed = new Fifo();
    this.inFlight = 0;
    this.requeue(parcels);
  }

  private requeue(parcels: readonly Parcel[]): void {
    this.waiting.unshift(parcels);
    for (const { shipment } of parcels) shipment.watch(this.parts.clock, this.parts.obstacle);
  }

  private fail(parcel: Parcel, error: Error): void {
    parcel.shipment.end(error);
    this.parts.finished(parcel);
  }
}

function isAwaitedOnlyInMemory({ role, to }: Outgoing): boolean {
  return role === 'reply' && isCallersAddress(to.name);
}
