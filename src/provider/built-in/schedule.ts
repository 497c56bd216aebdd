import type { Clock, Timer } from '../../core/clock.js';
import { OrderedSet } from '../../core/ordered-set.js';
import type { Entry } from './entry.js';

class Appointment {
  constructor(
    readonly time: number,
    readonly entry: Entry,
  ) {}
}

/** Timers count elapsed time, so a long wait is cut into pieces to notice when the wall clock has been set forward. */
const LONGEST_WAIT = 60_000;

/** Calls back for each entry when the wall clock reaches its time, never before, with one timer for all. */
export class Schedule {
  private readonly appointments: OrderedSet<Appointment>;
  private timer: Timer | undefined;
  /** When the timer fires, in elapsed time: once the wall clock has jumped, it no longer tells. */
  private timerTime = Number.POSITIVE_INFINITY;

  constructor(
    private readonly clock: Clock,
    stillMatters: (entry: Entry) => boolean,
    private readonly onTime: (entry: Entry) => void,
  ) {
    this.appointments = new OrderedSet(
      (a, b) => a.time - b.time,
      ({ entry }) => stillMatters(entry),
    );
  }

  add(time: number, entry: Entry): void {
    this.appointments.add(new Appointment(time, entry));
    this.wakeBy(time);
  }

  close(): void {
    this.timer?.cancel();
    this.timerTime = Number.NEGATIVE_INFINITY;
  }

  private wakeBy(time: number): void {
    const wait = Math.min(time - this.clock.now(), LONGEST_WAIT);
    const timerTime = this.clock.elapsed() + wait;
    if (timerTime >= this.timerTime) return;
    this.timer?.cancel();
    this.timerTime = timerTime;
    this.timer = this.clock.after(wait, () => this.fire());
  }

  private fire(): void {
    const now = this.clock.now();
    let next = this.appointments.peek();
    for (; next && next.time <= now; next = this.appointments.peek()) {
      this.appointments.pop();
      this.onTime(next.entry);
    }
    this.timerTime = Number.POSITIVE_INFINITY;
    if (next) this.wakeBy(next.time);
  }
}
