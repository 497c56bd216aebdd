import { Fifo } from '../../core/fifo.js';
import type { Entry } from './entry.js';
import { READ_BYTES } from './heap.js';

/** Every entry of a queue in order of arrival, whatever its state. It serves browsing, and building a lane. */
export class Ledger {
  size = 0;
  private readonly entries = new Fifo<Entry>();

  get lastSeq(): number {
    return this.entries.last?.seq ?? 0;
  }

  add(entry: Entry): void {
    this.entries.push(entry);
    this.size++;
  }

  /** Called once for each entry that has become `gone`. */
  noteGone(): void {
    this.size--;
    while (this.entries.first?.state === 'gone') this.entries.shift();
    if (this.entries.size > this.size * 2 + 256) this.entries.retain((entry) => entry.state !== 'gone');
  }

  /** Valid only until the ledger next changes. */
  *after(seq: number): Generator<Entry> {
    let low = 0;
    for (let high = this.entries.size; low < high; ) {
      const middle = (low + high) >> 1;
      if ((this.entries.at(middle) as Entry).seq <= seq) low = middle + 1;
      else high = middle;
    }
    for (; low < this.entries.size; low++) {
      const entry = this.entries.at(low) as Entry;
      if (entry.state !== 'gone') yield entry;
    }
  }
}

/** The first entries, as many as can be read together: at most `limit`, and ending with the one that passes `READ_BYTES`. */
export function pageOf(entries: Iterable<Entry>, limit: number): Entry[] {
  const page: Entry[] = [];
  let bytes = 0;
  for (const entry of entries) {
    bytes += entry.size;
    if (page.push(entry) >= limit || bytes >= READ_BYTES) break;
  }
  return page;
}
