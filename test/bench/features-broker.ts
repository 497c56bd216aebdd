import { strict as assert } from 'node:assert';
import {
  type App,
  type BeanSettings,
  BusinessError,
  type DestinationOptions,
  errorsOf,
  mapCodec,
  objectCodec,
  queue,
  type SendOptions,
  streamCodec,
  topic,
  xmlCodec,
} from '../../dist/index.js';
import { addBean, type Feature, fill, inParallel, Tally, timed } from './features-rig.js';
import { CONCURRENCY, Order, order } from './subject.js';

interface Flow<Body> {
  readonly size?: number;
  readonly destination?: DestinationOptions;
  readonly bean?: BeanSettings;
  readonly body?: (id: number) => unknown;
  readonly options?: (id: number) => SendOptions;
  /** The ids in what the bean receives. */
  readonly idsOf?: (body: Body) => number[];
  /** Everything is sent before the bean starts, rather than while it runs. Both are timed. */
  readonly backlog?: boolean;
}

/** 100 senders that await each send, and a bean. */
export function flow<Body = Order>({
  size = 5000,
  destination,
  bean = {},
  body,
  options,
  idsOf,
  backlog,
}: Flow<Body>): Feature {
  const work = queue('work', { schema: body ? undefined : Order, ...destination });
  return {
    size,
    async run(app, count) {
      const tally = new Tally(count);
      const noteAll = (received: Body) => idsOf?.(received).map((id) => tally.note({ id }));
      const start = () => addBean(app, work, bean, idsOf ? (received) => void noteAll(received) : tally.note);
      if (!backlog) await start();
      return timed(async () => {
        await inParallel(CONCURRENCY, count, (id) => app.send(work, (body ?? order)(id), options?.(id)));
        if (backlog) await start();
        await tally.finished(app, work);
      });
    },
  };
}

/** Each message is for one of 1,000 listeners, which select on equality. */
function selecting(kind: typeof queue | typeof topic, backlog: boolean): Feature {
  const work = (kind as typeof queue)('work', { schema: Order });
  const send = (app: App) => (id: number) => app.send(work, order(id), { properties: { key: id % 1000 } });
  return {
    size: 3000,
    async run(app, count) {
      const tally = new Tally(count);
      const listen = () =>
        inParallel(1000, 1000, async (key) => {
          const consumer = await app.createSession().createConsumer(work, { selector: `key = ${key}` });
          consumer.listen(({ body }) => {
            assert.equal(body.id % 1000, key);
            tally.note(body);
          });
        });
      await (backlog ? fill(count, send(app)) : listen());
      return timed(async () => {
        await (backlog ? listen() : inParallel(CONCURRENCY, count, send(app)));
        await tally.finished(app, work);
      });
    },
  };
}

const repair: Feature = {
  size: 1000,
  async run(app, count) {
    const [work, tally] = [queue('work', { schema: Order }), new Tally(count)];
    await addBean(app, work, {}, () => Promise.reject(new BusinessError('refused')));
    await addBean(app, errorsOf(work), {}, tally.note);
    return timed(async () => {
      await inParallel(CONCURRENCY, count, (id) => app.send(work, order(id)));
      await tally.finished(app, work, errorsOf(work));
    });
  },
};

const scattered = (id: number) => ({ properties: { rank: (id * 7919) % 10_007, region: 'north-east' } });
const idsOfList = (orders: Order[]) => orders.map(({ id }) => id);
const xml = {
  destination: { codec: xmlCodec() },
  body: (id: number) => `<order id="${id}"><kind>rush</kind><line sku="chair-0417" quantity="2"/></order>`,
  idsOf: (text: string) => [Number.parseInt(text.slice('<order id="'.length), 10)],
};

export const brokerFeatures: Record<string, Feature> = {
  'plain bean': flow({}),
  'plain bean, backlog first': flow({ backlog: true }),
  'defaults and overrides': flow({ destination: { defaults: { timeToLive: '1h' }, overrides: { priority: 7 } } }),
  'exclusive consumer': flow({ bean: { exclusive: true } }),
  'batches of 100': flow({ bean: { batch: { size: 100 }, concurrency: 4 }, idsOf: idsOfList }),
  'rate limit, not reached': flow({ bean: { rateLimit: { messages: 1_000_000 } } }),
  'bean on an error destination': repair,
  'selector on properties': flow({ options: scattered, bean: { selector: "rank >= 0 AND region LIKE 'north%'" } }),
  'selector by JSON path': flow({ bean: { selector: "JMS_BEA_SELECT('jsonpath', '$.lines[0].quantity') = 2" } }),
  'selector by XPath': flow({
    ...xml,
    size: 1000,
    bean: { selector: "JMS_BEA_SELECT('xpath', '/order/kind') = 'rush'" },
  }),
  'selectors of 1,000 consumers': selecting(queue, false),
  'selectors of 1,000 consumers, on a backlog': selecting(queue, true),
  'selectors of 1,000 subscriptions': selecting(topic, false),
  'sort by a property, backlog first': flow({
    destination: { sort: [{ property: 'rank' }] },
    options: scattered,
    backlog: true,
  }),
  'sort LIFO, backlog first': flow({ destination: { sort: [{ header: 'arrival', order: 'desc' }] }, backlog: true }),
  'quota of 50, with senders waiting': flow({ size: 2000, destination: { quota: { messages: 50 } } }),
  'threshold passed, backlog first': flow({ size: 2000, destination: { threshold: { messages: 100 } }, backlog: true }),
  'paging past 1 MiB, backlog first': {
    ...flow({ options: () => ({ persistent: false }), backlog: true }),
    broker: { memory: 2 ** 20 },
  },
  'compression of 10 KB': flow({
    size: 1000,
    destination: { compressAbove: 1000 },
    body: (id) => ({ id, orders: Array.from({ length: 50 }, (_, index) => order(id + index)) }),
  }),
  'units of work, 10 parts each': flow({
    destination: { unitOfWork: true },
    options: (id) => ({
      unitOfWork: { name: `u${Math.floor(id / 10)}`, sequence: 10 - (id % 10), last: id % 10 === 0 },
    }),
    idsOf: idsOfList,
  }),
  'map codec': flow({
    destination: { codec: mapCodec() },
    body: (id) => new Map(Object.entries({ id, total: 12n, note: 'side door' })),
    idsOf: (map: Map<string, number>) => [map.get('id') as number],
  }),
  'stream codec': flow({
    destination: { codec: streamCodec() },
    body: (id) => [id, 12n, 'side door'],
    idsOf: ([id]: [number]) => [id],
  }),
  'object codec': flow({ destination: { codec: objectCodec() } }),
  'XML codec': flow({ ...xml, size: 2000 }),
};
