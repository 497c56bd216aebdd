import { type DestinationOptions, queue, rabbitmq, type SendOptions, topic } from 'beanpost';
import { expect, it } from 'vitest';
import { messagesIn, startApp } from '../support/apps.js';
import { freshVhost, manage } from '../support/rabbitmq.js';
import { eventually } from '../support/wait.js';
import { bean, namesIn, onEachBroker, plainChannel, proxiedVhost } from './support.js';

const work = queue('work');
const existing = { rabbitmq: { existing: true } };

onEachBroker('an app', (broker) => {
  it('declares nothing until it is needed, and no delay or notes queue without a use for one', async () => {
    const { url, vhost } = await freshVhost(broker);
    const app = await startApp({ provider: url });
    expect([await namesIn(broker, vhost, 'queues'), await namesIn(broker, vhost, 'exchanges')]).toEqual([[], []]);
    await app.send(work, '');
    expect(await namesIn(broker, vhost, 'queues')).toEqual(['work']);
    await app.addBean(bean(work, {}, () => {}));
    const shared = ['beanpost.v1.discard', 'beanpost.v1.unroutable'];
    expect(await namesIn(broker, vhost, 'queues')).toEqual([...shared, 'work', 'work.expired']);
  });

  it('has one connection for publishing and one for consuming, however many beans it has', async () => {
    const { url, proxy } = await proxiedVhost(broker);
    const app = await startApp({ provider: url, beans: ['a', 'b'].map((name) => bean(queue(name), {}, () => name)) });
    expect([await app.request(queue('a'), ''), await app.request(queue('b'), '')]).toEqual(['a', 'b']);
    expect(proxy.attempts()).toBe(2);
    await app.stop();
    await eventually(() => expect(proxy.connections()).toBe(0));
  });

  it('fails to start, once, on a queue with other settings, and can use that queue as it is', async () => {
    const { url, directUrl, proxy } = await proxiedVhost(broker);
    const channel = await plainChannel(directUrl);
    await channel.assertQueue('work', { arguments: { 'x-queue-type': 'quorum', 'x-dead-letter-exchange': 'theirs' } });
    channel.sendToQueue('work', Buffer.from('kept'), { contentType: 'text/plain' });
    await channel.waitForConfirms();
    const error = await startApp({ provider: url, beans: [bean(work, {}, () => {})] }).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'DESTINATION_CONFLICT' });
    expect(error.message).toMatch(/"work".*x-dead-letter-exchange.*beanpost\.v1\.expiry.*theirs.*existing: true/);
    await eventually(() => expect(proxy.connections()).toBe(0));

    const seen: string[] = [];
    await startApp({ provider: directUrl, beans: [bean(queue('work', existing), {}, (body) => seen.push(body))] });
    await eventually(() => expect(seen).toEqual(['kept']));
    expect(proxy.attempts()).toBe(2);
  });

  it('fails to start on a queue or topic with another number of partitions', async () => {
    const { url } = await freshVhost(broker);
    for (const define of [queue, topic]) {
      const destinations = (partitions: number) => [
        define(define.name, { unitOfOrder: true, rabbitmq: { partitions } }),
      ];
      await startApp({ provider: url, destinations: destinations(2) });
      await expect(startApp({ provider: url, destinations: destinations(3) })).rejects.toThrow(
        /partitions.3.*partitions.2/,
      );
    }
  });

  it('refuses a queue in a newer format, at start and at a send', async () => {
    const { url } = await freshVhost(broker);
    const newer = { 'x-queue-type': 'quorum', 'x-dead-letter-exchange': 'beanpost.v2.expiry' };
    await (await plainChannel(url)).assertQueue('work', { arguments: newer });
    const refusal = { code: 'UNSUPPORTED', message: expect.stringContaining('newer beanpost, in format 2') };
    await expect(startApp({ provider: url, destinations: [work] })).rejects.toMatchObject(refusal);
    await expect((await startApp({ provider: url })).send(work, '')).rejects.toMatchObject(refusal);
  });

  it('uses an existing queue, exchange and routing key with no permission to configure them', async () => {
    const { url, vhost } = await freshVhost(broker);
    const channel = await plainChannel(url);
    await channel.assertExchange('shop', 'topic');
    for (const name of ['orders', 'audit']) {
      await channel.assertQueue(name);
      await channel.bindQueue(name, 'shop', 'order.*');
    }
    await manage(broker, 'PUT', `permissions/${vhost}/guest`, { configure: '^$', write: '.*', read: '.*' });
    const orders = queue('orders', { rabbitmq: { existing: true, exchange: 'shop', routingKey: 'order.new' } });
    const seen: string[] = [];
    const app = await startApp({ provider: url, beans: [bean(orders, {}, (body) => seen.push(body))] });
    await app.send(orders, 'text');
    await eventually(() => expect(seen).toEqual(['text']));
    expect(await channel.get('audit')).toMatchObject({ fields: { exchange: 'shop', routingKey: 'order.new' } });
    expect(await namesIn(broker, vhost, 'queues')).toEqual(['audit', 'orders']);
  });

  it('subscribes to an existing exchange by routing key', async () => {
    const { url } = await freshVhost(broker);
    const channel = await plainChannel(url);
    await channel.assertExchange('shop', 'topic');
    const paid = topic('paid', { rabbitmq: { existing: true, exchange: 'shop', routingKey: '*.paid' } });
    const seen: string[] = [];
    await startApp({ provider: url, beans: [bean(paid, { subscription: 'all' }, (body) => seen.push(body))] });
    for (const key of ['order.new', 'order.paid'])
      channel.publish('shop', key, Buffer.from(key), { contentType: 'text/plain' });
    await eventually(() => expect(seen).toEqual(['order.paid']));
  });

  it('names what is missing of an existing queue or topic', async () => {
    const { url } = await freshVhost(broker);
    await expect(startApp({ provider: url, destinations: [queue('q', existing)] })).rejects.toThrow('no queue "q"');
    await expect(startApp({ provider: url, destinations: [topic('t', existing)] })).rejects.toThrow('no exchange "t"');
  });
});

