import { getHeapStatistics } from 'node:v8';

/** Text can take twice its bytes, those below their shares can double the sum, and the broker needs the rest. */
const SHARE_OF_HEAP = 1 / 6;
/** Nobody with less is ever held back, which also spares the sum. */
const SMALL = 1024 * 1024;

export interface Sharer {
  /** The bytes that the server holds for it. */
  readonly memory: number;
}

/** Shares the server's memory among its connections. While there is enough, any of them may take it all. */
export class Shares {
  private readonly sharers = new Set<Sharer>();
  private readonly limit = getHeapStatistics().heap_size_limit * SHARE_OF_HEAP;

  /** Returns the function that ends its share. */
  add(sharer: Sharer): () => void {
    this.sharers.add(sharer);
    return () => void this.sharers.delete(sharer);
  }

  isExceededBy({ memory }: Sharer): boolean {
    if (memory <= SMALL || memory <= this.limit / this.sharers.size) return false;
    let total = 0;
    for (const sharer of this.sharers) total += sharer.memory;
    return total > this.limit;
  }
}
