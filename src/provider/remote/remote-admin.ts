import type { Envelope } from '../../core/message.js';
import type { Delivery, Page, Provider, ProviderAdmin, Range, Stats, Storage, View } from '../provider.js';
import type { Client } from './client.js';
import type { RemoteDelivery } from './delivery.js';

const SEARCH_PAGE = 1024;
/** A page of a search ends after this many, found or not, so that no call takes long. */
const MOST_SEARCHED = 32 * SEARCH_PAGE;

/** What picks out messages is a function, which cannot travel, so the messages come to it. */
export class RemoteAdmin implements ProviderAdmin {
  readonly kind = 'remote';
  readonly reach = undefined;

  constructor(
    private readonly client: () => Client,
    private readonly commit: Provider['commit'],
  ) {}

  async list(): Promise<string[]> {
    return this.client().call('list');
  }

  async stats(name: string): Promise<Stats | undefined> {
    return this.client().call('stats', name);
  }

  async oldest(name: string): Promise<number | undefined> {
    return this.client().call('oldest', name);
  }

  async storage(): Promise<Storage | undefined> {
    const client = this.client();
    return client.connection && client.call('storage');
  }

  async browse(name: string, range: Range, { matches, snapshot }: View = {}): Promise<Page<Delivery>> {
    const read = (cursor: string | undefined, limit: number): Promise<Page<Delivery>> =>
      this.page('browse', name, { cursor, limit }, snapshot);
    if (!matches) return read(range.cursor, range.limit);
    const isMatch = ({ envelope }: Delivery): boolean => matches(envelope);
    for (let { cursor } = range, searched = SEARCH_PAGE; ; searched += SEARCH_PAGE) {
      const page = await read(cursor, SEARCH_PAGE);
      const found = page.items.filter(isMatch);
      // Only the server can make the cursor of a page that ends before the first match too many.
      const surplus = found[range.limit];
      const shorter = surplus && (await read(cursor, page.items.indexOf(surplus)));
      if (shorter) return { items: shorter.items.filter(isMatch), cursor: shorter.cursor };
      cursor = page.cursor;
      if (found.length > 0 || cursor === undefined || searched >= MOST_SEARCHED) return { items: found, cursor };
    }
  }

  async withdraw(name: string, range: Range, matches: (envelope: Envelope) => boolean): Promise<Page<Delivery>> {
    const { items, cursor } = await this.page('withdraw', name, range);
    const chosen = new Set(items.filter(({ envelope }) => matches(envelope)));
    const releases = items.flatMap((delivery) => (chosen.has(delivery) ? [] : { kind: 'release' as const, delivery }));
    if (releases.length > 0) await this.commit([], releases);
    return { items: [...chosen], cursor };
  }

  private page(
    call: 'browse' | 'withdraw',
    name: string,
    range: Range,
    snapshot?: View['snapshot'],
  ): Promise<Page<Delivery>> {
    return this.client().whenConnected(async (connection) => {
      const items: RemoteDelivery[] = [];
      const recipient = { source: name, receive: (delivery: RemoteDelivery) => void items.push(delivery) };
      const cursor = await connection.call(
        call,
        call === 'browse' ? [name, range, { snapshot }] : [name, range],
        recipient,
      );
      return { items, cursor };
    });
  }
}
