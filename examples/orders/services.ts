import { setTimeout } from 'node:timers/promises';

/** Stands in for a warehouse system. Its first call about a lamp fails, as a real one now and then would. */
export class Stock {
  private readonly available = new Map([
    ['chair', 10],
    ['lamp', 4],
    ['desk', 1],
  ]);
  private readonly reserved = new Set<string>();
  private hasFailed = false;

  /** A handler can run again after a failure, so each order is applied once. */
  async reserve(order: { id: string; item: string; quantity: number }): Promise<boolean> {
    await setTimeout(50);
    if (order.item === 'lamp' && !this.hasFailed) {
      this.hasFailed = true;
      throw new Error('the warehouse did not answer');
    }
    if (this.reserved.has(order.id)) return true;
    const left = (this.available.get(order.item) ?? 0) - order.quantity;
    if (left < 0) return false;
    this.available.set(order.item, left);
    this.reserved.add(order.id);
    return true;
  }
}
