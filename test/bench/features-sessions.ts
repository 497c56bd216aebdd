import { strict as assert } from 'node:assert';
import { type MessageConsumer, queue, type Session, type SessionOptions, topic } from '../../dist/index.js';
import { type Feature, fill, inParallel, Tally, timed } from './features-rig.js';
import { CONCURRENCY, Order, order } from './subject.js';

const work = queue('work', { schema: Order });

type Reading = (consumer: MessageConsumer<Order>, tally: Tally, session: Session) => Promise<unknown>;

/** One session empties a stored backlog. */
function draining(size: number, options: SessionOptions, read: Reading): Feature {
  return {
    size,
    async run(app, count) {
      await fill(count, (id) => app.send(work, order(id)));
      const [session, tally] = [app.createSession(options), new Tally(count)];
      return timed(async () => {
        await Promise.all([read(await session.createConsumer(work), tally, session), tally.finished(app, work)]);
      });
    },
  };
}

function receiving(afterHundred?: (session: Session) => Promise<void>): Reading {
  return async (consumer, tally, session) => {
    for (let received = 1; !tally.isComplete; received++) {
      tally.note((await consumer.receive())?.body as Order);
      if (afterHundred && received % 100 === 0) await afterHundred(session);
    }
  };
}

const listening: Reading = async (consumer, tally) => consumer.listen(({ body }) => tally.note(body));

const iterating: Reading = async (consumer, tally) => {
  for await (const { body } of consumer) {
    tally.note(body);
    if (tally.isComplete) void consumer.close();
  }
};

const browse: Feature = {
  size: 5000,
  async run(app, count) {
    await fill(count, (id) => app.send(work, order(id)));
    const tally = new Tally(count);
    return timed(async () => {
      for await (const { body } of app.createSession().browse(work)) tally.note(body);
      assert(tally.isComplete, 'every message was browsed');
      await tally.finished(app);
    });
  },
};

/** 100 senders, and the listeners that `open` adds to the destination that it resolves to. */
function listened(listeners: number, open: (session: Session) => Promise<typeof work>, subscription?: string): Feature {
  return {
    size: 2000,
    async run(app, count) {
      const [destination, tally] = [await open(app.createSession()), new Tally(count)];
      await inParallel(1, listeners, async () => {
        const session = app.createSession({ acknowledge: 'dups-ok' });
        await listening(await session.createConsumer(destination, { subscription }), tally, session);
      });
      return timed(async () => {
        await inParallel(CONCURRENCY, count, (id) => app.send(destination, order(id)));
        await tally.finished(app, destination);
      });
    },
  };
}

const noLocal: Feature = {
  size: 2000,
  async run(app, count) {
    const [news, session, tally] = [topic('news', { schema: Order }), app.createSession(), new Tally(count)];
    await session.createConsumer(news, { subscription: 'deaf', noLocal: true });
    await listening(await session.createConsumer(news), tally, session);
    return timed(async () => {
      await inParallel(CONCURRENCY, count, (id) => app.send(news, order(id)));
      await tally.finished(app, news);
    });
  },
};

const lifecycle: Feature = {
  size: 500,
  run: (app, count) =>
    timed(async () => {
      const named = (id: number) => queue(`work-${id}`);
      await inParallel(CONCURRENCY, count, (id) => app.admin.create(named(id)).then(() => app.send(named(id), id)));
      await inParallel(CONCURRENCY, count, async (id) => {
        assert.equal((await app.admin.stats(`work-${id}`)).current, 1);
        await app.admin.delete(named(id), { force: true });
      });
    }),
};

const openTransactions: Feature = {
  size: 5000,
  run: (app, count) =>
    timed(async () => {
      const transact = (id: number) => app.transaction(({ send }) => send(work, order(id)));
      await Promise.all(Array.from({ length: count }, (_, id) => transact(id)));
      assert.equal((await app.admin.stats(work)).current, count);
    }),
};

const groups = queue('groups', { schema: Order, unitOfOrder: ({ customerId }) => customerId, sticky: true });
const asQueue = (destination: unknown) => destination as typeof work;

export const sessionFeatures: Record<string, Feature> = {
  'session receive, auto': draining(300, {}, receiving()),
  'session receive, dups-ok': draining(5000, { acknowledge: 'dups-ok' }, receiving()),
  'session receive, none': draining(5000, { acknowledge: 'none' }, receiving()),
  'session receive, client, by 100': draining(
    5000,
    { acknowledge: 'client' },
    receiving((session) => session.acknowledge()),
  ),
  'session receive, transacted, by 100': draining(
    5000,
    { transacted: true },
    receiving((session) => session.commit()),
  ),
  'session listener, auto': draining(300, {}, listening),
  'session listener, dups-ok': draining(5000, { acknowledge: 'dups-ok' }, listening),
  'session for await, dups-ok': draining(5000, { acknowledge: 'dups-ok' }, iterating),
  'session browse': browse,
  'temporary queue': listened(1, (session) => session.createTemporaryQueue({ schema: Order })),
  'temporary topic': listened(1, (session) => session.createTemporaryTopic({ schema: Order }).then(asQueue)),
  'durable subscription': listened(1, async () => asQueue(topic('news', { schema: Order })), 'reader'),
  'subscription with noLocal': noLocal,
  'message groups, 1,000 over 8 listeners': listened(8, async () => groups),
  'transactions, all open at once': openTransactions,
  'queues created, sent to and deleted': lifecycle,
};
