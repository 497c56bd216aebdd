import type { Clock, Timer } from '../../core/clock.js';
import { BeanpostError } from '../../core/errors.js';
import { Fifo } from '../../core/fifo.js';
import { append } from '../../core/lists.js';
import type { Outgoing } from '../provider.js';
import type { History } from './wire.js';

const NO_PARCELS: never[] = [];

/** One message on its way to the broker. */
export class Parcel {
  /** Says that it may be stored, whatever happens next. */
  wasPublished = false;
  /** The broker found no queue for it. */
  returned = false;
  /** Its destination has been declared again for it, which is done once. */
  hasBounced = false;
  refusals = 0;
  /** Its unit of order, within its destination. */
  readonly unit: string | undefined;

  constructor(
    readonly outgoing: Outgoing,
    readonly history: History | undefined,
    readonly shipment: Shipment,
  ) {
    const { unitOfOrder } = outgoing.envelope;
    this.unit = unitOfOrder === undefined ? undefined : `${outgoing.to.name}\n${unitOfOrder}`;
  }
}

/** Parcels that wait their turn. */
export class Backlog extends Fifo<Parcel> {
  private sweepAt = 0;

  /** Removes those that were given up, each time it has doubled. They would pile up behind one that has no deadline. */
  sweep(): Parcel[] {
    if (this.size < this.sweepAt) return [];
    const ended = [...this].filter(({ shipment }) => shipment.hasEnded);
    this.retain(({ shipment }) => !shipment.hasEnded);
    this.sweepAt = this.size * 2;
    return ended;
  }
}

/** The messages of one commit. It ends when all are confirmed, or when one has failed; no more of it is then published. */
export class Shipment {
  parcels: Parcel[] = NO_PARCELS;
  /** Rejects if it failed. */
  readonly ended: Promise<void>;
  hasEnded = false;
  private resolve!: () => void;
  private reject!: (error: unknown) => void;
  private confirmed = 0;
  private timer: Timer | undefined;
  private obstacle!: () => string;

  constructor(
    /** On the elapsed clock. Nothing is published after it. */
    readonly deadline: number | undefined,
    private readonly onEnded: (error: unknown) => void,
  ) {
    this.ended = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  add(outgoing: Outgoing, history?: History): void {
    this.parcels = append(this.parcels, new Parcel(outgoing, history, this));
  }

  confirm(): void {
    if (++this.confirmed === this.parcels.length) this.end(undefined);
  }

  end(error: unknown): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.timer?.cancel();
    this.onEnded(error);
    if (error === undefined) this.resolve();
    else this.reject(error);
  }

  /** Ends it with an error that says whether any of it may be stored. */
  giveUp(why: string): void {
    const error = this.parcels.some((parcel) => parcel.wasPublished)
      ? new BeanpostError('OUTCOME_UNKNOWN', `The send was not confirmed, and may or may not be stored: ${why}.`)
      : new BeanpostError('NOT_SENT', `Not sent: ${why}. It is safe to send again.`);
    this.end(error);
  }

  /** Only a shipment that has to wait needs a timer. Its error names the latest obstacle. */
  watch(clock: Clock, obstacle: () => string): void {
    if (this.deadline === undefined || this.hasEnded) return;
    this.obstacle = obstacle;
    this.timer ??= clock.after(this.deadline - clock.elapsed(), () => this.giveUp(this.obstacle()));
  }
}
