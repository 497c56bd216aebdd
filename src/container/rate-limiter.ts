import type { Clock, Timer } from '../core/clock.js';
import { Fifo } from '../core/fifo.js';

export interface Start {
  /** On the elapsed clock. It may be moved later, for a run that was held up. */
  time: number;
  readonly messages: number;
}

/** Allows so many messages in any span of time, by remembering when each run started. */
export class RateLimiter {
  private readonly starts = new Fifo<Start>();
  private used = 0;
  private timer: Timer | undefined;

  constructor(
    private readonly limit: { readonly messages: number; readonly per: number },
    private readonly clock: Clock,
    private readonly wake: () => void,
  ) {}

  /** After a `false`, `wake` is called when the answer may have changed. */
  allows(messages: number): boolean {
    const { starts, limit } = this;
    const cutoff = this.clock.elapsed() - limit.per;
    while (starts.first && starts.first.time <= cutoff) this.used -= (starts.shift() as Start).messages;
    if (this.used + messages <= limit.messages) return true;
    if (!starts.first) return false;
    this.timer ??= this.clock.after(starts.first.time - cutoff, () => {
      this.timer = undefined;
      this.wake();
    });
    return false;
  }

  take(messages: number): Start {
    const start = { time: this.clock.elapsed(), messages };
    this.used += messages;
    this.starts.push(start);
    return start;
  }

  close(): void {
    this.timer?.cancel();
  }
}
