/** What AMQP can say. */
const LARGEST = 65_535;
/** Unless the concurrency is higher. After a crash, all that was prefetched runs alone. */
const MOST = 2048;
const MOST_BYTES = 64 * 1024 * 1024;
/** Enough work to hide a slow round trip, and little enough that other workers are not starved of it. */
const WORK_AHEAD = 150;
/** How far the size may be from the ideal before a change is worth its cost. */
const SLACK = 1.5;
/** Fewer messages than this between two measurements need no deeper prefetch. */
const TRICKLE = 8;
const DECAY = 0.95;

export interface Load {
  readonly concurrency: number;
  /** Prefetched messages that cannot be handed out yet. */
  readonly stalled: number;
  readonly held: number;
  /** Handed out, and not yet settled. */
  readonly out: number;
}

/** Sizes one consumer's prefetch from the rate at which its messages are handled. */
export class PrefetchGauge {
  size: number;
  /** The consumer asked for a message, and got none, while it held all that it may. */
  starved = false;
  private settled = 0;
  private perMillisecond = 0;
  private bodySize = 0;

  constructor(
    concurrency: number,
    /** Beside those that are handed out. */
    private readonly mostAhead: number = LARGEST,
  ) {
    this.size = Math.min(concurrency + 1, mostAhead, LARGEST);
  }

  /** Whether later measurements could still change the size. */
  get isActive(): boolean {
    return this.perMillisecond * WORK_AHEAD >= 1;
  }

  noteSettled(bytes: number): void {
    this.settled++;
    this.bodySize += (bytes - this.bodySize) / 16;
  }

  /** The size to change to, if any, given the milliseconds since the last measurement. */
  measure(interval: number, { concurrency, stalled, held, out }: Load): number | undefined {
    this.perMillisecond = Math.max(this.settled / interval, this.perMillisecond * DECAY);
    const isLimiting = this.starved && held >= this.size;
    // A change can send back a message that is on its way, flagged as redelivered, so a trickle never causes one.
    const isBusy = this.starved || this.settled >= Math.max(this.size / 2, TRICKLE);
    this.settled = 0;
    this.starved = false;
    const floor = concurrency + 1;
    const ceiling = Math.max(floor, Math.min(MOST, Math.floor(MOST_BYTES / (this.bodySize + 1))));
    // Messages that are running, or cannot run, take up room behind which others may be waiting.
    const taken = Math.max(out + 1 - floor, 0) + stalled;
    const wanted = floor + Math.floor(this.perMillisecond * WORK_AHEAD) + (isLimiting ? held * 3 : taken);
    const ideal = Math.min(wanted, ceiling, out + stalled + this.mostAhead, LARGEST);
    if (ideal > this.size && (isLimiting || this.size < floor || (isBusy && ideal > this.size * SLACK))) return ideal;
    return ideal * SLACK * 2 < this.size ? ideal : undefined;
  }
}
