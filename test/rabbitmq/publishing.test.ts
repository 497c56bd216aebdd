import { Socket } from 'node:net';
import amqp from 'amqplib';
import { type BeanpostError, queue, rabbitmq, topic } from 'beanpost';
import { expect, it, onTestFinished } from 'vitest';
import { socketOf } from '../../src/provider/rabbitmq/connection.js';
import { messagesIn, startApp } from '../support/apps.js';
import { freshVhost, manage } from '../support/rabbitmq.js';
import { setWallClock } from '../support/time.js';
import { eventually } from '../support/wait.js';
import { bean, onEachBroker, plainChannel } from './support.js';

const work = queue('work');
const news = topic('news');

onEachBroker('a send', (broker) => {
  it('declares its queue again if that was deleted', async () => {
    const { url } = await freshVhost(broker);
    const app = await startApp({ provider: url });
    await app.send(work, 'first');
    await (await plainChannel(url)).deleteQueue('work');
    await Promise.all(['a', 'b', 'c'].map((body) => app.send(work, body)));
    expect((await messagesIn(app, work, 3)).map(({ body }) => body)).toEqual(['a', 'b', 'c']);
  });

  it('reaches the subscriptions, once, after its topic was deleted', async () => {
    const { url } = await freshVhost(broker);
    const seen: string[] = [];
    const app = await startApp({
      provider: url,
      beans: [bean(news, { subscription: 'all' }, (body) => seen.push(body))],
    });
    await app.send(news, 'first');
    await (await plainChannel(url)).deleteExchange('news');
    await app.send(news, 'second');
    await app.send(news, 'last', { delay: 300 });
    await eventually(() => expect(seen).toContain('last'));
    expect(seen).toEqual(['first', 'second', 'last']);
  });

  it("is delayed by the broker's count, so not too little if the sender's clock is an hour behind", async () => {
    const seen: string[] = [];
    const beans = [bean(work, {}, (body) => seen.push(body))];
    const app = await startApp({ provider: (await freshVhost(broker)).url, beans });
    const restoreClock = setWallClock(() => Date.now() - 3_600_000);
    await app.send(work, 'later', { delay: '30m' });
    restoreClock();
    await app.send(work, 'marker', { delay: 100 });
    await eventually(() => expect(seen).toEqual(['marker']));
  });

  it('fails alone if the broker closes the channel over it', async () => {
    const { url, vhost } = await freshVhost(broker);
    await manage(broker, 'PUT', `exchanges/${vhost}/closed`, { type: 'fanout', durable: true });
    await manage(broker, 'PUT', `permissions/${vhost}/guest`, { configure: '.*', write: '^(?!closed)', read: '.*' });
    const closed = topic('closed', { rabbitmq: { existing: true } });
    const app = await startApp({ provider: rabbitmq({ urls: url, channels: 1 }), destinations: [work, closed] });
    for (let round = 0; round < 3; round++) {
      const sends = [work, closed, work, closed, work].map((to, index) => app.send(to, `${round}.${index}`));
      const outcomes = sends.map((send) => send.then(Boolean, (error: BeanpostError) => error.code));
      expect(await Promise.all(outcomes)).toEqual([true, 'ACCESS_REFUSED', true, 'ACCESS_REFUSED', true]);
    }
    await app.send(work, 'last');
    const { messages } = await app.admin.browse(work);
    expect(new Set(messages.map(({ body }) => body)).size).toBe(10);
  });

  it('to an existing queue that has gone is not a success', async () => {
    const { url } = await freshVhost(broker);
    const channel = await plainChannel(url);
    await channel.assertQueue('theirs');
    const theirs = queue('theirs', { rabbitmq: { existing: true } });
    const app = await startApp({ provider: url, destinations: [theirs] });
    await channel.deleteQueue('theirs');
    await expect(app.send(theirs, '')).rejects.toMatchObject({ code: 'UNKNOWN_DESTINATION' });
  });

  it('to a full queue is not a success', async () => {
    const { url } = await freshVhost(broker);
    const full = { 'x-max-length': 0, 'x-overflow': 'reject-publish' };
    await (await plainChannel(url)).assertQueue('theirs', { arguments: full });
    const theirs = queue('theirs', { rabbitmq: { existing: true } });
    const app = await startApp({ provider: url, destinations: [theirs], producers: { timeout: '2s' } });
    await expect(app.send(theirs, '')).rejects.toThrow('is full');
  });
});

onEachBroker('amqplib', (broker) => {
  it('keeps its socket where socketOf looks for it', async () => {
    const connection = await amqp.connect((await freshVhost(broker)).url);
    onTestFinished(() => connection.close());
    expect(socketOf(connection)).toBeInstanceOf(Socket);
    expect(socketOf(connection).remotePort).toBe(broker.port);
  });
});
