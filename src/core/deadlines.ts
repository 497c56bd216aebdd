import type { Clock, Timer } from './clock.js';

export class Watch<T> {
  newer: Watch<T> | undefined = undefined;
  active = true;

  constructor(
    readonly item: T,
    /** On the elapsed clock. */
    readonly since: number,
    public older: Watch<T> | undefined,
  ) {}
}

/** Gives many items the same time limit with one timer: the oldest item is always the next one due. */
export class Deadlines<T> {
  size = 0;
  private oldest: Watch<T> | undefined;
  private newest: Watch<T> | undefined;
  private timer: Timer | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly limit: number,
    private readonly onOverdue: (item: T) => void,
  ) {}

  watch(item: T): Watch<T> {
    const watch = new Watch(item, this.clock.elapsed(), this.newest);
    if (this.newest) this.newest.newer = watch;
    else this.oldest = watch;
    this.newest = watch;
    this.size++;
    this.timer ??= this.clock.after(this.limit, () => this.sweep());
    return watch;
  }

  /** Returns false if the item was already overdue or cleared. */
  clear(watch: Watch<T>): boolean {
    if (!watch.active) return false;
    watch.active = false;
    if (watch.older) watch.older.newer = watch.newer;
    else this.oldest = watch.newer;
    if (watch.newer) watch.newer.older = watch.older;
    else this.newest = watch.older;
    watch.older = watch.newer = undefined;
    this.size--;
    return true;
  }

  find(matches: (item: T) => boolean): Watch<T> | undefined {
    let watch = this.oldest;
    while (watch && !matches(watch.item)) watch = watch.newer;
    return watch;
  }

  /** Oldest first. */
  items(): T[] {
    const items: T[] = [];
    for (let watch = this.oldest; watch; watch = watch.newer) items.push(watch.item);
    return items;
  }

  /** Stops the timer, and returns the items that were still being watched. */
  close(): T[] {
    const items = this.items();
    while (this.oldest) this.clear(this.oldest);
    this.timer?.cancel();
    this.timer = undefined;
    return items;
  }

  private sweep(): void {
    const cutoff = this.clock.elapsed() - this.limit;
    for (let watch = this.oldest; watch && watch.since <= cutoff; watch = this.oldest) {
      this.clear(watch);
      this.onOverdue(watch.item);
    }
    this.timer = this.oldest && this.clock.after(this.oldest.since - cutoff, () => this.sweep());
  }
}
