import type { Clock, Timer } from '../../core/clock.js';
import { OrderedSet } from '../../core/ordered-set.js';
import type { Entry } from './entry.js';

interface Appointment {
  readonly time: number;
  readonly entry: Entry;
}

/** Timers count elapsed time, so a long wait is cut into pieces to notice when the wall clock has been set forward. */
const LONGEST_WAIT = 60_000;

/** Calls back for each entry when the wall clock reaches its time, never before, with one timer for all. */
export class Schedule {
  private readonly appointments: OrderedSet<Appointment>;
  private timer: Timer | undefined;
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
    this.appointments.add({ time, entry });
    if (time < this.timerTime) this.arm(time);
  }

  close(): void {
    this.timer?.cancel();
    this.timerTime = Number.NEGATIVE_INFINITY;
  }

  private arm(time: number): void {
    this.timer?.cancel();
    this.timerTime = time;
    this.timer = this.clock.after(Math.min(time - this.clock.now(), LONGEST_WAIT), () => this.fire());
  }

  private fire(): void {
    const now = this.clock.now();
    let next = this.appointments.peek();
    for (; next && next.time <= now; next = this.appointments.peek()) {
      this.appointments.pop();
      this.onTime(next.entry);
    }
    this.timerTime = Number.POSITIVE_INFINITY;
    if (next) this.arm(next.time);
  }
}
