import type { Clock, Timer } from '../../core/clock.js';
import { BeanpostError } from '../../core/errors.js';
import type { Outgoing } from '../provider.js';
import type { History } from './wire.js';

/** One message on its way to the broker. */
export class Parcel {
  /** Says that it may be stored, whatever happens next. */
  wasPublished = false;
  /** The broker found no queue for it. */
  returned = false;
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

/** The messages of one commit. It ends when all are confirmed, or when one has failed; no more of it is then published. */
export class Shipment {
  readonly parcels: Parcel[] = [];
  /** Rejects if it failed. */
  readonly ended: Promise<void>;
  hasEnded = false;
  private resolve!: () => void;
  private reject!: (error: unknown) => void;
  private confirmed = 0;
  private timer: Timer | undefined;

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
    this.parcels.push(new Parcel(outgoing, history, this));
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

  /** Only a shipment that has to wait needs a timer. */
  watch(clock: Clock, obstacle: () => string): void {
    if (this.deadline === undefined || this.hasEnded) return;
    this.timer ??= clock.after(this.deadline - clock.elapsed(), () => this.giveUp(obstacle()));
  }
}
