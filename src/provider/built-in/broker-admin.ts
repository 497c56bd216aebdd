import { setImmediate } from 'node:timers/promises';
import type { Envelope } from '../../core/message.js';
import { readCursor } from '../cursor.js';
import type { Delivery, Page, ProviderAdmin, Range, Stats, Storage, View } from '../provider.js';
import { Checkout, RowDelivery } from './checkout.js';
import type { Directory } from './directory.js';
import { type Entry, isCurrent, isWaiting } from './entry.js';
import { READ_MESSAGES } from './heap.js';
import type { Journal } from './journal.js';
import { pageOf } from './ledger.js';
import type { Queue } from './queue.js';
import type { Row, Store } from './store.js';

/** A page of a search ends after this many messages, found or not, so that no call takes long. */
const MOST_SEARCHED = 100_000;

export class BrokerAdmin implements ProviderAdmin {
  readonly kind = 'built-in';
  readonly reach = undefined;
  readonly backup: ProviderAdmin['backup'];
  /** So that asking again reads no body again. */
  private readonly timestamps = new WeakMap<Entry, number>();

  constructor(
    private readonly store: Store,
    private readonly parts: () => { readonly directory: Directory; readonly journal: Journal },
  ) {
    this.backup = store.backup?.bind(store);
  }

  async list(): Promise<string[]> {
    return [...this.parts().directory.targets.keys()];
  }

  async stats(name: string): Promise<Stats | undefined> {
    return this.parts().directory.targets.get(name)?.stats();
  }

  async oldest(name: string): Promise<number | undefined> {
    const { directory, journal } = this.parts();
    const [entry] = directory.queue(name).ledger.after(0);
    if (!entry) return undefined;
    if (!this.timestamps.has(entry) && !journal.isCutOff)
      for (const [, row] of await journal.read([entry])) this.timestamps.set(entry, row.envelope.timestamp);
    return this.timestamps.get(entry);
  }

  async storage(): Promise<Storage | undefined> {
    return this.store.problem === undefined ? this.store.storage?.() : undefined;
  }

  async browse(name: string, { cursor, limit }: Range, { matches, snapshot }: View = {}): Promise<Page<Delivery>> {
    const queue = this.parts().directory.queue(name);
    const [start = 0, end = snapshot ? queue.ledger.lastSeq : Number.POSITIVE_INFINITY] = readCursor(cursor);
    const step = matches ? READ_MESSAGES : limit;
    let found: [Entry, Row][] = [];
    let after: number | undefined = start;
    for (let searched = 0; after !== undefined && found.length === 0 && searched < MOST_SEARCHED; searched += step) {
      if (searched > 0) await setImmediate(); // Rows that are in memory come with no turn of the event loop.
      const { items, last } = await this.read(queue, after, step, end);
      found = items.filter(
        ([entry, row]) => (snapshot !== 'current' || isCurrent(entry)) && matches?.(row.envelope) !== false,
      );
      after = found.length > limit ? found[limit - 1]?.[0].seq : last;
    }
    return {
      items: found.slice(0, limit).map(([entry, row]) => new RowDelivery(queue, entry, row)),
      cursor: after === undefined ? undefined : snapshot ? `${after}.${end}` : `${after}`,
    };
  }

  async withdraw(name: string, range: Range, matches: (envelope: Envelope) => boolean): Promise<Page<Delivery>> {
    const queue = this.parts().directory.queue(name);
    const [after = 0, end = queue.ledger.lastSeq] = readCursor(range.cursor);
    const { items, last } = await this.read(queue, after, Math.min(range.limit, READ_MESSAGES), end);
    const cursor = last === undefined ? undefined : `${last}.${end}`;
    const chosen = items.filter(([entry, row]) => isWaiting(entry) && matches(row.envelope));
    for (const [entry] of chosen) queue.checkOut(entry);
    return { items: chosen.map(([entry, row]) => new Checkout(queue, entry, row, undefined)), cursor };
  }

  /** `last` is where the next page starts, if there is one. */
  private async read(
    queue: Queue,
    after: number,
    limit: number,
    end: number,
  ): Promise<{ items: [Entry, Row][]; last: number | undefined }> {
    const page = pageOf(queue.ledger.after(after), limit).filter((entry) => entry.seq <= end);
    const last = page.at(-1)?.seq;
    const [following] = last === undefined ? [] : queue.ledger.after(last);
    return { items: await this.parts().journal.read(page), last: following && following.seq <= end ? last : undefined };
  }
}
