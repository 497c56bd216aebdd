import type { Entry } from './entry.js';

/** A queue's units of order. Each is a chain of entries in order of arrival, of which only the first may be delivered. */
export class Units {
  private readonly lastOf = new Map<string, Entry>();

  has(name: string | undefined): boolean {
    return name !== undefined && this.lastOf.has(name);
  }

  join(entry: Entry, name: string): void {
    const previous = this.lastOf.get(name);
    entry.unit = { name: previous?.unit?.name ?? name, previous, next: undefined };
    if (previous?.unit) previous.unit.next = entry;
    this.lastOf.set(name, entry);
  }

  /** Returns the entry that thereby became the first of the unit. */
  leave(entry: Entry): Entry | undefined {
    if (!entry.unit) return undefined;
    const { name, previous, next } = entry.unit;
    entry.unit = undefined;
    if (previous?.unit) previous.unit.next = next;
    if (next?.unit) next.unit.previous = previous;
    else if (previous) this.lastOf.set(name, previous);
    else this.lastOf.delete(name);
    return previous ? undefined : next;
  }
}
