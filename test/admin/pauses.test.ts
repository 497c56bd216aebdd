import { type App, bridge, type Destination, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { range } from '../container/support.js';
import { onEachBroker, proxiedVhost } from '../rabbitmq/support.js';
import { beanOn, bodiesIn, input, output, withCode } from '../session/fixtures.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { builtInProviders, fileProvider, providers, rabbitMqProviders } from '../support/providers.js';
import { freshVhost } from '../support/rabbitmq.js';
import { eventually, gate } from '../support/wait.js';
import { sendRange, startOn } from './support.js';

const news = topic('news');
const PAUSED = { code: 'PAUSED' };

function collector(destination: Destination, options: Parameters<typeof beanOn>[2] = {}) {
  const seen: unknown[] = [];
  const bean = beanOn(destination, (body) => void seen.push(body), options);
  return { seen, bean, sees: (bodies: unknown[]) => eventually(() => expect(seen.toSorted()).toEqual(bodies)) };
}

const hears = (app: App, name: Destination | string, paused: string[]) =>
  eventually(async () => expect((await app.admin.stats(name)).paused).toEqual(paused));

describe.each(providers)('pauses on $name', (under) => {
  it('of consumption hold back beans and sessions, while sends and browsing go on', async () => {
    const { seen, bean, sees } = collector(input);
    const app = await startOn(under, { beans: [bean], destinations: [output] });
    const consumer = await app.createSession().createConsumer(output);
    for (const each of [input, output]) await app.admin.pause(each);
    for (const each of [input, output]) await sendRange(app, each, 3);
    await eventually(async () => expect(await bodiesIn(app, input)).toEqual(range(3)));
    expect(await consumer.receive({ timeout: 0 })).toBeUndefined();
    expect(seen).toEqual([]);
    expect(await app.admin.beans()).toMatchObject([{ state: 'paused' }]);
    const receiving = consumer.receive();
    for (const each of [input, output]) await app.admin.resume(each);
    await sees(range(3));
    expect((await receiving)?.body).toBe(0);
  });

  it('hold for one subscription, or for all of a topic', async () => {
    const [a, b] = [collector(news, { subscription: 'a' }), collector(news, { durable: false })];
    const app = await startOn(under, { beans: [a.bean, b.bean] });
    await app.admin.pause('news.a');
    await app.send(news, 0);
    await b.sees([0]);
    await app.admin.pause(news);
    await app.admin.resume('news.a');
    await app.send(news, 1);
    await messagesIn(app, 'news.a', 2);
    expect([a.seen, b.seen]).toEqual([[], [0]]);
    await app.admin.resume(news);
    await Promise.all([a.sees([0, 1]), b.sees([0, 1])]);
    await expect(app.admin.pause('news.a', 'production')).rejects.toMatchObject(withCode('INVALID_OPTION', 'topic'));
    await app.admin.pause(news, 'production');
    await expect(app.send(news, 2)).rejects.toMatchObject(PAUSED);
  });

  it('of production refuse sends, requests, transactions and sessions, and let the queue drain', async () => {
    const app = await startOn(under);
    await app.send(input, 0);
    await app.admin.pause(input, 'production');
    await expect(app.send(input, 1)).rejects.toMatchObject(withCode('PAUSED', 'operator'));
    await expect(app.request(input, 1)).rejects.toMatchObject(PAUSED);
    await expect(app.transaction(({ send }) => send(input, 1))).rejects.toMatchObject(PAUSED);
    await expect(app.createSession().send(input, 1)).rejects.toMatchObject(PAUSED);
    await expect(app.admin.send(input, '1')).rejects.toMatchObject(PAUSED);
    const { bean, sees } = collector(input);
    await app.addBean(bean);
    await sees([0]);
    await app.admin.resume(input, 'production');
    await app.send(input, 2);
    await sees([0, 2]);
  });

  it("of production let a running handler's sends land, and make its bean and a bridge wait", async () => {
    const [started, held] = [gate(), gate()];
    const side = queue('side');
    const bean = beanOn(input, async (n, ctx) => {
      started.open();
      await held.opened;
      ctx.send(output, n);
    });
    const app = await startOn(under, { beans: [bean], bridges: [bridge({ from: side, to: output })] });
    await sendRange(app, input, 3);
    await started.opened;
    await app.admin.pause(output, 'production');
    await app.send(side, 3);
    held.open();
    await messagesIn(app, output, 1);
    await eventually(async () => expect(await app.admin.beans()).toMatchObject([{ state: 'blocked', handled: 1 }]));
    expect(await app.admin.bridges()).toMatchObject([{ forwarded: 0 }]);
    await app.admin.resume(output);
    expect((await messagesIn(app, output, 4)).map(({ body }) => body).toSorted()).toEqual(range(4));
    expect(await app.admin.beans()).toMatchObject([{ retried: 0 }]);
  });

  it('end with their destination', async () => {
    const app = await startOn(under, { destinations: [input] });
    await app.admin.pause(input, 'production');
    await app.admin.delete(input);
    await app.send(input, 0);
  });
});

it.each([fileProvider, ...rabbitMqProviders])('keeps pauses through restarts on $name', async (under) => {
  const provider = await under.setUp();
  const { seen, bean, sees } = collector(news, { subscription: 'a' });
  const start = () => startApp({ provider: provider(), beans: [bean], destinations: [input] });
  let app = await start();
  await app.admin.pause('news.a');
  await app.admin.pause(input, 'production');
  await app.send(news, 0);
  for (const _ of range(2)) {
    await app.stop();
    app = await start();
    await expect(app.send(input, 0)).rejects.toMatchObject(PAUSED);
    await messagesIn(app, 'news.a', 1);
  }
  expect(seen).toEqual([]);
  await app.admin.resume('news.a');
  await app.admin.resume(input);
  await sees([0]);
  await app.stop();
  await (await start()).send(input, 0);
});

it.each(builtInProviders)('hides what lands while insertion is paused on $name, and keeps its order', async (under) => {
  const held = gate();
  const bean = beanOn(input, (n, ctx) =>
    held.opened.then(() => void [1, 2].map((k) => ctx.send(output, Number(n) + k))),
  );
  const app = await startOn(under, { beans: [bean] });
  for (const each of [input, output]) await app.send(each, 0);
  await eventually(async () => expect((await app.admin.beans())[0]?.handlers).toHaveLength(1));
  await app.admin.pause(output, 'insertion');
  await expect(app.send(output, 9)).rejects.toMatchObject(PAUSED);
  held.open();
  await drained(app, input);
  const { seen, bean: reader, sees } = collector(output);
  await app.addBean(reader);
  await sees([0]);
  await eventually(async () => expect(await app.admin.stats(output)).toMatchObject({ current: 0, pending: 2 }));
  await app.admin.resume(output, 'insertion');
  await eventually(() => expect(seen).toEqual([0, 1, 2]));
});

onEachBroker('pauses', (broker) => {
  it('reach another app, which hands back what it has fetched ahead', async () => {
    const { url: provider } = await freshVhost(broker);
    const held = gate();
    const seen: unknown[] = [];
    const bean = beanOn(input, (n) => seen.push(n) && held.opened);
    const worker = await startApp({ provider, beans: [bean] });
    const operator = await startApp({ provider, destinations: [input] });
    await sendRange(operator, input, 5);
    await eventually(() => expect(seen).toEqual([0]));
    await operator.admin.pause(input);
    await hears(worker, input, ['consumption']);
    held.open();
    expect((await messagesIn(operator, input, 4)).map(({ body }) => body)).toEqual([1, 2, 3, 4]);
    expect(worker.health().status).toBe('up');
    await operator.admin.resume(input);
    await eventually(() => expect(seen).toEqual(range(5)));
    await expect(operator.admin.pause(input, 'insertion')).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  });

  it('keep the order of an ordered queue', async () => {
    const ordered = queue('ordered', { unitOfOrder: () => 'one' });
    const seen: unknown[] = [];
    const paused = gate();
    const bean = beanOn(ordered, async (n) => {
      if (seen.push(n) === 3) paused.open(await app.admin.pause(ordered));
    });
    const app: App = await startApp({ provider: (await freshVhost(broker)).url, beans: [bean] });
    await sendRange(app, ordered, 10);
    await paused.opened;
    await eventually(async () => expect(await app.admin.stats(ordered)).toMatchObject({ current: 7, consumers: 0 }));
    await app.admin.resume(ordered);
    await eventually(() => expect(seen).toEqual(range(10)));
  });

  it('are caught up with after a reconnection', async () => {
    const { url, directUrl, proxy } = await proxiedVhost(broker);
    const { bean, sees } = collector(input);
    const worker = await startApp({ provider: url, beans: [bean], destinations: [output] });
    const operator = await startApp({ provider: directUrl });
    await operator.admin.pause(input);
    await hears(worker, input, ['consumption']);
    proxy.refuse();
    await operator.admin.resume(input);
    await operator.admin.pause(output, 'production');
    await operator.send(input, 0);
    proxy.pass();
    await sees([0]);
    await expect(worker.send(output, 0)).rejects.toMatchObject(PAUSED);
  });

  it('all stand when several apps make them at once, the first ones too', async () => {
    const { url: provider } = await freshVhost(broker);
    const queues = range(6).map((n) => queue(`q${n}`));
    const apps = await Promise.all(range(3).map(() => startApp({ provider, destinations: queues })));
    await Promise.all(queues.map((each, n) => apps[n % 3]?.admin.pause(each, 'production')));
    for (const app of [...apps, await startApp({ provider })])
      for (const each of queues) await hears(app, each, ['production']);
  });

  it("outlast more starts than the broker's default delivery limit", async () => {
    const { url: provider } = await freshVhost(broker);
    await (await startApp({ provider })).admin.pause(input, 'production');
    for (const _ of range(22)) await (await startApp({ provider })).stop();
    await expect((await startApp({ provider })).send(input, 0)).rejects.toMatchObject(PAUSED);
  });
});
