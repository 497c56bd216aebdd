import { queue, type SendOptions, type SortKey, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, range } from '../../container/support.js';
import { startApp } from '../../support/apps.js';
import { builtInProviders } from '../../support/providers.js';
import { eventually } from '../../support/wait.js';

const sent: Record<string, SendOptions> = {
  a: { priority: 4, type: 'y', timeToLive: '2h', properties: { rank: 10, mixed: 'text' } },
  b: { priority: 9, type: 'x', correlationId: '2', properties: { rank: 9, mixed: 2 } },
  c: { priority: 4, timeToLive: '1h', correlationId: '10', properties: { mixed: true } },
  d: { priority: 0, type: 'x', properties: { rank: -1.5 } },
  e: { priority: 9, type: 'y', properties: { rank: 9, mixed: 1 } },
};

const cases: [SortKey[], string][] = [
  [[], 'abcde'],
  [[{ header: 'arrival' }], 'abcde'],
  [[{ header: 'arrival', order: 'desc' }, { header: 'priority' }], 'edcba'],
  [[{ header: 'priority' }], 'dacbe'],
  [
    [
      { header: 'priority', order: 'desc' },
      { header: 'arrival', order: 'desc' },
    ],
    'ebcad',
  ],
  [[{ header: 'timestamp' }], 'abcde'],
  [[{ header: 'expiration' }], 'cabde'],
  [[{ header: 'correlationId' }], 'cbade'],
  [[{ header: 'type', order: 'desc' }, { property: 'rank' }], 'eadbc'],
  [[{ property: 'rank' }], 'dbeac'],
  [
    [
      { property: 'rank', order: 'desc' },
      { header: 'arrival', order: 'desc' },
    ],
    'aebdc',
  ],
  [[{ property: 'mixed' }], 'cebad'],
  [[{ property: 'mixed', order: 'desc' }], 'abecd'],
  [[{ property: 'constructor' }], 'abcde'],
];

describe.each(builtInProviders)('sort keys on $name', ({ setUp }) => {
  it('order what arrives while a consumer is open, and a backlog after a restart', async () => {
    const create = await setUp();
    const queues = cases.map(([sort], index) => queue<string>(`q${index}`, { sort }));
    let app = await startApp({ provider: create() });
    const open = () => Promise.all(queues.map((each) => app.createSession({ transacted: true }).createConsumer(each)));
    const expectOrders = async (consumers: Awaited<ReturnType<typeof open>>) => {
      const orders = consumers.map(async (consumer) => {
        let order = '';
        for (const _ of range(5)) order += (await consumer.receive())?.body;
        return order;
      });
      expect(await Promise.all(orders)).toEqual(cases.map(([, order]) => order));
    };
    const early = await open();
    await Promise.all(
      queues.flatMap((to) => Object.entries(sent).map(([body, options]) => app.send(to, body, options))),
    );
    await expectOrders(early);
    await app.stop();
    app = await startApp({ provider: create() });
    await expectOrders(await open());
  });

  it('order a backlog far larger than the window, and never a unit of order', async () => {
    const work = queue<number>('work', { sort: [{ property: 'n', order: 'desc' }], unitOfOrder: true });
    const app = await startApp({ provider: (await setUp())() });
    const numbers = range(5000).map((n) => (n * 1237) % 5000);
    await Promise.all(numbers.map((n) => app.send(work, n, { properties: { n } })));
    for (const n of [-3, -1, -2]) await app.send(work, n, { properties: { n }, unitOfOrder: 'unit' });
    const seen: number[] = [];
    await app.addBean(beanOn(work, {}, (n) => void seen.push(n)));
    await eventually(() => expect(seen).toHaveLength(5003));
    expect(seen).toEqual([...range(5000).reverse(), -3, -1, -2]);
  });

  it('apply to each subscription of a topic', async () => {
    const news = topic<number>('news', { sort: [{ property: 'n' }] });
    const app = await startApp({ provider: (await setUp())() });
    const consumer = await app.createSession().createConsumer(news, { subscription: 'reader' });
    for (const n of [2, 0, 1]) await app.send(news, n, { properties: { n } });
    for (const n of range(3)) expect((await consumer.receive())?.body).toBe(n);
  });
});
