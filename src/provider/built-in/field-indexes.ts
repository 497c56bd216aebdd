import type { Clock, Timer } from '../../core/clock.js';
import type { PropertyValue } from '../../core/properties.js';
import type { SelectorKey } from '../../selector/selector.js';
import type { Entry } from './entry.js';
import type { Row } from './store.js';

/** An index serves only the opening of lanes, so it is dropped once that has stopped. */
const IDLE_LIFE = 30_000;
const MOST_FIELDS = 4;
const SMALLEST_SWEEP = 1024;

/** A queue's messages by their value of one field. */
class FieldIndex {
  built: Promise<void> | undefined;
  lapse: Timer | undefined;
  private readonly buckets = new Map<PropertyValue, Entry | Entry[]>();
  private size = 0;
  private sweepAt = SMALLEST_SWEEP;

  constructor(private readonly key: SelectorKey) {}

  add(entry: Entry, row: Row): void {
    const value = this.key.read(row.envelope);
    if (value === undefined) return;
    if (this.size >= this.sweepAt) this.sweep();
    const bucket = this.buckets.get(value);
    if (Array.isArray(bucket)) bucket.push(entry);
    else this.buckets.set(value, bucket ? [bucket, entry] : entry);
    this.size++;
  }

  entriesOf(value: PropertyValue): Entry[] {
    return [this.buckets.get(value) ?? []].flat().filter((entry) => entry.state !== 'gone');
  }

  private sweep(): void {
    this.size = 0;
    for (const value of this.buckets.keys()) {
      const entries = this.entriesOf(value);
      if (entries.length === 0) this.buckets.delete(value);
      else this.buckets.set(value, entries.length === 1 ? (entries[0] as Entry) : entries);
      this.size += entries.length;
    }
    this.sweepAt = Math.max(SMALLEST_SWEEP, this.size * 2);
  }
}

/** Lets many consumers that select on one field find their part of a backlog with one pass over it between them. */
export class FieldIndexes {
  private readonly indexes = new Map<string, FieldIndex>();

  constructor(
    private readonly clock: Clock,
    /** Visits the messages that are there at the call. */
    private readonly scan: (visit: (entry: Entry, row: Row) => void) => Promise<void>,
  ) {}

  add(entry: Entry, row: Row): void {
    if (this.indexes.size === 0) return;
    for (const index of this.indexes.values()) if (index.built) index.add(entry, row);
  }

  /** In order of arrival. `undefined` for the first to ask for a field, who may well be the only one. */
  candidatesFor(key: SelectorKey): Promise<Entry[]> | undefined {
    const known = this.indexes.get(key.field);
    if (!known && this.indexes.size >= MOST_FIELDS) return undefined;
    const index = known ?? new FieldIndex(key);
    this.indexes.set(key.field, index);
    index.lapse?.cancel();
    index.lapse = this.clock.after(IDLE_LIFE, () => this.indexes.delete(key.field));
    if (!known) return undefined;
    index.built ??= this.scan((entry, row) => index.add(entry, row)).catch((error: unknown) => {
      index.lapse?.cancel();
      this.indexes.delete(key.field);
      throw error;
    });
    return index.built.then(() => key.values.flatMap((value) => index.entriesOf(value)).sort((a, b) => a.seq - b.seq));
  }

  close(): void {
    for (const index of this.indexes.values()) index.lapse?.cancel();
    this.indexes.clear();
  }
}
