import type { Envelope } from '../../core/message.js';
import { readCursor } from '../cursor.js';
import type { Delivery, Page, ProviderAdmin, Range, Stats } from '../provider.js';
import { Checkout, RowDelivery } from './checkout.js';
import type { Directory } from './directory.js';
import { type Entry, isWaiting } from './entry.js';
import type { Journal } from './journal.js';
import { pageOf } from './ledger.js';
import type { Queue } from './queue.js';
import type { Row } from './store.js';

export class BrokerAdmin implements ProviderAdmin {
  constructor(private readonly parts: () => { readonly directory: Directory; readonly journal: Journal }) {}

  async list(): Promise<string[]> {
    return [...this.parts().directory.targets.keys()];
  }

  async stats(name: string): Promise<Stats | undefined> {
    return this.parts().directory.targets.get(name)?.stats();
  }

  async browse(name: string, range: Range): Promise<Page<Delivery>> {
    const [after = 0] = readCursor(range.cursor);
    const { items, last } = await this.read(
      this.parts().directory.queue(name),
      after,
      range.limit,
      Number.POSITIVE_INFINITY,
    );
    const cursor = last?.toString();
    return { items: items.map(([entry, row]) => new RowDelivery(entry, row)), cursor };
  }

  async withdraw(name: string, range: Range, matches: (envelope: Envelope) => boolean): Promise<Page<Delivery>> {
    const queue = this.parts().directory.queue(name);
    const [after = 0, end = queue.ledger.lastSeq] = readCursor(range.cursor);
    const { items, last } = await this.read(queue, after, range.limit, end);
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