onEachBroker('what RabbitMQ cannot honour', (broker) => {
  const naming = (option: string) => ({ code: 'UNSUPPORTED', message: expect.stringContaining(option) });
  const byPriority = [{ header: 'priority', order: 'desc' }] as const;

  it('is refused at start, by name, with nothing declared', async () => {
    const { url, vhost } = await freshVhost(broker);
    const cases: [string, DestinationOptions][] = [
      ['"sort"', { sort: [{ property: 'rank' }] }],
      ['"sort" together with "unitOfOrder"', { sort: byPriority, unitOfOrder: true }],
      ['"quota"', { quota: { messages: 1 } }],
      ['"deduplicationWindow"', { deduplicationWindow: '1m' }],
      ["expirationDestination: 'log'", { expirationDestination: 'log' }],
      ['"unitOfOrder" on an existing queue', { ...existing, unitOfOrder: true }],
      ['"expirationDestination" on an existing queue', { ...existing, expirationDestination: 'old' }],
    ];
    for (const [option, options] of cases)
      await expect(startApp({ provider: url, destinations: [queue('q', options)] })).rejects.toMatchObject(
        naming(option),
      );
    expect(await namesIn(broker, vhost, 'queues')).toEqual([]);
  });

  it("includes a bean's timeout beyond the broker's, unless a longer limit is stated", async () => {
    const { url } = await freshVhost(broker);
    const beans = [bean(work, { timeout: '1h' }, () => 'answer')];
    await expect(startApp({ provider: url, beans })).rejects.toMatchObject(naming('consumerTimeout'));
    const app = await startApp({ provider: rabbitmq({ urls: url, consumerTimeout: '2h' }), beans });
    expect(await app.request(work, '')).toBe('answer');
  });

  it('is refused at the send or the browse, by name', async () => {
    const { url } = await freshVhost(broker);
    await (await plainChannel(url)).assertQueue('theirs');
    const [ordered, theirs] = [queue('ordered', { unitOfOrder: true }), queue('theirs', existing)];
    const app = await startApp({ provider: url, destinations: [work, ordered, theirs] });
    const cases: [string, typeof work, SendOptions][] = [
      ['"priority"', work, { priority: 9 }],
      ['"replyTo"', work, { replyTo: topic('news') }],
      ['delay of over 13 years', work, { delay: '20y' }],
      ['"delay"', ordered, { delay: '1s', unitOfOrder: 'unit' }],
      ['"delay"', theirs, { delay: '1s' }],
      ['"timeToLive"', theirs, { timeToLive: '1s' }],
    ];
    for (const [option, to, options] of cases)
      await expect(app.send(to, '', options)).rejects.toMatchObject(naming(option));
    for (const each of [ordered, theirs])
      await expect(app.admin.browse(each)).rejects.toMatchObject(naming('browsing'));
    expect(await messagesIn(app, work, 0)).toEqual([]);
  });
});
