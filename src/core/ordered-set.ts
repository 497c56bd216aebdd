import { Fifo } from './fifo.js';

const SMALLEST_SWEEP = 1024;

/**
 * Yields its least item. Items that arrive in order, as most do, cost constant time; the rest go to a heap.
 * Nothing is removed from the middle: an item leaves by ceasing to be live, so it can stand in several sets at once.
 */
export class OrderedSet<T> {
  private readonly run = new Fifo<T>();
  private heap: T[] = [];
  private sweepAt = SMALLEST_SWEEP;

  constructor(
    private readonly compare: (a: T, b: T) => number,
    private readonly isLive: (item: T) => boolean,
  ) {}

  /** Includes dead items that have not been met yet. */
  get size(): number {
    return this.run.size + this.heap.length;
  }

  add(item: T): void {
    if (this.size >= this.sweepAt) this.sweep();
    const last = this.run.last;
    if (last === undefined || this.compare(last, item) <= 0) this.run.push(item);
    else this.pushToHeap(item);
  }

  peek(): T | undefined {
    const { run, heap } = this;
    while (run.size > 0 && !this.isLive(run.first as T)) run.shift();
    while (heap.length > 0 && !this.isLive(heap[0] as T)) this.popFromHeap();
    const first = run.first;
    const top = heap.length > 0 ? heap[0] : undefined;
    return top === undefined || (first !== undefined && this.compare(first, top) <= 0) ? first : top;
  }

  pop(): T | undefined {
    const least = this.peek();
    if (least === this.run.first) this.run.shift();
    else this.popFromHeap();
    return least;
  }

  /** The live ones, in no order. */
  items(): T[] {
    return [...this.run, ...this.heap].filter(this.isLive);
  }

  clear(): void {
    this.run.retain(() => false);
    this.heap = [];
  }

  /** Runs each time the size has doubled, so its cost is constant per item. */
  private sweep(): void {
    let previous: T | undefined;
    // An item that died and came back to life stands twice.
    const keep = (item: T): boolean => {
      const repeated = item === previous;
      previous = item;
      return !repeated && this.isLive(item);
    };
    this.run.retain(keep);
    previous = undefined;
    this.heap = this.heap.filter(this.isLive).sort(this.compare).filter(keep);
    this.sweepAt = Math.max(SMALLEST_SWEEP, this.size * 2);
  }

  private pushToHeap(item: T): void {
    const { heap } = this;
    let index = heap.length;
    while (index > 0) {
      const parentIndex = (index - 1) >> 1;
      const parent = heap[parentIndex] as T;
      if (this.compare(parent, item) <= 0) break;
      heap[index] = parent;
      index = parentIndex;
    }
    heap[index] = item;
  }

  private popFromHeap(): void {
    const { heap } = this;
    const item = heap.pop() as T;
    if (heap.length === 0) return;
    let index = 0;
    for (let child = 1; child < heap.length; child = index * 2 + 1) {
      if (child + 1 < heap.length && this.compare(heap[child + 1] as T, heap[child] as T) < 0) child++;
      if (this.compare(item, heap[child] as T) <= 0) break;
      heap[index] = heap[child] as T;
      index = child;
    }
    heap[index] = item;
  }
}
