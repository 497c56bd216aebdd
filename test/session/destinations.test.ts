import { type AppOptions, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { providers } from '../support/providers.js';
import { eventually } from '../support/wait.js';
import { beanOn, bodiesIn, input, output, sendAll, take, takeBodies, withCode } from './fixtures.js';

const news = topic('news');

describe.each(providers)('on $name', (underTest) => {
  async function start(bodies: unknown[] = [], options: AppOptions = {}) {
    const create = await underTest.setUp();
    const app = await startApp({ provider: create(), destinations: [input, output], ...options });
    await sendAll(app, input, bodies);
    return { app, create };
  }

  it('gets replies on a temporary queue, which ends with its session', async () => {
    const { app } = await start([], { beans: [beanOn(input, (body) => `re: ${body}`)] });
    const session = app.createSession();
    const replies = await session.createTemporaryQueue({ schema: z.string() });
    await app.send(input, 'a', { replyTo: replies });
    const first = await session.createConsumer(replies);
    expect(await takeBodies(first, 1)).toEqual(['re: a']);
    await first.close();
    await app.send(replies, 'between consumers');
    expect(await takeBodies(await app.createSession().createConsumer(replies), 1)).toEqual(['between consumers']);
    await session.close();
    await expect(app.send(replies, 'late')).rejects.toMatchObject(withCode('UNKNOWN_DESTINATION'));
    await expect(app.createSession().createConsumer(replies)).rejects.toMatchObject(withCode('UNKNOWN_DESTINATION'));
  });

  it('publishes to each consumer of a temporary topic, which ends with its session', async () => {
    const { app } = await start();
    const session = app.createSession();
    const chat = await session.createTemporaryTopic();
    await app.send(chat, 'unheard');
    const consumers = [await session.createConsumer(chat), await session.createConsumer(chat)];
    await app.send(chat, 'hello');
    for (const consumer of consumers) {
      expect(await takeBodies(consumer, 1)).toEqual(['hello']);
      await consumer.close();
    }
    await app.send(chat, 'unheard again');
    await session.close();
    await expect(app.send(chat, 'late')).rejects.toMatchObject(withCode('UNKNOWN_DESTINATION'));
  });

  it.for(['createTemporaryQueue', 'createTemporaryTopic'] as const)(
    'ends what %s made, if the session closes while a consumer of it opens',
    async (create) => {
      const { app } = await start();
      const session = app.createSession();
      const temporary = await session[create]();
      const refusal = expect(session.createConsumer(temporary)).rejects.toMatchObject(withCode('NOT_RUNNING'));
      await session.close();
      await refusal;
      await expect(app.send(temporary, 'late')).rejects.toMatchObject(withCode('UNKNOWN_DESTINATION'));
    },
  );

  it('keeps an exclusive consumer and any other apart, whichever comes first', async () => {
    const { app } = await start();
    const session = app.createSession();
    const plain = await session.createConsumer(input);
    await expect(session.createConsumer(input, { exclusive: true })).rejects.toMatchObject(
      withCode('DESTINATION_IN_USE', 'has a consumer'),
    );
    await plain.close();
    const sole = await session.createConsumer(input, { exclusive: true });
    await expect(session.createConsumer(input)).rejects.toMatchObject(withCode('DESTINATION_IN_USE', 'exclusive'));
    await expect(app.addBean(beanOn(input, () => {}))).rejects.toMatchObject(withCode('DESTINATION_IN_USE'));
    await sendAll(app, input, [1]);
    expect(await takeBodies(sole, 1)).toEqual([1]);
    await sole.close();
    await session.createConsumer(input);
  });

  it('keeps an unshared durable subscription until it is unsubscribed', async () => {
    const { app } = await start();
    const session = app.createSession();
    const options = { subscription: 'mine', exclusive: true };
    const first = await session.createConsumer(news, options);
    await expect(session.createConsumer(news, options)).rejects.toMatchObject(withCode('DESTINATION_IN_USE'));
    await expect(session.unsubscribe(news, 'mine')).rejects.toMatchObject(withCode('DESTINATION_IN_USE'));
    await first.close();
    await sendAll(app, news, ['while away', 'left behind']);
    const second = await session.createConsumer(news, options);
    expect(await takeBodies(second, 1)).toEqual(['while away']);
    await second.close();
    await session.unsubscribe(news, 'mine');
    await session.unsubscribe(news, 'never there');
    await app.send(news, 'missed');
    const third = await session.createConsumer(news, options);
    await app.send(news, 'fresh');
    expect(await takeBodies(third, 1)).toEqual(['fresh']);
  });

  it('does not take a queue or topic with the name of a subscription for one', async () => {
    const { app } = await start([], { destinations: [topic('news.sport')] });
    await app.send(queue('news.drafts'), 'kept');
    for (const name of ['drafts', 'sport'])
      await expect(app.createSession().unsubscribe(news, name)).rejects.toMatchObject(
        withCode('DESTINATION_CONFLICT', 'not a subscription'),
      );
    expect(await bodiesIn(app, 'news.drafts')).toEqual(['kept']);
  });

  it("keeps an app's own messages from its noLocal subscription, and not another's", async () => {
    const { app, create } = await start();
    const session = app.createSession();
    await (await session.createConsumer(news, { subscription: 'others', noLocal: true })).close();
    const all = await session.createConsumer(news);
    await app.send(news, 'own');
    expect(await takeBodies(all, 1)).toEqual(['own']);
    await app.stop();
    const next = await startApp({ provider: create() });
    await next.send(news, 'foreign');
    const consumer = await next.createSession().createConsumer(news, { subscription: 'others', noLocal: true });
    expect(await takeBodies(consumer, 1)).toEqual(['foreign']);
  });

  it('leaves a subscription as it is when a consumer with noLocal is refused', async () => {
    const { app } = await start();
    const session = app.createSession();
    const sole = await session.createConsumer(news, { subscription: 'all', exclusive: true });
    const options = { subscription: 'all', noLocal: true };
    await expect(session.createConsumer(news, options)).rejects.toMatchObject(withCode('DESTINATION_IN_USE'));
    await expect(app.addBean(beanOn(news, () => {}, options))).rejects.toMatchObject(withCode('DESTINATION_IN_USE'));
    await app.send(news, 'own');
    expect(await takeBodies(sole, 1)).toEqual(['own']);
  });

  it('forgets a destination that was refused', async () => {
    const { app: earlier, create } = await start(['kept']);
    await earlier.stop();
    const app = await startApp({ provider: create() });
    await expect(app.admin.create(topic(input.name))).rejects.toMatchObject(withCode('DESTINATION_CONFLICT'));
    expect(await takeBodies(await app.createSession().createConsumer(input), 1)).toEqual(['kept']);
  });

  it('gives a subscription what its selector matches, retries and replays included', async () => {
    const runs: unknown[] = [];
    const handle = (body: unknown) => {
      if (runs.push(body) <= 2) throw new Error('not yet');
    };
    const selector = "region = 'north' AND JMS_BEA_SELECT('jsonpath', '$.total') > 10";
    const bean = beanOn(news, handle, { subscription: 'north', selector, redelivery: { attempts: 2, delay: 1 } });
    const { app } = await start([], { beans: [bean] });
    for (const [region, total] of [
      ['south', 20],
      ['north', 5],
      ['north', 20],
    ] as const)
      await app.send(news, { total }, { properties: { region } });
    await messagesIn(app, 'news.north.errors', 1);
    await app.admin.replay('news.north.errors');
    await eventually(() => expect(runs).toEqual(Array(3).fill({ total: 20 })));
    await drained(app, 'news.north');
  });

  it('creates and deletes destinations while it runs, and deletes no message unasked', async () => {
    const { app } = await start();
    const jobs = queue('jobs', { unitOfOrder: true });
    await app.admin.create(jobs);
    await app.send(jobs, 1, { unitOfOrder: 'a' });
    await expect(app.admin.delete(jobs)).rejects.toMatchObject(withCode('DESTINATION_IN_USE', 'force'));
    const consumer = await app.createSession().createConsumer(jobs);
    await expect(app.admin.delete(jobs, { force: true })).rejects.toMatchObject(
      withCode('DESTINATION_IN_USE', 'consumer'),
    );
    await consumer.close();
    await app.admin.delete('jobs', { force: true });
    await expect(app.admin.stats('jobs')).rejects.toMatchObject(withCode('UNKNOWN_DESTINATION'));
    await app.send(queue('jobs'), 2);
    expect(await bodiesIn(app, 'jobs')).toEqual([2]);
  });

  it('deletes a topic with its subscriptions, for good', async () => {
    const { app, create } = await start();
    await (await app.createSession().createConsumer(news, { subscription: 'audit' })).close();
    await app.send(news, 1);
    await app.admin.delete(news, { force: true });
    await app.stop();
    const next = await startApp({ provider: create() });
    for (const name of ['news', 'news.audit'])
      await expect(next.admin.stats(name)).rejects.toMatchObject(withCode('UNKNOWN_DESTINATION'));
  });

  it('keeps a subscription whose consumer is paused, and ends the pause when its topic is deleted', async () => {
    const { app } = await start();
    const session = app.createSession();
    await (await session.createConsumer(news, { subscription: 'audit' })).close();
    await app.admin.pause('news.audit');
    const paused = await session.createConsumer(news, { subscription: 'audit' });
    await expect(session.unsubscribe(news, 'audit')).rejects.toMatchObject(withCode('DESTINATION_IN_USE', 'consumer'));
    await paused.close();
    await app.admin.delete(news);
    const fresh = await session.createConsumer(news, { subscription: 'audit' });
    await app.send(news, 1);
    expect(await takeBodies(fresh, 1)).toEqual([1]);
  });

  it("applies a destination's defaults under a send's options, and its overrides over them", async () => {
    const { app } = await start();
    const sort = [{ header: 'priority', order: 'desc' }] as const;
    const jobs = queue('jobs', { sort, defaults: { priority: 7, timeToLive: '1h' }, overrides: { persistent: false } });
    await app.send(jobs, 'plain');
    await app.send(jobs, 'chosen', { priority: 2, timeToLive: 0, persistent: true });
    const [plain, chosen] = await take(await app.createSession().createConsumer(jobs), 2);
    expect(plain).toMatchObject({ priority: 7, persistent: false, expiration: (plain?.timestamp ?? 0) + 3_600_000 });
    expect(chosen).toMatchObject({ priority: 2, persistent: false, expiration: undefined });
  });

  it('holds every message for the delay that its destination overrides', async () => {
    const { app } = await start();
    const later = queue('later', { overrides: { delay: '150ms' } });
    await app.send(later, 'x', { delay: 0 });
    const [message] = await take(await app.createSession().createConsumer(later), 1);
    expect(Date.now() - (message?.timestamp ?? 0)).toBeGreaterThanOrEqual(150);
  });

  it('carries compressed bodies and parts of a unit of work', async () => {
    const { app } = await start();
    const packed = queue('packed', { compressAbove: 100 });
    const [body, unitOfWork] = [{ text: 'abc'.repeat(10_000) }, { name: 'w', sequence: 2, last: true }];
    await app.send(packed, body, { unitOfWork });
    expect(await take(await app.createSession().createConsumer(packed), 1)).toMatchObject([{ body, unitOfWork }]);
  });

  it('keeps a message group with one consumer while that is open', async () => {
    const { app } = await start();
    const groups = queue('groups', { unitOfOrder: true, sticky: true });
    const owners = new Map<unknown, Set<number>>();
    let handled = 0;
    const join = async (owner: number) =>
      (await app.createSession().createConsumer(groups)).listen(({ unitOfOrder }) => {
        owners.set(unitOfOrder, (owners.get(unitOfOrder) ?? new Set()).add(owner));
        handled++;
      });
    for (const owner of [0, 1, 2]) {
      await join(owner);
      await Promise.all(Array.from({ length: 30 }, (_, n) => app.send(groups, n, { unitOfOrder: `g${n % 10}` })));
      await eventually(() => expect(handled).toBe(30 * (owner + 1)));
    }
    expect([...owners.values()].map(({ size }) => size)).toEqual(Array(10).fill(1));
  });
});

it('gives a bare reference that is in use the units of order that are declared later', async () => {
  const app = await startApp();
  const bare = queue('jobs');
  await app.send(bare, 'before');
  await app.admin.create(queue('jobs', { schema: z.string(), unitOfOrder: (body) => body }));
  await app.send(bare, 'after');
  expect((await app.admin.browse(bare)).messages.map(({ unitOfOrder }) => unitOfOrder)).toEqual([undefined, 'after']);
});
