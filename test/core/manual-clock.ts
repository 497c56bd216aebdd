import type { Clock } from '../../src/core/clock.js';

/** A clock that moves only when told to. */
export class ManualClock implements Clock {
  readonly timers = new Set<{ due: number; callback: () => void }>();
  private time = 0;

  now = () => this.time;
  elapsed = () => this.time;

  after(delay: number, callback: () => void) {
    const timer = { due: this.time + delay, callback };
    this.timers.add(timer);
    return { cancel: () => void this.timers.delete(timer) };
  }

  advance(by: number) {
    this.time += by;
    for (const timer of this.timers) if (timer.due <= this.time && this.timers.delete(timer)) timer.callback();
  }
}
