import type { Clock, Timer } from '../core/clock.js';
import { Fifo } from '../core/fifo.js';

interface Start {
  /** On the elapsed clock. */
  readonly time: number;
  readonly messages: number;
}

/** Allows so many messages in any span of time, by remembering when each run started. */
export class RateLimiter {
  private readonly starts = new Fifo<Start>();
  private used = 0;
  private timer: Timer | undefined;
  /** Somebody was refused while all of the allowance was with runs that had not started. */
  private awaitsStart = false;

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
    if (starts.first) this.wakeIn(starts.first.time - cutoff);
    else this.awaitsStart = true;
    return false;
  }

  /**
   * Returns the function to call when the run starts or is given up. Its span begins only then, or runs that are held up
   * could all start at once.
   */
  take(messages: number): () => void {
    let hasStarted = false;
    this.used += messages;
    return () => {
      if (hasStarted) return;
      hasStarted = true;
      this.starts.push({ time: this.clock.elapsed(), messages });
      if (this.awaitsStart) this.wakeIn(this.limit.per);
    };
  }

  close(): void {
    this.awaitsStart = false;
    this.timer?.cancel();
  }

  private wakeIn(delay: number): void {
    this.awaitsStart = false;
    this.timer ??= this.clock.after(delay, () => {
      this.timer = undefined;
      this.wake();
    });
  }
}
