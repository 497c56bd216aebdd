import type { Event } from './checker/events.js';
import type { HistoryFile } from './history-file.js';

/** Follows orders and requests through a history as it grows. */
export class Flow {
  private seen = 0;
  /** For each order or request that is on its way, the place in the history of its first send. */
  private readonly underWay = new Map<string, number>();
  /** The orders among them that the broker has confirmed. */
  private readonly owed = new Set<string>();
  private readonly keysByWork = new Map<string, string>();
  /** The latest of those places from which one has come through. */
  private readonly latest = { order: -1, request: -1 };

  constructor(private readonly history: HistoryFile) {}

  /** How many confirmed orders have yet to be archived or parked. */
  backlog() {
    this.catchUp();
    return this.owed.size;
  }

  /** Returns a function that lists the signs of life which have not been seen since this call. */
  watch() {
    this.catchUp();
    const since = this.seen;
    return () => {
      this.catchUp();
      return [
        ...(this.latest.order < since ? ['an order to reach the archive'] : []),
        ...(this.latest.request < since ? ['a request to be answered'] : []),
      ];
    };
  }

  private catchUp() {
    for (const events = this.history.read(); this.seen < events.length; this.seen++)
      this.note(events[this.seen] as Event);
  }

  private note(event: Event) {
    if (event.type === 'sending' && event.reaches.some((source) => source === 'orders' || source === 'quotes')) {
      if (!this.underWay.has(event.key)) this.underWay.set(event.key, this.seen);
      this.keysByWork.set(event.work, event.key);
    } else if (event.type === 'resolved') {
      const key = this.keysByWork.get(event.work) ?? '';
      if (event.answer) this.arrive('request', key);
      else if (this.underWay.has(key)) this.owed.add(key);
    } else if (event.type === 'began' && (event.source === 'archive' || event.failure)) {
      if (event.source === 'archive') this.arrive('order', event.key);
      this.underWay.delete(event.key);
      this.owed.delete(event.key);
    }
  }

  private arrive(kind: 'order' | 'request', key: string) {
    this.latest[kind] = Math.max(this.latest[kind], this.underWay.get(key) ?? -1);
  }
}
