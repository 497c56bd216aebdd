import type { Clock } from '../core/clock.js';
import { setImmediate } from '../core/immediates.js';

const SLICE = 5;

/** Handlers that never wait for I/O would keep the event loop to themselves. This makes them yield every few ms. */
export class TimeSlice {
  private endsAt: number | undefined;
  private cutShort = false;

  constructor(
    private readonly clock: Clock,
    private readonly resume: () => void,
  ) {}

  /** After a `true`, `resume` is called once the event loop has had its turn. */
  get isUsedUp(): boolean {
    const now = this.clock.elapsed();
    if (this.endsAt === undefined) {
      this.endsAt = now + SLICE;
      setImmediate(() => this.renew());
    }
    this.cutShort ||= now > this.endsAt;
    return this.cutShort;
  }

  private renew(): void {
    const { cutShort } = this;
    this.endsAt = undefined;
    this.cutShort = false;
    if (cutShort) this.resume();
  }
}
