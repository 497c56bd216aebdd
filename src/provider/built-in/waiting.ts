import { OrderedSet } from '../../core/ordered-set.js';

export interface Waiter {
  /** Lower for one that came sooner. */
  readonly ticket: number;
  /** Where it waits, while it does. */
  line: Line | undefined;
  /** Must change `line`, unless it has to go on waiting there. */
  tryAgain(): void;
}

/** The commits that wait for room in one place, oldest first. */
export class Line {
  private readonly waiters = new OrderedSet<Waiter>(
    (a, b) => a.ticket - b.ticket,
    (waiter) => waiter.line === this,
  );
  private isAdvancing = false;

  get isOccupied(): boolean {
    return this.waiters.size > 0 && this.waiters.peek() !== undefined;
  }

  hasBefore(ticket: number): boolean {
    return (this.waiters.peek()?.ticket ?? ticket) < ticket;
  }

  join(waiter: Waiter): void {
    if (waiter.line === this) return;
    waiter.line?.advanceSoon();
    waiter.line = this;
    this.waiters.add(waiter);
  }

  /** Not at once, since the caller is in the middle of a change. */
  advanceSoon(): void {
    if (this.isAdvancing || this.waiters.size === 0) return;
    this.isAdvancing = true;
    queueMicrotask(() => {
      this.isAdvancing = false;
      for (let first = this.waiters.peek(); first; first = this.waiters.peek()) {
        first.tryAgain();
        if (first.line === this) return;
      }
    });
  }
}
