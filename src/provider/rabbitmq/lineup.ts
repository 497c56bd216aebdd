import type { Clock, Timer } from '../../core/clock.js';
import { Fifo } from '../../core/fifo.js';
import { OrderedSet } from '../../core/ordered-set.js';
import type { Hold } from './hold.js';

/** Timers count elapsed time, so a wait is cut into pieces to notice when the wall clock has been set forward. */
const LONGEST_WAIT = 1_000;

/** The prefetched messages of one channel, in the order that they may be handed out. */
export class Lineup {
  /** Those that wait for a retry, or behind another of their unit. */
  stalled = 0;
  private readonly ready: OrderedSet<Hold>;
  /** For each unit with an unsettled message, the ones behind it. */
  private readonly units = new Map<string, Fifo<Hold> | undefined>();
  private readonly timers = new Set<Timer>();

  constructor(
    private readonly keepsUnits: boolean,
    private readonly clock: Clock,
    private readonly onReady: () => void,
  ) {
    this.ready = new OrderedSet(
      (a, b) => a.tag - b.tag || (a.within?.index ?? 0) - (b.within?.index ?? 0),
      () => true,
    );
  }

  /** Those that wait for a retry. */
  get resting(): number {
    return this.timers.size;
  }

  add(hold: Hold): void {
    const unit = this.unitOf(hold);
    if (unit !== undefined && this.units.has(unit)) {
      const followers = this.units.get(unit) ?? new Fifo();
      followers.push(hold);
      this.units.set(unit, followers);
      this.stalled++;
      return;
    }
    if (unit !== undefined) this.units.set(unit, undefined);
    this.putBack(hold);
  }

  take(): Hold | undefined {
    return this.ready.pop();
  }

  /** It keeps its place, and its unit waits for it. */
  putBack(hold: Hold): void {
    const wait = hold.due === undefined ? 0 : hold.due - this.clock.now();
    if (wait <= 0) {
      this.ready.add(hold);
      this.onReady();
      return;
    }
    this.stalled++;
    const timer = this.clock.after(Math.min(wait, LONGEST_WAIT), () => {
      this.timers.delete(timer);
      this.stalled--;
      this.putBack(hold);
    });
    this.timers.add(timer);
  }

  remove(hold: Hold): void {
    const unit = this.unitOf(hold);
    if (unit === undefined) return;
    const next = this.units.get(unit)?.shift();
    if (!next) {
      this.units.delete(unit);
      return;
    }
    this.stalled--;
    this.putBack(next);
  }

  close(): void {
    for (const timer of this.timers) timer.cancel();
  }

  private unitOf(hold: Hold): string | undefined {
    return this.keepsUnits ? hold.envelope.unitOfOrder : undefined;
  }
}
