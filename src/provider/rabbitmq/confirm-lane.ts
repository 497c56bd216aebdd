import type { ConfirmChannel, Message } from 'amqplib';
import { backoffDelay, RECOVERY_BACKOFF } from '../../core/backoff.js';
import type { Clock, Timer } from '../../core/clock.js';
import { BeanpostError } from '../../core/errors.js';
import { describeError } from '../../core/failure.js';
import { Fifo } from '../../core/fifo.js';
import { ACCESS_REFUSED, inTime, NOT_FOUND, replyCode, watchChannel } from './connection.js';
import type { Routes } from './routes.js';
import type { Parcel } from './shipment.js';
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
interface Slot {
  parcel: Parcel | undefined;
  readonly routingKey: string;
}

/** A queue refuses publishes while it elects a leader, which takes far less than these tries last. */
const MOST_REFUSALS = 7;

/** One confirm channel, and the parcels that go through it, in order. It outlives channels and connections. */
export class ConfirmLane {
  private readonly waiting = new Fifo<Parcel>();
  private unconfirmed = new Fifo<Slot>();
  private inFlight = 0;
  private channel: ConfirmChannel | undefined;
  private busy = false;
  /** Parcels that will be tried again. They hold up nothing but their own unit of order. */
  private readonly resting = new Map<Parcel, Timer>();
  /** How many parcels must go one at a time, to find the one over which the broker closed the channel. */
  private suspects = 0;

  constructor(private readonly parts: LaneParts) {}

  add(parcel: Parcel): void {
    this.waiting.push(parcel);
    this.pump();
    if (this.waiting.size > 0) parcel.shipment.watch(this.parts.clock, this.parts.obstacle);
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
      if (!site || site.connection.blocked || (this.suspects > 0 && this.inFlight > 0)) break;
      const now = clock.now();
      if (!this.channel || !routes.isReady(outgoing, now)) {
        void this.prepare(parcel, site, now);
        return;
      }
      this.publish(this.waiting.shift() as Parcel, this.channel, now);
    }
    this.busy = false;
  }

  close(why: string): void {
    for (const timer of this.resting.values()) timer.cancel();
    this.waiting.unshift([...this.resting.keys()]);
    this.resting.clear();
    this.takeBackUnconfirmed();
    this.channel = undefined;
    for (const parcel of [...this.waiting]) parcel.shipment.giveUp(why);
    this.pump();
  }

  private async prepare(parcel: Parcel, site: Site, now: number): Promise<void> {
    const { routes, clock } = this.parts;
    try {
      if (!this.channel) this.adopt(await inTime(clock, site.connection.publishing.createConfirmChannel()));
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
      for (const { parcel, routingKey } of this.unconfirmed) {
        if (routingKey === fields.routingKey && parcel && parcel.outgoing.envelope.id === properties.messageId)
          parcel.returned = true;
      }
    });
  }

  private publish(parcel: Parcel, channel: ConfirmChannel, now: number): void {
    const { payload } = parcel.outgoing.envelope;
    const { exchange, routingKey, options } = this.parts.routes.publicationOf(parcel.outgoing, parcel.history, now);
    const content =
      typeof payload === 'string'
        ? Buffer.from(payload)
        : Buffer.from(payload.buffer, payload.byteOffset, payload.length);
    const slot: Slot = { parcel, routingKey };
    try {
      channel.publish(exchange, routingKey, content, options, (refusal) => this.answered(slot, refusal));
    } catch (error) {
      if ((error as Error).name === 'IllegalOperationError') this.lost(undefined, parcel);
      else
        this.fail(
          parcel,
          new BeanpostError('NOT_SENT', `Not sent: ${describeError(error).message}.`, { cause: error }),
        );
      return;
    }
    parcel.returned = false;
    parcel.wasPublished = true;
    this.unconfirmed.push(slot);
    this.inFlight++;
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
    if (this.waiting.size > 0) this.pump();
  }

  private refused(parcel: Parcel): void {
    const why = `RabbitMQ refused it, so "${parcel.outgoing.to.name}" is full or has lost its majority`;
    if (parcel.outgoing.atMostOnce) parcel.shipment.giveUp(why);
    this.tryLater(parcel, why);
  }

  /** Somebody may have deleted what we declared, so it is declared once more. */
  private unroutable(parcel: Parcel, why: string): void {
    if (parcel.refusals++ > 0) {
      const message = `The send to "${parcel.outgoing.to.name}" was not stored: ${why}.`;
      this.fail(parcel, new BeanpostError('UNKNOWN_DESTINATION', message));
      return;
    }
    this.parts.routes.forget();
    this.parts.site()?.topology.forget();
    this.requeue([parcel]);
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
  private lost(error: Error | undefined, unpublished?: Parcel): void {
    this.channel = undefined;
    if (unpublished) this.requeue([unpublished]);
    const [only] = this.inFlight === 1 ? [...this.unconfirmed].flatMap((slot) => slot.parcel ?? []) : [];
    if (error && only) {
      this.unconfirmed = new Fifo();
      this.blame(only, error);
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
