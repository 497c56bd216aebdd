/** In milliseconds. */
const BOUNDS = [1, 5, 10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 30_000, 60_000, 300_000];

/** How long a bean's handlers have taken, in milliseconds. */
export interface Durations {
  readonly count: number;
  readonly sum: number;
  /** How many took each time or less. */
  readonly buckets: readonly { readonly upTo: number; readonly count: number }[];
}

export class Timings {
  private readonly counts = new Float64Array(BOUNDS.length + 1);
  private sum = 0;

  add(time: number): void {
    let bucket = 0;
    while (bucket < BOUNDS.length && time > (BOUNDS[bucket] as number)) bucket++;
    (this.counts[bucket] as number)++;
    this.sum += time;
  }

  get durations(): Durations {
    const through = (bucket: number): number => this.counts.subarray(0, bucket + 1).reduce((a, b) => a + b);
    const buckets = BOUNDS.map((upTo, bucket) => ({ upTo, count: through(bucket) }));
    return { count: through(BOUNDS.length), sum: this.sum, buckets };
  }
}
