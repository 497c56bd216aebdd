import type { Timer } from '../core/clock.js';
import { detached } from '../core/detached.js';
import { describeError } from '../core/failure.js';
import type { FaultPoints } from '../core/faults/fault-points.js';
import type { Environment, Provider } from '../provider/provider.js';
import type { Outbox } from './outbox.js';
import { type Brokers, Relay } from './relay.js';

const FIRST_SWEEP = 10_000;
const SWEEP_EVERY = 10 * 60_000;

/** One app's use of one inbox and outbox: a relay for each broker, and the upkeep of the tables. */
export class PostOffice {
  private readonly relays = new Map<Provider, Relay>();
  private stopWatching: (() => Promise<void>) | undefined;
  private timer: Timer | undefined;
  private sweeping: Promise<void> | undefined;
  private closed = false;

  constructor(
    private readonly outbox: Outbox,
    private readonly brokers: Brokers,
    private readonly environment: Environment,
    private readonly faults?: FaultPoints,
  ) {}

  /** Begins with what an earlier run has left. */
  async open(): Promise<void> {
    await this.outbox.open();
    if (this.closed) return;
    await Promise.all(this.brokers.essential().map((provider) => this.relayTo(provider).flush()));
    this.sweepAfter(FIRST_SWEEP);
  }

  relayTo(provider: Provider): Relay {
    let relay = this.relays.get(provider);
    if (!relay) {
      relay = new Relay(this.outbox, provider, this.brokers, this.environment, this.faults);
      this.relays.set(provider, relay);
      if (this.closed) void relay.close();
    }
    return relay;
  }

  flush(): Promise<unknown> {
    return Promise.all([...this.relays.values()].map((relay) => relay.flush()));
  }

  /** For commits that this process does not see. */
  watch(): void {
    if (!this.closed)
      this.stopWatching ??= detached(() => this.outbox.watch(() => void this.flush(), this.environment));
  }

  async close(): Promise<void> {
    this.closed = true;
    this.timer?.cancel();
    if (this.stopWatching) await Promise.all([this.stopWatching(), this.flush()]);
    await Promise.all([this.sweeping, ...[...this.relays.values()].map((relay) => relay.close())]);
  }

  private sweepAfter(delay: number): void {
    if (this.closed) return;
    this.timer = this.environment.clock.after(delay, () => {
      this.sweeping = this.sweep().then(() => this.sweepAfter(SWEEP_EVERY));
    });
  }

  private async sweep(): Promise<void> {
    const { log } = this.environment;
    try {
      while (!this.closed && (await this.outbox.sweep()));
      if (this.closed) return;
      const ours = [...this.relays.values()].map((relay) => relay.broker);
      for (const [broker, rows] of await this.outbox.stale()) {
        if (!ours.includes(broker))
          log.warn({ broker, rows, ours }, 'the outbox has old rows for a broker that this app does not use');
      }
    } catch (error) {
      log.warn({ error: describeError(error) }, 'could not remove old inbox rows');
    }
  }
}
