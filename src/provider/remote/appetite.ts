import type { Clock } from '../../core/clock.js';
import type { Source } from '../provider.js';
import { MOST_CREDIT } from './protocol.js';

/** Milliseconds of work to have at hand: enough to hide a round trip, and too little to keep other workers idle. */
const WORK_AHEAD = 50;
/** After a crash, all that was fetched ahead runs alone. */
const MOST_AHEAD = 2048;
const MOST_BYTES_AHEAD = 16 * 1024 * 1024;

/** Says how many messages a consumer should have at hand or on their way, from how fast it has been finishing them. */
export class Appetite {
  /** Handed out, and not yet finished. */
  busy = 0;
  private justFinished = 0;
  /** About as many as were finished in the last `WORK_AHEAD` milliseconds. */
  private recent = 0;
  private measuredAt = 0;
  private bodySize = 0;

  constructor(
    private readonly source: Pick<Source, 'concurrency' | 'prefetch'>,
    private readonly clock: Clock,
  ) {}

  noteFinished(bytes: number): void {
    this.busy--;
    this.justFinished++;
    this.bodySize += (bytes - this.bodySize) / 8;
  }

  /** One that `isWaiting` has asked for a message and got none. A slow one wants no more than it can start on. */
  size(isWaiting: boolean): number {
    const now = this.clock.elapsed();
    this.recent = this.recent * Math.exp((this.measuredAt - now) / WORK_AHEAD) + this.justFinished;
    this.justFinished = 0;
    this.measuredAt = now;
    const { concurrency, prefetch = MOST_CREDIT } = this.source;
    const ahead = Math.floor(
      Math.min(Math.max(this.recent - 1, 0), MOST_AHEAD, MOST_BYTES_AHEAD / (this.bodySize + 1)),
    );
    const free = isWaiting ? Math.max((concurrency?.() ?? 1) - this.busy, 1) : 0;
    return Math.min(free + ahead, prefetch, MOST_CREDIT);
  }
}
