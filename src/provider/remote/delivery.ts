import type { Envelope } from '../../core/message.js';
import type { FrameReader } from '../frames/frame.js';
import { envelopeOf, type WireHeaders } from '../frames/wire-message.js';
import type { Delivery } from '../provider.js';
import { deliveryLost } from './protocol.js';

/** The consumer that has handed a delivery out. */
export interface Holder {
  /** Its settlement is on its way. */
  settling(delivery: RemoteDelivery): void;
  /** Its settlement was refused, so it is the caller's again. */
  reopened(delivery: RemoteDelivery): void;
  /** With `isBack`, it waits at its old place. */
  settled(delivery: RemoteDelivery, isBack: boolean): void;
}

export class RemoteDelivery implements Delivery {
  /** Its number on its connection; 0 for one that was only browsed. */
  readonly number: number;
  readonly attempts: number;
  readonly deliveryCount: number;
  readonly interrupted: boolean;
  readonly due: number | undefined;
  readonly cursor: string | undefined;
  readonly envelope: Envelope;
  state: 'open' | 'settling' | 'ended' = 'open';
  holder: Holder | undefined;

  /** Reads the rest of a `delivery` item. */
  constructor(
    readonly source: string,
    /** It can be settled on no other. */
    readonly connection: { readonly hasEnded: boolean },
    frame: FrameReader,
  ) {
    this.number = frame.count();
    this.attempts = frame.count();
    this.deliveryCount = frame.count();
    this.interrupted = frame.count() === 1;
    this.due = frame.isAbsent() ? undefined : frame.number();
    this.cursor = frame.isAbsent() ? undefined : frame.text();
    this.envelope = envelopeOf(frame.text(), frame.number(), frame.blob(), frame.json() as WireHeaders | undefined);
  }
}

export function openDelivery(delivery: Delivery): RemoteDelivery {
  if (delivery instanceof RemoteDelivery && delivery.state === 'open' && !delivery.connection.hasEnded) return delivery;
  throw deliveryLost();
}
