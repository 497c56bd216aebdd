import type { Clock, Timer } from '../core/clock.js';

/** Long enough for most handlers to finish or crash, short enough that a slow one does not hold up other beans. */
const TURN = 5_000;

/**
 * After a crash, any message that was being handled may have caused it. Each runs alone in its bean, and beans take
 * turns at that, so that the next crash is charged to one message only.
 */
export class Quarantine {
  private readonly waiting = new Set<() => void>();
  private turn: { readonly holder: () => void; readonly lapse: Timer } | undefined;

  constructor(private readonly clock: Clock) {}

  get hasWaiters(): boolean {
    return this.waiting.size > 0;
  }

  /** If it is another's turn, `wake` is called when that one ends. `wake` also identifies the caller. */
  tryEnter(wake: () => void): boolean {
    if (this.turn) {
      this.waiting.add(wake);
      return false;
    }
    this.turn = { holder: wake, lapse: this.clock.after(TURN, () => this.leave(wake)) };
    return true;
  }

  leave(wake: () => void): void {
    this.waiting.delete(wake);
    if (this.turn?.holder !== wake) return;
    this.turn.lapse.cancel();
    this.turn = undefined;
    for (const next of [...this.waiting]) if (!this.turn && this.waiting.delete(next)) next();
  }
}
