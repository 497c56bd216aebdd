import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { queue } from 'beanpost';
import { replier } from 'beanpost/testing';
import { describe, expect, it } from 'vitest';
import { bean, done, fail, news, prices, rejection, started, work } from './support.js';

describe('advance', () => {
  it('goes through every retry at its exact time, and parks the message', async () => {
    const times: number[] = [];
    const failing = () => {
      times.push(app.now());
      throw new Error('down');
    };
    const app = (await started({ beans: [bean(work, failing)] })).allowErrors('down');
    const start = app.now();
    await app.send(work, 'a');
    await app.advance(999);
    expect(times).toHaveLength(1);
    await app.advance(1);
    expect(times).toHaveLength(2);
    await app.advance('10m');
    expect(times.map((time) => (time - start) / 1000)).toEqual([0, 1, 3, 7, 15, 31, 63, 127, 255, 505]);
    expect(app.parked(work)).toMatchObject([{ body: 'a', failure: { reason: 'error', attempts: 10 } }]);
    expect(app.now() - start).toBe(601_000);
  });

  it('follows delays that handlers set on the way, and waits for their I/O at each step', async () => {
    const app = await started({
      beans: [bean(work, (text, ctx) => setTimeout(5).then(() => ctx.send(work, `${text}.`, { delay: '1h' })))],
    });
    await app.send(work, '');
    await app.advance('3h');
    expect(app.sent(work)).toEqual(['', '.', '..', '...', '....']);
  });

  it('expires messages and incomplete units of work, and forgets ids', async () => {
    const parts = queue('parts', { unitOfWork: { timeout: '2h' } });
    const app = await started();
    await app.send(work, 'a', { id: 'a', timeToLive: '1h' });
    await app.send(parts, 1, { unitOfWork: { name: 'u', sequence: 1 } });
    await app.advance('59m');
    expect(app.parked(work)).toEqual([]);
    await app.advance('61m');
    await app.send(work, 'again', { id: 'a' });
    expect(app.parked(work)).toMatchObject([{ body: 'a', failure: { reason: 'expired' } }]);
    expect([app.parked(parts).length, app.sent(work)]).toEqual([1, ['a', 'again']]);
  });

  it('keeps to a rate limit and to the wait of a batch', async () => {
    const batches: string[][] = [];
    const app = await started({
      beans: [
        bean(work, (item, ctx) => void ctx.send(done, item), { rateLimit: { messages: 2, per: '1m' } }),
        bean(done, (all) => void batches.push(all), { batch: { wait: '90s' } }),
      ],
    });
    for (const item of 'abcde') await app.send(work, item);
    await app.advance('89s');
    expect([app.sent(done).join(''), batches]).toEqual(['abcd', []]);
    await app.advance('1s');
    expect(batches).toEqual([['a', 'b', 'c', 'd']]);
  });

  it('takes a breaker through an outage and out of it', async () => {
    let isDown = true;
    const handle = (item, ctx) => (isDown ? fail(new Error('down'))() : void ctx.send(done, item));
    const alerts: string[] = [];
    const app = await started({
      beans: [bean(work, handle, { breaker: { failures: 3 } })],
      onAlert: ({ type }) => setTimeout(5).then(() => alerts.push(type)),
    });
    app.allowErrors('down');
    for (const item of 'abcde') await app.send(work, item);
    await app.advance('1h');
    expect(await app.admin.beans()).toMatchObject([{ state: 'suspended' }]);
    isDown = false;
    await app.advance('10m');
    expect([app.sent(done).sort().join(''), app.parked(work), alerts.at(-1)]).toEqual(['abcde', [], 'resumed']);
  });

  it('times out a request that a handler awaits', async () => {
    const ask = async (item, ctx) =>
      ctx.send(done, await ctx.request(prices, item, { timeout: '5s' }).catch((e) => e.code));
    const app = await started({ beans: [bean(work, ask)] });
    await app.send(work, 'tea');
    await app.advance(4999);
    expect(app.sent(done)).toEqual([]);
    await app.advance(1);
    expect(app.sent(done)).toEqual(['REQUEST_TIMEOUT']);
  });

  it('serves a request through the retry of a slow responder', async () => {
    const answer = async (_, ctx) => {
      await app.sleep('2s');
      return ctx.message.redelivered ? 7 : fail(new Error('busy'))();
    };
    const app = (await started({ beans: [replier(prices, answer)] })).allowErrors('busy');
    const start = app.now();
    const asking = app.request(prices, 'tea').then((price) => [price, app.now() - start]);
    await app.advance('10s');
    expect(await asking).toEqual([7, 5000]);
  });

  it("ends the test's own request, gather, receive and send to a full queue", async () => {
    const full = queue('full', { quota: { messages: 1 } });
    const app = await started({ beans: [replier(news, () => 'here')] });
    const consumer = await app.createSession().createConsumer(done);
    await app.send(full, 1);
    const calls = Promise.all([
      rejection(app.request(prices, 'tea')),
      app.gather(news, 'who?'),
      consumer.receive({ timeout: '1m' }),
      rejection(app.send(full, 2)),
    ]);
    await app.advance('1m');
    expect(await calls).toMatchObject([
      { code: 'REQUEST_TIMEOUT' },
      { replies: ['here'] },
      undefined,
      { code: 'QUOTA_EXCEEDED' },
    ]);
  });

  it('times out a handler that waits for something it cannot see', async () => {
    const hang = (_, ctx) => once(ctx.signal, 'abort');
    const app = await started({
      patience: 5,
      beans: [bean(work, hang, { timeout: '1m', redelivery: { attempts: 2 } })],
    });
    app.allowErrors('HANDLER_TIMEOUT');
    await app.send(work, 'a');
    await app.advance('2m');
    expect(app.parked(work)).toEqual([]);
    await app.advance('1s');
    expect(app.parked(work)).toMatchObject([{ failure: { attempts: 2, error: { code: 'HANDLER_TIMEOUT' } } }]);
  });

  it('adds up calls that overlap', async () => {
    const app = await started();
    const start = app.now();
    await Promise.all([app.advance('1s'), app.advance('2s')]);
    expect(app.now() - start).toBe(3000);
  });
});
