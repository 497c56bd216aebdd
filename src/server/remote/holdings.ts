import { headersCell } from '../../provider/frames/wire-message.js';
import type { Delivery } from '../../provider/provider.js';
import type { Channel } from '../../provider/remote/channel.js';
import { deliveryLost, TELL } from '../../provider/remote/protocol.js';

const MOST_BYTES = 256 * 1024 * 1024;

/** The deliveries that one consumer, or all of a client's withdrawals, have out, by their numbers. */
export type Lot = Set<number>;

interface Holding {
  readonly delivery: Delivery;
  readonly lot: Lot;
}

/** The deliveries that one client has been sent, and has not settled. */
export class Holdings {
  bytes = 0;
  private readonly byNumber = new Map<number, Holding>();
  private lastNumber = 0;

  constructor(
    private readonly channel: Channel,
    private readonly limit: number,
    private readonly isOverShare: () => boolean,
  ) {}

  get size(): number {
    return this.byNumber.size;
  }

  get isFull(): boolean {
    return this.byNumber.size >= this.limit || this.bytes >= MOST_BYTES || this.isOverShare();
  }

  /** Sends it to a consumer or call. With no `lot` it is only shown, and cannot be settled. */
  send(recipient: number, delivery: Delivery, lot: Lot | undefined, cursor: string | null = null): void {
    const { envelope, attempts, deliveryCount, interrupted, due = null } = delivery;
    const { frame } = this.channel;
    const number = lot ? ++this.lastNumber : 0;
    if (lot) {
      lot.add(number);
      this.byNumber.set(number, { delivery, lot });
      this.bytes += envelope.payload.length;
    }
    const body = frame.blob(envelope.payload);
    const headers = headersCell(frame, envelope);
    this.channel.add([
      TELL.delivery,
      recipient,
      number,
      attempts,
      deliveryCount,
      Number(interrupted),
      due,
      cursor,
      envelope.id,
      envelope.timestamp,
      body,
      headers,
    ]);
  }

  get(number: number): Delivery {
    const holding = this.byNumber.get(number);
    if (!holding) throw deliveryLost();
    return holding.delivery;
  }

  delete(number: number): void {
    const holding = this.byNumber.get(number);
    if (!holding) return;
    this.byNumber.delete(number);
    holding.lot.delete(number);
    this.bytes -= holding.delivery.envelope.payload.length;
  }

  /** Removes and returns those of a lot that come after a number. */
  takeBack(lot: Lot, after: number = 0): Delivery[] {
    const numbers = [...lot].filter((number) => number > after);
    const deliveries = numbers.map((number) => this.get(number));
    for (const number of numbers) this.delete(number);
    return deliveries;
  }
}
