import type { Clock, Timer } from '../core/clock.js';
import { detached } from '../core/detached.js';
import { OrderedSet } from '../core/ordered-set.js';
import { nextTurn } from './real-time.js';

interface Alarm {
  readonly time: number;
  readonly order: number;
  callback: (() => unknown) | undefined;
}

/** Stands still until it is moved, in whole milliseconds. A timer with no delay fires by itself, as a real one does. */
export class VirtualClock implements Clock {
  /** What timers' callbacks have returned and is still pending, such as a hook or the recovery of a database. */
  readonly running = new Set<Promise<unknown>>();
  private readonly start = Date.now();
  private readonly alarms = new OrderedSet<Alarm>(
    (a, b) => a.time - b.time || a.order - b.order,
    (alarm) => alarm.callback !== undefined,
  );
  private time = 0;
  private made = 0;

  constructor(private readonly onFired: () => void) {}

  /** The elapsed time at which the next timer fires. */
  get next(): number {
    return this.alarms.peek()?.time ?? Number.POSITIVE_INFINITY;
  }

  now(): number {
    return this.start + this.time;
  }

  elapsed(): number {
    return this.time;
  }

  after(delay: number, callback: () => void): Timer {
    const alarm: Alarm = { time: this.time + Math.max(Math.ceil(delay), 0), order: this.made++, callback };
    this.alarms.add(alarm);
    if (delay <= 0) void nextTurn().then(() => this.stepTowards(this.time));
    return {
      cancel() {
        alarm.callback = undefined;
      },
    };
  }

  /** Moves to the next timer's time, or to `end` if that is sooner, and fires the timers that were set for then. */
  stepTowards(end: number): void {
    const { alarms, made } = this;
    this.time = Math.max(this.time, Math.min(this.next, end));
    for (let alarm = alarms.peek(); alarm && alarm.time <= this.time && alarm.order < made; alarm = alarms.peek()) {
      alarms.pop();
      this.onFired();
      const result = detached(alarm.callback as () => unknown);
      if (result instanceof Promise) this.follow(result);
    }
  }

  private follow(result: Promise<unknown>): void {
    this.running.add(result);
    void result.finally(() => this.running.delete(result));
  }
}
