import { getEventListeners } from 'node:events';
import { BusinessError, MessageDriven, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { builtInProviders, providers } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';
import { beanOn, beforeCommits, bodiesIn, input, output, withCode } from './fixtures.js';

/** Longer than a test may run, so that only an answer can end the call. */
const patient = { timeout: '1h' };
const quotes = queue('quotes', { schema: z.number(), reply: z.object({ price: z.bigint(), until: z.date() }) });
const bids = topic('bids');

function throwing(error: Error) {
  return () => Promise.reject(error);
}

describe.each(providers)('a request on $name', (under) => {
  const start = async (...beans: ReturnType<typeof beanOn>[]) => startApp({ provider: (await under.setUp())(), beans });

  it('gives each of many callers its own typed reply', async () => {
    @MessageDriven(quotes, { concurrency: 8 })
    class Quote {
      onMessage(n: number) {
        return { price: BigInt(n), until: new Date(n) };
      }
    }
    const app = await startApp({ provider: (await under.setUp())(), beans: [Quote] });
    const asked = Array.from({ length: 100 }, (_, n) => n);
    const replies = await Promise.all(asked.map((n) => app.request(quotes, n)));
    expect(replies).toEqual(asked.map((n) => ({ price: BigInt(n), until: new Date(n) })));
    expect(await app.admin.requests()).toEqual({ pending: 0, lateReplies: 0 });
  });

  it.each([undefined, null, '', 0, false, Buffer.alloc(0)])('is answered by a result of %o', async (result) => {
    const app = await start(beanOn(input, () => result));
    expect(await app.request(input, 1)).toStrictEqual(result);
  });

  it('is answered only by the attempt that commits', async () => {
    const app = await start(
      beanOn(input, (_body, { message, setRollbackOnly }) => {
        if (!message.redelivered) setRollbackOnly();
        return message.deliveryCount;
      }),
    );
    expect(await app.request(input, 1)).toBe(2);
  });

  it('expires after 30 seconds by default', async () => {
    const app = await start(beanOn(input, (_body, { message }) => Number(message.expiration) - message.timestamp));
    expect(await app.request(input, 1)).toBe(30_000);
  });

  it('leaves at once from inside a transaction, and stays sent when that rolls back', async () => {
    const replies: unknown[] = [];
    const caller = beanOn(input, async (_body, { request }) => {
      replies.push(await request(output, 'ping', patient));
      throw new BusinessError('no');
    });
    const app = await start(
      caller,
      beanOn(output, () => 'pong'),
    );
    await app.send(input, 1);
    await messagesIn(app, 'in.errors', 1);
    expect(replies).toEqual(['pong']);
  });

  it('times out, and says what to check', async () => {
    const app = await start();
    const error = withCode('REQUEST_TIMEOUT', 'queue "in": no reply came in 20ms');
    await expect(app.request(input, 1, { timeout: 20 })).rejects.toMatchObject(error);
  });

  it("ends with its signal's reason, and drops the reply that comes later", async () => {
    const [running, finish] = [gate(), gate()];
    const app = await start(beanOn(input, () => Promise.all([running.open(), finish.opened]).then(() => 1)));
    const controller = new AbortController();
    const request = app.request(input, 1, { ...patient, signal: controller.signal });
    await running.opened;
    controller.abort('gone');
    await expect(request).rejects.toBe('gone');
    finish.open();
    await eventually(async () => expect(await app.admin.requests()).toEqual({ pending: 0, lateReplies: 1 }));
  });

  it('is not sent with a signal that is already aborted', async () => {
    const app = await start();
    await expect(app.request(input, 1, { signal: AbortSignal.abort('gone') })).rejects.toBe('gone');
    expect(await bodiesIn(app, input)).toEqual([]);
  });

  it('leaves no listener on its signal, however it ends', async () => {
    const app = await start(beanOn(input, (ok) => ok || Promise.reject(new BusinessError('no'))));
    const { signal } = new AbortController();
    const calls = [true, false].map((ok) => app.request(input, ok, { signal }));
    await Promise.allSettled([...calls, app.request(output, 1, { signal, timeout: 1 })]);
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });

  it('rejects with the BusinessError of its handler, and is parked', async () => {
    const app = await start(beanOn(input, throwing(new BusinessError('no stock', { code: 'STOCK' }))));
    const error = await app.request(input, 1, patient).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(BusinessError);
    expect(error).toMatchObject({ message: 'no stock', code: 'STOCK' });
    expect(await messagesIn(app, 'in.errors', 1)).toMatchObject([{ body: 1 }]);
  });

  it("rejects when the sender's or the receiver's schema refuses its body", async () => {
    const app = await start(beanOn(quotes, () => {}));
    const refused = withCode('INVALID_BODY', 'expected number');
    await expect(app.request(quotes, 'one' as never)).rejects.toMatchObject({ name: 'BeanpostError', ...refused });
    const unchecked = app.request(queue('quotes'), 'true', patient);
    await expect(unchecked).rejects.toMatchObject({ name: 'BusinessError', ...refused });
  });

  it("rejects when the caller's schema refuses the reply", async () => {
    const app = await start(beanOn(queue('quotes'), () => ({ price: 'free' })));
    await expect(app.request(quotes, 1, patient)).rejects.toMatchObject(withCode('INVALID_BODY', 'reply.price'));
  });

  it('rejects as soon as its last attempt fails, even if failures are discarded', async () => {
    const app = await start(beanOn(input, throwing(new Error('down')), { errorDestination: 'discard' }));
    const error = withCode('REQUEST_FAILED', 'after 3 attempts: down');
    await expect(app.request(input, 1, patient)).rejects.toMatchObject(error);
  });

  it('treats a reply that cannot be encoded as a limited failure, whose sends never leave', async () => {
    const app = await start(
      beanOn(input, (_body, { send }) => {
        send(output, 1);
        return { index: new Map() };
      }),
    );
    const error = withCode('REQUEST_FAILED', 'reply.index is a Map');
    await expect(app.request(input, 1, patient)).rejects.toMatchObject(error);
    expect(await messagesIn(app, 'in.errors', 1)).toMatchObject([{ failure: { attempts: 3 } }]);
    expect(await bodiesIn(app, output)).toEqual([]);
  });

  it('rejects when the broker refuses it or its reply queue, and works again afterwards', async () => {
    const provider = beforeCommits((await under.setUp())(), (bodies) => {
      if (bodies.includes('refused')) throw new Error('no commit');
    });
    const app = await startApp({ provider, beans: [beanOn(input, (body) => body)] });
    const consume = provider.consume;
    provider.consume = throwing(new Error('no consumer'));
    await expect(app.request(input, 1, patient)).rejects.toThrow('no consumer');
    provider.consume = consume;
    await expect(app.request(input, 'refused', patient)).rejects.toThrow('no commit');
    expect(await app.request(input, 2)).toBe(2);
  });

  it('rejects on stop, and its reply is neither retried nor given to a caller after the restart', async () => {
    const restart = await under.setUp();
    const first = await startApp({ provider: restart() });
    const abandoned = first.request(input, 'old', { ...patient, id: 'same' }).catch((error) => error);
    await messagesIn(first, input, 1);
    await first.stop();
    expect(await abandoned).toMatchObject(withCode('STOPPED'));
    const [handled, asked] = [[] as unknown[], gate()];
    const echo = beanOn(input, (body) => asked.opened.then(() => handled.push(body) && body));
    const app = await startApp({ provider: restart(), beans: [echo] });
    const request = app.request(input, 'new', { id: 'same' });
    asked.open();
    expect(await request).toBe('new');
    await drained(app, input);
    expect(handled).toEqual(['old', 'new']);
  });

  it('can be a plain send with replyTo, whose reply carries the correlation id or else the id', async () => {
    const app = await start(beanOn(input, (body) => ({ echo: body })));
    await app.send(input, 1, { replyTo: output, correlationId: 'c' });
    const id = await app.send(input, 2, { replyTo: output });
    expect(await messagesIn(app, output, 2)).toMatchObject([
      { body: { echo: 1 }, correlationId: 'c' },
      { body: { echo: 2 }, correlationId: id },
    ]);
  });

  it('can name a topic as its replyTo before anything has been published there', async () => {
    const app = await start(beanOn(input, () => 'reply'));
    const sending = app.send(input, 1, { replyTo: bids });
    if (!builtInProviders.includes(under)) return expect(sending).rejects.toMatchObject({ code: 'UNSUPPORTED' });
    await sending;
    await drained(app, input);
    expect((await app.admin.stats(bids)).kind).toBe('topic');
  });

  it('gathers replies and failures until the count is reached', async () => {
    const app = await start(
      beanOn(bids, () => 5, { subscription: 'a' }),
      beanOn(bids, () => 7, { subscription: 'b' }),
      beanOn(bids, throwing(new BusinessError('closed')), { subscription: 'c' }),
      beanOn(bids, () => {}, { subscription: 'silent' }),
    );
    const { replies, failures } = await app.gather(bids, 1, { ...patient, count: 3 });
    expect(replies.sort()).toEqual([5, 7]);
    expect(failures).toMatchObject([{ name: 'BusinessError', message: 'closed' }]);
  });

  it('gathers what has come by the deadline, which may be nothing', async () => {
    const app = await start(beanOn(bids, () => 5, { subscription: 'a' }));
    expect(await app.gather(topic('unheard'), 1, { timeout: 10 })).toEqual({ replies: [], failures: [] });
    await eventually(async () => {
      expect(await app.gather(bids, 1, { timeout: 200, count: 2 })).toEqual({ replies: [5], failures: [] });
    });
  });

  it('says which of request and gather fits a destination', async () => {
    const app = await start();
    const error = withCode('INVALID_OPTION', 'use request() on a queue, and gather() on a topic');
    await expect(app.request(bids as never, 1 as never)).rejects.toMatchObject(error);
    await expect(app.gather(input as never, 1 as never)).rejects.toMatchObject(error);
  });
});
