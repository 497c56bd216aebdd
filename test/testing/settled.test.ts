import { setTimeout } from 'node:timers/promises';
import { bridge, queue } from 'beanpost';
import { replier } from 'beanpost/testing';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { gate } from '../support/wait.js';
import { bean, done, news, prices, rejection, started, testApp, work } from './support.js';

describe('settled', () => {
  it('waits for a chain of beans, real I/O, a request, a bridge, a listener and a hook', async () => {
    const far = queue('far', { provider: 'amqp://rabbit.invalid' });
    const seen: string[] = [];
    const app = await started({
      beans: [
        bean(work, async (item, ctx) => {
          await setTimeout(10);
          ctx.send(news, `${item} costs ${await ctx.request(prices, item)}`);
        }),
        replier(prices, () => setTimeout(10, 7)),
        bean(news, (text, ctx) => void ctx.send(done, text), { subscription: 'desk' }),
        bean(work, (text, ctx) => ctx.afterCommit(() => setTimeout(10).then(() => seen.push(text))), {
          provider: 'memory:other',
        }),
      ],
      bridges: [bridge({ from: done, to: far })],
    });
    (await app.createSession().createConsumer(far)).listen(async ({ body }) => {
      await setTimeout(10);
      await app.send(queue('work', { provider: 'memory:other' }), body);
    });
    void app.send(work, 'tea');
    await app.settled();
    expect(seen).toEqual(['tea costs 7']);
  });

  it('never resolves early, whatever the hops of a chain are', async () => {
    const hop = fc.record({
      via: fc.constantFrom('bean', 'batch', 'listener', 'bridge'),
      persistent: fc.boolean(),
      selects: fc.boolean(),
      provider: fc.constantFrom(undefined, 'memory:a'),
    });
    const property = fc.asyncProperty(
      fc.array(hop, { minLength: 1 }),
      fc.nat(100),
      fc.boolean(),
      async (hops, count, ordered) => {
        const stops = hops.map(({ persistent, provider }, index) =>
          queue(`q${index}`, { provider, overrides: { persistent }, unitOfOrder: ordered ? (n) => +n % 3 : undefined }),
        );
        stops.push(queue('end', { unitOfOrder: (n) => +n % 3 }));
        const legs = hops.map((each, index) => ({ ...each, from: stops[index], to: stops[index + 1] }));
        const by = (kind: string) => legs.filter(({ via }) => via === kind);
        await using app = await started({
          beans: [
            ...by('bean').map(({ from, to, selects }) =>
              bean(from, (n, ctx) => void ctx.send(to, n), { selector: selects ? 'JMSPriority = 4' : undefined }),
            ),
            ...by('batch').map(({ from, to }) =>
              bean(from, (all, ctx) => all.forEach((n) => void ctx.send(to, n)), { batch: { size: 7 } }),
            ),
          ],
          bridges: by('bridge').map(({ from, to }) => bridge({ from, to })),
        });
        for (const { from, to } of by('listener'))
          (await app.createSession().createConsumer(from)).listen(({ body }) => app.send(to, body));
        for (let n = 0; n < count; n++) void app.send(stops[0], n);
        await app.settled();
        expect(app.sent(stops.at(-1))).toHaveLength(count);
      },
    );
    await fc.assert(property, { numRuns: 15 });
  });

  it('starts a batch that is waiting to fill, without moving the clock', async () => {
    const batches: string[][] = [];
    const app = await started({
      beans: [bean(work, (all) => void batches.push(all), { batch: { size: 2, wait: '1h' } })],
    });
    const before = app.now();
    for (const item of ['a', 'b', 'c']) await app.send(work, item);
    await app.settled();
    expect([batches, app.now()]).toEqual([[['a', 'b'], ['c']], before]);
  });

  it('starts the batch of a responder, for a request from a handler or from the test', async () => {
    const app = await started({
      beans: [
        bean(work, async (item, ctx) => void ctx.send(done, `${await ctx.request(prices, item)}`)),
        bean(prices, (all) => all.map((item) => item.length), { batch: {} }),
      ],
    });
    await app.send(work, 'tea');
    await app.settled();
    expect([app.sent(done), await app.request(prices, 'scone')]).toEqual([['3'], 5]);
  });

  it('does not count delayed, unconsumed, paused or unacknowledged messages', async () => {
    const seen: string[] = [];
    const app = await started({ beans: [bean(work, (item) => void seen.push(item))] });
    await app.send(work, 'later', { delay: 1 });
    await app.admin.pause(work);
    await app.send(work, 'paused');
    await app.send(done, 'held');
    await app.send(done, 'unread');
    await (await app.createSession({ acknowledge: 'client' }).createConsumer(done)).receive();
    await app.settled();
    expect(seen).toEqual([]);
    expect(await app.admin.stats(done)).toMatchObject({ current: 1, pending: 1 });
  });

  it('waits for a handler that is slower than its patience', async () => {
    const app = await started({
      patience: 0,
      beans: [bean(work, (x, ctx) => setTimeout(30).then(() => ctx.send(done, x)))],
    });
    await app.send(work, 'a');
    await app.settled();
    expect(app.sent(done)).toEqual(['a']);
  });

  it('says on a timeout which handler waits for what, and which queue has no consumer', async () => {
    const app = await started({ beans: [bean(work, (item, ctx) => ctx.request(prices, item))] });
    await app.send(work, 'tea', { id: 'm1' });
    await app.advance(0);
    const { name, message } = await rejection(app.settled({ timeout: 20 }));
    expect(name).toBe('TestFailure');
    expect(message).toContain('did not settle in 20ms of real time');
    expect(message).toContain('Bean Worker is handling m1 of "work", and awaits a reply from queue "prices"');
    expect(message).toContain('"prices" holds 1 waiting and 0 delayed or in hand, and has no consumer');
  });

  it('names a listener that has not returned', async () => {
    const app = await started();
    const [entered, held] = [gate(), gate()];
    (await app.createSession().createConsumer(work)).listen(() => {
      entered.open();
      return held.opened;
    });
    await app.send(work, 'a');
    await entered.opened;
    await expect(app.settled({ timeout: 20 })).rejects.toThrow('A listener is handling a message of "work"');
    held.open();
    await app.settled();
  });

  it('times out on a bean that feeds itself for ever, as advance does', async () => {
    const app = await started({
      timeout: 300,
      patience: 0,
      beans: [bean(work, (item, ctx) => void ctx.send(work, item))],
    });
    void app.send(work, 'a');
    await expect(app.settled({ timeout: 20 })).rejects.toThrow('did not settle');
    await expect(app.advance('1s')).rejects.toThrow('did not come to rest');
  });

  it('rejects a request that only the clock could end, rather than hang', async () => {
    const app = await started({ timeout: 300 });
    await expect(app.request(prices, 'tea')).rejects.toThrow(
      /request to "prices" had no answer.*no consumer.*advance/s,
    );
  });

  it('refuses bad options, and an app that has not started', async () => {
    expect(() => testApp({ patiense: 1 })).toThrow('did you mean "patience"?');
    const app = testApp();
    await expect(app.settled()).rejects.toMatchObject({ code: 'NOT_RUNNING' });
    await expect(app.advance('1s')).rejects.toMatchObject({ code: 'NOT_RUNNING' });
    await app.start();
    for (const bad of [-1, 'soon', undefined]) await expect(app.advance(bad)).rejects.toThrow('advance(): option');
    await expect(app.send(undefined, 'a')).rejects.toMatchObject({ code: 'INVALID_OPTION' });
    expect(() => app.sent('work')).toThrow('such as queue("work")');
    expect(() => replier(prices, 5)).toThrow('must be a function');
  });
});
