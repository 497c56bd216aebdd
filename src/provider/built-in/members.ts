import type { Entry } from './entry.js';

/**
 * The entries in one window. Not a Set, whose tables are made anew in the old generation as entries pass through, and
 * pile up there during a drain.
 */
export class Members {
  size = 0;
  /** Up to `used`. It also has some that have left, and twice some that have come back. */
  private readonly list: Entry[] = [];
  private used = 0;

  add(entry: Entry): void {
    if (this.used > this.size * 2 + 16) this.compact();
    entry.isInWindow = true;
    this.list[this.used++] = entry;
    this.size++;
  }

  delete(entry: Entry): boolean {
    if (!entry.isInWindow) return false;
    entry.isInWindow = false;
    this.size--;
    return true;
  }

  all(): Entry[] {
    this.compact();
    return this.list.slice(0, this.used);
  }

  private compact(): void {
    const { list } = this;
    let kept = 0;
    for (let index = 0; index < this.used; index++) {
      const entry = list[index] as Entry;
      if (!entry.isInWindow) continue;
      entry.isInWindow = false; // For the moment, so that it is kept once.
      list[kept++] = entry;
    }
    for (let index = 0; index < kept; index++) (list[index] as Entry).isInWindow = true;
    this.used = kept;
  }
}
