import { BeanpostError, BusinessError, type Outgoing, type Provider, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { doorTo, healthBecomes } from '../bridge/support.js';
import { beanOn, fail, inMemory, range, wrap } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { memoryProvider, rabbitMqProviders } from '../support/providers.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { eventually, gate } from '../support/wait.js';

const jobs = queue('jobs');
const quickly = { redelivery: { delay: 1 } };

describe.each([memoryProvider, ...rabbitMqProviders])('an app that also uses $name', ({ setUp }) => {
  it('acknowledges a receipt only once the other provider has confirmed the send', async () => {
    const real = (await setUp())();
    const [asked, confirm] = [gate(), gate()];
    const commit: Provider['commit'] = async (...args) => {
      asked.open();
      await confirm.opened;
      return real.commit(...args);
    };
    const out = queue('out', { provider: wrap(real, { commit }) });
    const app = await startApp({ beans: [beanOn(jobs, {}, (body, ctx) => void ctx.send(out, body))] });
    await app.send(jobs, 'work');
    await asked.opened;
    expect(await app.admin.stats(jobs)).toMatchObject({ current: 0, pending: 1 });
    confirm.open();
    await drained(app, jobs);
    expect((await app.admin.stats(out)).current).toBe(1);
  });

  it('repeats a send with the same id when the receipt then fails, and a built-in target drops it', async () => {
    const [source, target] = [(await setUp())(), await inMemory()];
    let failures = 1;
    const provider = wrap(source, {
      commit: (sends, settlements, deadline) =>
        settlements[0]?.kind === 'acknowledge' && failures-- > 0
          ? Promise.reject(new BeanpostError('STORE_FAILED', 'no'))
          : source.commit(sends, settlements, deadline),
    });
    const offered: Outgoing[] = [];
    const commit: Provider['commit'] = (sends, ...rest) => {
      offered.push(...sends);
      return target.commit(sends, ...rest);
    };
    const out = queue('out', { provider: wrap(target, { commit }) });
    const app = await startApp({ provider, beans: [beanOn(jobs, quickly, (body, ctx) => void ctx.send(out, body))] });
    await app.send(jobs, 'work');
    await eventually(() => expect(offered).toHaveLength(2));
    await drained(app, jobs);
    const [stored] = await messagesIn(app, out, 1);
    expect(offered.map(({ envelope }) => envelope.id)).toEqual([stored?.id, stored?.id]);
  });

  it("sends a failed handler's messages to neither provider", async () => {
    const [here, there] = [queue('out'), queue('out', { provider: (await setUp())() })];
    const bean = beanOn(jobs, quickly, (_, { send, message }) => {
      for (const out of [here, there]) send(out, message.deliveryCount);
      if (!message.redelivered) fail();
    });
    const app = await startApp({ beans: [bean] });
    await app.send(jobs, 'work');
    for (const out of [here, there]) expect(await messagesIn(app, out, 1)).toMatchObject([{ body: 2 }]);
  });

  it('makes requests there, from a handler too, and parks there what fails', async () => {
    const prices = queue<number>('prices', { provider: (await setUp())(), errorDestination: 'refused' });
    const beans = [
      beanOn(prices, {}, (n) => (n < 0 ? fail(new BusinessError('negative')) : n * 2)),
      beanOn(jobs, {}, (_, ctx) => ctx.request(prices, 4)),
    ];
    const app = await startApp({ beans });
    expect(await app.request(jobs, 0)).toBe(8);
    await expect(app.request(prices, -1)).rejects.toThrow('negative');
    expect(await messagesIn(app, 'refused', 1)).toMatchObject([{ body: -1 }]);
    await expect(app.admin.on('memory:').stats('refused')).rejects.toMatchObject({ code: 'UNKNOWN_DESTINATION' });
  });

  it('finds each destination on its own provider, and a shared name by admin.on()', async () => {
    const provider = (await setUp())();
    const news = topic('news', { provider });
    const app = await startApp({ beans: [beanOn(news, { subscription: 's' }, () => fail(new BusinessError('no')))] });
    await app.send(news, 1);
    await messagesIn(app, 'news.s.errors', 1);
    await app.send(jobs, 'here');
    await app.send(queue('jobs', { provider }), 'there');
    expect((await app.admin.browse('jobs')).messages).toMatchObject([{ body: 'here' }]);
    expect((await app.admin.on(provider).browse(jobs)).messages).toMatchObject([{ body: 'there' }]);
  });
});

describe('a provider that only a destination names', () => {
  it('is opened once, by the first send, keeps the order of the sends, and is closed with the app', async () => {
    const real = await inMemory();
    const calls: string[] = [];
    const provider = wrap(real, {
      open: (environment) => real.open(environment).then(() => void calls.push('open')),
      close: () => real.close().then(() => void calls.push('close')),
    });
    const out = queue('out', { provider });
    const app = await startApp();
    expect(calls).toEqual([]);
    await Promise.all(range(50).map((n) => app.send(out, n)));
    expect((await messagesIn(app, out, 50)).map(({ body }) => body)).toEqual(range(50));
    await app.stop();
    expect(calls).toEqual(['open', 'close']);
  });

  it("is the app's own when their URLs name the same store", async () => {
    const folder = tempFolder();
    const app = await startApp({ provider: `file:${folder}`, beans: [beanOn(jobs, {}, () => 'answer')] });
    expect(await app.request(queue('jobs', { provider: `file://${folder}/.` }), 1)).toBe('answer');
  });

  it('fails the send, and nothing else, when its URL is not understood', async () => {
    const app = await startApp();
    await expect(app.send(queue('out', { provider: 'kafka://x' }), 1)).rejects.toMatchObject({ code: 'UNSUPPORTED' });
    expect(app.health().status).toBe('up');
  });
});

describe.each(brokers)('an app that names $name by URL', (broker) => {
  it('connects once for equal URLs', async () => {
    const { url } = await freshVhost(broker);
    const events: string[] = [];
    const app = await startApp({
      beans: [beanOn(jobs, { provider: url }, () => 'answer')],
      onConnectionEvent: ({ type }) => events.push(type),
    });
    expect(await app.request(queue('jobs', { provider: [url] }), 1)).toBe('answer');
    expect(events).toEqual(['connected']);
  });

  it('is down after a first send that could not connect, and recovers with no further send', async () => {
    const door = await doorTo(broker, (await freshVhost(broker)).vhost);
    const out = queue('out', { provider: door.url });
    const app = await startApp();
    await expect(app.send(out, 'refused')).rejects.toMatchObject({ code: 'CONNECTION_FAILED' });
    expect(app.health().status).toBe('down');
    await app.send(jobs, 'unaffected');
    door.open();
    await healthBecomes(app, 'up');
    await app.send(out, 'sent');
    expect(await messagesIn(app, out, 1)).toMatchObject([{ body: 'sent' }]);
  });
});
