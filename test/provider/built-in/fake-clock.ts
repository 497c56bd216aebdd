import type { Clock, Timer } from '../../../src/core/clock.js';

interface Pending {
  readonly at: number;
  readonly callback: () => void;
}

/** Time stands still until it is moved. Timers that are due fire by themselves, on a later turn of the event loop. */
export class FakeClock implements Clock {
  readonly timers = new Set<Pending>();
  fired = 0;
  private offset = 1_800_000_000_000;
  private time = 0;

  now() {
    return this.offset + this.time;
  }

  elapsed() {
    return this.time;
  }

  after(delay: number, callback: () => void): Timer {
    const timer = { at: this.time + delay, callback };
    this.timers.add(timer);
    if (delay <= 0) setImmediate(() => this.advance(0));
    return { cancel: () => void this.timers.delete(timer) };
  }

  advance(duration: number) {
    const end = this.time + duration;
    for (;;) {
      const [next] = [...this.timers].sort((a, b) => a.at - b.at);
      if (!next || next.at > end) break;
      this.time = Math.max(this.time, next.at);
      this.timers.delete(next);
      this.fired++;
      next.callback();
    }
    this.time = end;
  }

  /** Sets the wall clock alone, which timers do not follow. */
  jump(duration: number) {
    this.offset += duration;
  }
}
