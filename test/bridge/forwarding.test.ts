import { BusinessError, bridge, type Message, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { beanOn, fail, range } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { eventually, gate } from '../support/wait.js';
import { routes } from './support.js';

const [outbox, inbox] = [queue('outbox'), queue('inbox')];

describe.each(routes)('a bridge from $name', ({ setUp }) => {
  it.each(['at-least-once', 'at-most-once'] as const)('moves a backlog in order, %s', async (guarantee) => {
    const { near, far } = await setUp();
    const sender = await startApp({ provider: near() });
    await Promise.all(range(1500).map((n) => sender.send(outbox, n)));
    await sender.stop();
    const provider = far();
    const seen: unknown[] = [];
    const app = await startApp({
      provider: near(),
      beans: [beanOn(inbox, { provider }, (body) => seen.push(body))],
      bridges: [bridge({ from: outbox, to: { destination: inbox, provider }, guarantee })],
    });
    await eventually(() => expect(seen).toHaveLength(1500));
    expect(seen).toEqual(range(1500));
    await drained(app, outbox);
    expect(await app.admin.bridges()).toMatchObject([
      { name: 'outbox to inbox', from: { name: 'outbox' }, to: { name: 'inbox' }, forwarded: 1500, problem: undefined },
    ]);
    expect(app.health()).toEqual({ status: 'up', problems: [] });
  });

  it('neither repeats nor parks a message at most once, when it is stopped in mid-transfer', async () => {
    const { near, far } = await setUp();
    const sender = await startApp({ provider: near() });
    await Promise.all(range(1500).map((n) => sender.send(outbox, n)));
    await sender.stop();
    const [seen, begun] = [[] as unknown[], gate()];
    const transform = (body: unknown) => {
      begun.open();
      return body;
    };
    const start = (provider = far()) =>
      startApp({
        provider: near(),
        beans: [beanOn(inbox, { provider }, (body) => seen.push(body))],
        bridges: [bridge({ from: outbox, to: { destination: inbox, provider }, guarantee: 'at-most-once', transform })],
      });
    const first = await start();
    await begun.opened;
    await first.stop();
    const second = await start();
    const parked = async () => (await second.admin.stats('outbox.errors')).current;
    await eventually(async () => expect(seen.length + (await parked())).toBe(1500));
    expect({ parked: await parked(), distinct: new Set(seen).size }).toEqual({ parked: 0, distinct: 1500 });
  });

  it('keeps the bytes, id, properties, correlation, priority and remaining life', async () => {
    const { near, far } = await setUp();
    const urgent = queue('urgent', { sort: [{ header: 'priority', order: 'desc' }] });
    const provider = far();
    const arrived = gate<Message>();
    const sender = await startApp({ provider: near() });
    const headers = {
      id: 'm-1',
      properties: { n: 1.5, ok: true, to: 'é' },
      correlationId: 'c',
      type: 't',
      priority: 8,
    };
    await sender.send(urgent, Uint8Array.of(0, 255), { ...headers, timeToLive: '1h' });
    const sentBy = Date.now();
    await sender.stop();
    await startApp({
      provider: near(),
      beans: [beanOn(inbox, { provider }, (_, ctx) => arrived.open(ctx.message))],
      bridges: [bridge({ from: urgent, to: { destination: inbox, provider } })],
    });
    const message = await arrived.opened;
    expect(message).toMatchObject({ ...headers, body: Buffer.of(0, 255), deliveryCount: 1, persistent: true });
    expect(message.timestamp).toBeLessThanOrEqual(sentBy);
    expect(message.expiration).toBe(message.timestamp + 3_600_000);
  });

  it('keeps the order of each unit for a concurrent bean', async () => {
    const { near, far } = await setUp();
    const steps = queue<number>('steps', { unitOfOrder: true, rabbitmq: { partitions: 2 } });
    const provider = far();
    const seen: Record<string, number[]> = { 0: [], 1: [], 2: [] };
    const bean = beanOn(steps, { provider, concurrency: 8, redelivery: { delay: 1 } }, (n, { message }) => {
      if (n === 4 && !message.redelivered) fail();
      seen[message.unitOfOrder as string]?.push(n);
    });
    const app = await startApp({
      provider: near(),
      beans: [bean],
      bridges: [bridge({ from: steps, to: { destination: steps, provider } })],
    });
    await Promise.all(range(45).map((n) => app.send(steps, n, { unitOfOrder: String(n % 3) })));
    await eventually(() => expect(Object.values(seen).flat()).toHaveLength(45));
    for (const unit of range(3)) expect(seen[unit]).toEqual(range(15).map((n) => n * 3 + unit));
  });

  it('transforms bodies, retries a transform that throws, and parks what can never pass', async () => {
    const { near, far } = await setUp();
    const words = queue('words', { schema: z.string() });
    const sizes = queue('sizes', { schema: z.object({ size: z.int().max(9), at: z.date() }), provider: far() });
    const transform = (word: string, message: Message) => {
      if (word === 'refused') throw new BusinessError('not this one');
      if (word === 'flaky' && !message.redelivered) fail();
      return { size: word.length, at: new Date(7) };
    };
    const app = await startApp({ provider: near(), bridges: [bridge({ from: words, to: sizes, transform })] });
    for (const word of ['refused', 'flaky', 'far too long', 'ok']) await app.send(words, word, { id: word });
    const passed = await messagesIn(app, sizes, 2);
    expect(Object.fromEntries(passed.map(({ id, body }) => [id, body]))).toEqual({
      ok: { size: 2, at: new Date(7) },
      flaky: { size: 5, at: new Date(7) },
    });
    const parked = await messagesIn(app, 'words.errors', 2);
    expect(parked.map(({ body, failure }) => [body, failure?.reason, failure?.origin])).toEqual([
      ['refused', 'business', 'words'],
      ['far too long', 'invalid', 'words'],
    ]);
  });

  it("does not loop a topic's messages when another bridge faces it", async () => {
    const { near, far } = await setUp();
    const provider = far();
    const [here, there] = [topic('news'), topic('news', { provider })];
    const seen = { here: [] as unknown[], there: [] as unknown[] };
    const app = await startApp({
      provider: near(),
      beans: [
        beanOn(here, { subscription: 'reader' }, (body) => void seen.here.push(body)),
        beanOn(there, { subscription: 'reader' }, (body) => void seen.there.push(body)),
      ],
      bridges: [
        bridge({ from: here, to: there, subscription: 'out' }),
        bridge({ from: there, to: here, durable: false }),
      ],
    });
    // Each follows the one before through both bridges, so an echo would have come first.
    const bodies = ['a', 'b', 'c', 'd'];
    for (const [index, body] of bodies.entries()) {
      await app.send(index % 2 ? there : here, body);
      const sent = bodies.slice(0, index + 1);
      await eventually(() => expect(seen).toEqual({ here: sent, there: sent }));
    }
    await eventually(async () => expect(await app.admin.bridges()).toMatchObject([{ forwarded: 2 }, { forwarded: 2 }]));
  });

  it("parks a queue's message that a facing bridge would take back", async () => {
    const { near, far } = await setUp();
    const provider = far();
    const there = { destination: outbox, provider };
    const app = await startApp({
      provider: near(),
      bridges: [bridge({ from: outbox, to: there }), bridge({ from: there, to: outbox })],
    });
    await app.send(outbox, 'once');
    expect(await messagesIn(app, queue('outbox.errors', { provider }), 1)).toMatchObject([
      { body: 'once', failure: { error: { message: expect.stringContaining('would take it back') } } },
    ]);
    await drained(app, outbox);
    expect(await app.admin.bridges()).toMatchObject([{ forwarded: 1 }, { forwarded: 0 }]);
  });
});

describe('a bridge', () => {
  it("gives a message the unit that the target's function names", async () => {
    const ordered = queue('ordered', { schema: z.object({ key: z.string() }), unitOfOrder: ({ key }) => key });
    const app = await startApp({ bridges: [bridge({ from: outbox, to: ordered })] });
    await app.send(outbox, { key: 'k' });
    await app.send(outbox, 'no key');
    expect(await messagesIn(app, ordered, 1)).toMatchObject([{ unitOfOrder: 'k' }]);
    expect(await messagesIn(app, 'outbox.errors', 1)).toMatchObject([{ failure: { reason: 'invalid' } }]);
  });

  it('takes the known settings for an end that is a bare name', async () => {
    const ordered = queue<{ key: string }>('ordered', { unitOfOrder: ({ key }) => key });
    const app = await startApp({ destinations: [ordered], bridges: [bridge({ from: outbox, to: queue('ordered') })] });
    await app.send(outbox, { key: 'k' });
    expect(await messagesIn(app, ordered, 1)).toMatchObject([{ unitOfOrder: 'k' }]);
    const bridges = [bridge({ from: queue('ordered'), to: inbox })];
    await expect(startApp({ destinations: [ordered], bridges })).rejects.toThrow('would lose the order');
  });

  it('parks a message whose transform returns a promise', async () => {
    const app = await startApp({ bridges: [bridge({ from: outbox, to: inbox, transform: () => Promise.resolve(1) })] });
    await app.send(outbox, 1);
    expect(await messagesIn(app, 'outbox.errors', 1)).toMatchObject([{ failure: { reason: 'invalid' } }]);
  });
});

describe('a bridge whose target names the units', () => {
  it('sends nothing of a unit past a message that the target has refused', async () => {
    const target = queue<string>('target', {
      provider: 'memory:far',
      unitOfOrder: () => 'one',
      quota: { bytes: 10, wait: 0 },
    });
    const app = await startApp({ bridges: [bridge({ from: outbox, to: target })] });
    await app.send(target, 'filler', { id: 'filler' });
    await app.transaction(({ send }) => [send(outbox, 'too long'), send(outbox, 'a')]);
    await eventually(async () => expect((await app.admin.bridges())[0]?.problem).toContain('quota'));
    await app.admin.purge(target, { id: 'filler' });
    expect((await messagesIn(app, target, 2)).map(({ body }) => body)).toEqual(['too long', 'a']);
  });
});

describe.each(routes)('a bridge with a selector, from $name', (route) => {
  it('takes from a topic only what matches', async () => {
    const { near, far } = await route.setUp();
    const [news, copies] = [topic('news'), queue('copies')];
    const to = { destination: copies, provider: far() };
    const app = await startApp({
      provider: near(),
      bridges: [bridge({ from: news, subscription: 'even', selector: 'even', to })],
    });
    for (const n of [1, 2, 3, 4]) await app.send(news, n, { properties: { even: n % 2 === 0 } });
    await drained(app, 'news.even');
    expect((await messagesIn(app, 'copies', 2)).map(({ body }) => body)).toEqual([2, 4]);
  });
});

it('leaves in a queue what its selector does not match', async () => {
  const [jobs, urgent] = [queue('jobs'), queue('urgent')];
  const app = await startApp({ bridges: [bridge({ from: jobs, selector: 'JMSPriority > 4', to: urgent })] });
  for (const priority of [1, 9]) await app.send(jobs, priority, { priority });
  expect(await messagesIn(app, urgent, 1)).toMatchObject([{ body: 9 }]);
  expect(await messagesIn(app, jobs, 1)).toMatchObject([{ body: 1 }]);
});
