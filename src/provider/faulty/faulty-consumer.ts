import { setTimeout } from 'node:timers/promises';
import { detached } from '../../core/detached.js';
import type { FaultPoints } from '../../core/faults/fault-points.js';
import type { Consumer, Delivery, Provider, Source } from '../provider.js';
import type { Handouts, Holder } from './handouts.js';

/** Keeps a delivery that always fails from spinning. It paces, so it is real time whatever the app's clock. */
const FAILED_DELIVERY_PAUSE = 10;

export interface ConsumerParts {
  readonly points: FaultPoints;
  readonly handouts: Handouts;
  readonly dropConnection: () => void;
}

/** A consumer with the point `deliver`. While it keeps one delivery back it gives no other, so that none overtakes. */
export class FaultyConsumer implements Consumer, Holder {
  private consumer!: Consumer;
  /** Taken from the provider, and not yet seen by the caller. */
  private kept: Delivery | undefined;
  private isStalled = false;
  private isClosed = false;

  constructor(
    private readonly source: Source,
    readonly destinations: readonly string[],
    private readonly wake: () => void,
    private readonly parts: ConsumerParts,
  ) {}

  async open(provider: Provider): Promise<Consumer> {
    this.consumer = await provider.consume({ ...this.source, onLost: (delivery) => this.lose(delivery) }, this.wake);
    return this;
  }

  next(): Delivery | undefined {
    if (this.isStalled) return undefined;
    if (this.kept) return this.takeKept();
    const { points, handouts, dropConnection } = this.parts;
    const delivery = this.consumer.next();
    if (!delivery) return undefined;
    handouts.add(delivery, this);
    const firing = points.meet('deliver', this.destinations);
    if (!firing) return delivery;
    this.kept = delivery;
    detached(() => {
      if (firing.action === 'pause') return this.stallFor(firing.released);
      if (firing.action === 'drop') dropConnection();
      return this.stallFor(setTimeout(FAILED_DELIVERY_PAUSE).then(() => this.giveBack()));
    });
    return undefined;
  }

  async isExpecting(): Promise<boolean> {
    return this.kept !== undefined || this.consumer.isExpecting();
  }

  lose(delivery: Delivery): void {
    this.parts.handouts.forget(delivery);
    if (delivery === this.kept) this.kept = undefined;
    else this.source.onLost?.(delivery);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all([this.giveBack(), this.consumer.close()]);
    this.parts.handouts.forgetAllOf(this);
  }

  private takeKept(): Delivery | undefined {
    const { kept } = this;
    this.kept = undefined;
    return kept;
  }

  private async giveBack(): Promise<void> {
    const delivery = this.takeKept();
    if (delivery) await this.parts.handouts.settle({ kind: 'release', delivery });
  }

  private stallFor(stall: Promise<void>): void {
    this.isStalled = true;
    void stall.then(() => {
      this.isStalled = false;
      if (!this.isClosed) this.wake();
    });
  }
}
