import { BusinessError, bridge, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, fail, range, rejectionOf } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { fileProvider } from '../support/providers.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { eventually, gate } from '../support/wait.js';
import { plainChannel, routes } from './support.js';

const [questions, answers] = [queue<number>('questions'), queue('answers')];

describe.each(routes)('replies over a bridge from $name', ({ setUp }) => {
  it('reach their callers, and so do failures', async () => {
    const { near, far } = await setUp();
    const provider = far();
    const responder = beanOn(questions, { provider, redelivery: { attempts: 1 } }, (n) => {
      if (n === -1) throw new BusinessError('negative', { code: 'SIGN' });
      return n === -2 ? fail() : n * 2;
    });
    const app = await startApp({
      provider: near(),
      beans: [responder],
      bridges: [bridge({ from: questions, to: { destination: questions, provider } })],
    });
    expect(await Promise.all(range(20).map((n) => app.request(questions, n)))).toEqual(range(20).map((n) => n * 2));
    const refusal = await rejectionOf(app.request(questions, -1));
    expect(refusal).toBeInstanceOf(BusinessError);
    expect(refusal).toMatchObject({ message: 'negative', code: 'SIGN' });
    await expect(app.request(questions, -2)).rejects.toMatchObject({ code: 'REQUEST_FAILED' });
  });

  it('reach a named queue when they were made while the bridge was stopped', async () => {
    const { near, far } = await setUp();
    const startBridge = () =>
      startApp({
        provider: near(),
        bridges: [bridge({ from: questions, to: { destination: questions, provider: far() } })],
      });
    const first = await startBridge();
    await first.send(questions, 21, { replyTo: answers, correlationId: 'c-1' });
    await eventually(async () => expect(await first.admin.bridges()).toMatchObject([{ forwarded: 1 }]));
    await first.stop();
    const asked = gate();
    const responder = beanOn(questions, {}, (n) => {
      asked.open();
      return n * 2;
    });
    const farApp = await startApp({ provider: far(), beans: [responder] });
    await asked.opened;
    await farApp.stop();
    expect(await messagesIn(await startBridge(), answers, 1)).toMatchObject([{ body: 42, correlationId: 'c-1' }]);
  });
});

describe('replies', () => {
  it('come back over a chain of bridges', async () => {
    const [second, third] = ['memory:2', 'memory:3'].map((provider) => queue<number>('questions', { provider }));
    const app = await startApp({
      beans: [beanOn(questions, { provider: 'memory:3' }, (n) => n + 1)],
      bridges: [
        bridge({ from: questions, to: second as typeof questions }),
        bridge({ from: second as typeof questions, to: third as typeof questions }),
      ],
    });
    expect(await app.request(questions, 1)).toBe(2);
  });

  it('tell a caller at once that the transform refused its request', async () => {
    const transform = () => fail(new BusinessError('not for export'));
    const app = await startApp({ bridges: [bridge({ from: questions, to: answers, transform })] });
    await expect(app.request(questions, 1)).rejects.toThrow('not for export');
  });

  it('use one return queue in every run of a bridge from a subscription that is not durable', async () => {
    const [near, far] = [await fileProvider.setUp(), await fileProvider.setUp()];
    const polls = topic('polls');
    for (const run of range(2)) {
      const provider = far();
      const app = await startApp({
        provider: near(),
        beans: [beanOn(questions, { provider }, () => run)],
        bridges: [bridge({ from: polls, to: { destination: questions, provider }, durable: false })],
      });
      expect(await app.gather(polls, 1, { count: 1, timeout: '30s' })).toEqual({ replies: [run], failures: [] });
      expect((await provider.admin.list()).filter((name) => name.startsWith('beanpost.replies.'))).toHaveLength(1);
      await app.stop();
    }
  });
});

describe.each(brokers)('replies of a plain AMQP responder on $name', (broker) => {
  async function setUp() {
    const { url } = await freshVhost(broker);
    const to = queue<number>('questions', { provider: url });
    const app = await startApp({ bridges: [bridge({ from: questions, to })] });
    return { app, url, channel: await plainChannel(url) };
  }

  it('find their way back by correlation id', async () => {
    const { app, channel } = await setUp();
    await channel.consume('questions', (message) => {
      if (!message) return;
      const { replyTo, correlationId } = message.properties;
      channel.sendToQueue(replyTo, Buffer.from(`${Number(message.content) + 1}`), { correlationId });
      channel.ack(message);
    });
    expect(await Promise.all([app.request(questions, 1), app.request(questions, 5)])).toEqual([2, 6]);
  });

  it('reach each of two callers that use one correlation id in turn', async () => {
    const { app, channel } = await setUp();
    await channel.consume('questions', (message) => {
      if (!message) return;
      channel.sendToQueue(message.properties.replyTo, message.content, { correlationId: 'same' });
      channel.ack(message);
    });
    for (const [n, replyTo] of [answers, queue('others')].entries()) {
      await app.send(questions, n, { replyTo, correlationId: 'same' });
      expect(await messagesIn(app, replyTo, 1)).toMatchObject([{ body: n }]);
    }
  });

  it('are parked when nobody is known to have asked', async () => {
    const { app, url, channel } = await setUp();
    const asked = gate<string>();
    await channel.consume('questions', (message) => message && asked.open(message.properties.replyTo), { noAck: true });
    await app.send(questions, 1, { replyTo: answers });
    channel.sendToQueue(await asked.opened, Buffer.from('"stray"'), { correlationId: 'unknown' });
    expect(await messagesIn(app, queue('questions.errors', { provider: url }), 1)).toMatchObject([
      { body: 'stray', failure: { error: { message: expect.stringContaining('is not known') } } },
    ]);
    await drained(app, answers);
  });

  it('are parked rather than given to the wrong one of two callers that share a correlation id', async () => {
    const { app, url, channel } = await setUp();
    const addresses: string[] = [];
    await channel.consume('questions', (message) => addresses.push(message?.properties.replyTo), { noAck: true });
    const others = queue('others');
    for (const replyTo of [answers, others]) await app.send(questions, 1, { replyTo, correlationId: 'same' });
    await eventually(() => expect(addresses).toHaveLength(2));
    channel.sendToQueue(addresses[0] as string, Buffer.from('"for the first"'), { correlationId: 'same' });
    await messagesIn(app, queue('questions.errors', { provider: url }), 1);
    await drained(app, others);
  });
});
