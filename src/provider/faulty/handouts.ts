import { detached } from '../../core/detached.js';
import { hasCode } from '../../core/errors.js';
import type { Delivery, Environment, Provider, Settlement } from '../provider.js';

const SETTLE_AGAIN = 100;

/** Whoever has been given a delivery. */
export interface Holder {
  /** The names that a fault can be limited to. */
  readonly destinations: readonly string[];
  lose(delivery: Delivery): void;
}

/** The deliveries that are out and unsettled, so that a fault can take them back as a broker would. */
export class Handouts {
  private readonly holders = new Map<Delivery, Holder>();
  private readonly settling = new Set<Delivery>();
  private readonly takenBack = new WeakSet<Delivery>();

  constructor(
    private readonly provider: Provider,
    private readonly environment: Environment,
  ) {}

  add(delivery: Delivery, holder: Holder): void {
    this.holders.set(delivery, holder);
  }

  holderOf(delivery: Delivery): Holder | undefined {
    return this.holders.get(delivery);
  }

  wasTakenBack(delivery: Delivery): boolean {
    return this.takenBack.has(delivery);
  }

  forget(delivery: Delivery): void {
    this.holders.delete(delivery);
  }

  forgetAllOf(holder: Holder): void {
    for (const [delivery, its] of this.holders) if (its === holder) this.forget(delivery);
  }

  /** Follows a commit that the provider has been given. */
  follow(settlements: readonly Settlement[], outcome: Promise<void>): Promise<void> {
    if (settlements.length === 0) return outcome;
    const end = (isSettled: boolean): void => {
      for (const { delivery } of settlements) {
        this.settling.delete(delivery);
        if (isSettled) this.forget(delivery);
      }
    };
    for (const { delivery } of settlements) this.settling.add(delivery);
    outcome.then(
      () => end(true),
      () => end(false),
    );
    return outcome;
  }

  /** Each goes back to its place uncharged, and comes again as redelivered. */
  takeBack(deliveries: Iterable<Delivery> = this.holders.keys()): void {
    for (const delivery of [...deliveries]) {
      const holder = this.holders.get(delivery);
      if (!holder || this.settling.has(delivery)) continue;
      const { attempts, envelope } = delivery;
      this.forget(delivery);
      this.takenBack.add(delivery);
      detached(() => {
        // Later, as from a socket, since the holder may be in the middle of the call that fired the fault.
        queueMicrotask(() => holder.lose(delivery));
        void this.settle({
          kind: 'retry',
          delivery,
          delay: 0,
          attempts,
          firstError: envelope.firstError,
          keepsPlace: true,
        });
      });
    }
  }

  /** For a delivery that nobody else will settle. Never rejects. */
  async settle(settlement: Settlement): Promise<void> {
    try {
      await this.follow([settlement], this.provider.commit([], [settlement]));
    } catch (error) {
      if (hasCode(error, 'DELIVERY_LOST') || hasCode(error, 'NOT_RUNNING')) return;
      this.environment.clock.after(SETTLE_AGAIN, () => void this.settle(settlement));
    }
  }
}
