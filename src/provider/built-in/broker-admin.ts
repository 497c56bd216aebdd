import { BeanpostError } from '../../core/errors.js';
import type { Envelope } from '../../core/message.js';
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
    const { items, cursor } = await this.read(this.parts().directory.queue(name), range);
    return { items: items.map(([entry, row]) => new RowDelivery(entry, row)), cursor };
  }

  async withdraw(name: string, range: Range, matches: (envelope: Envelope) => boolean): Promise<Page<Delivery>> {
    const queue = this.parts().directory.queue(name);
    const { items, cursor } = await this.read(queue, range);
    const chosen = items.filter(([entry, row]) => isWaiting(entry) && matches(row.envelope));
    for (const [entry] of chosen) queue.checkOut(entry);
    return { items: chosen.map(([entry, row]) => new Checkout(queue, entry, row, undefined)), cursor };
  }

  private async read(queue: Queue, range: Range): Promise<Page<[Entry, Row]>> {
    if (range.cursor !== undefined && !/^\d{1,15}$/.test(range.cursor)) {
      throw new BeanpostError('INVALID_OPTION', 'Option "cursor" must be the cursor of an earlier page.');
    }
    const page = pageOf(queue.ledger.after(Number(range.cursor ?? 0)), range.limit);
    const last = page.at(-1)?.seq;
    const more = last !== undefined && !queue.ledger.after(last).next().done;
    return { items: await this.parts().journal.read(page), cursor: more ? String(last) : undefined };
  }
}
