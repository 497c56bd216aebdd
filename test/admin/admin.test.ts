import { BusinessError, createApp, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { beanOn, beforeCommits, bodiesIn, input, output, withCode } from '../session/fixtures.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { builtInProviders, providers } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';

const range = (length: number) => Array.from({ length }, (_, index) => index);
const refuse = () => Promise.reject(new BusinessError('no'));
const news = topic('news');

describe.each(providers)('app.admin on $name', (under) => {
  const start = async (...beans: ReturnType<typeof beanOn>[]) => startApp({ provider: (await under.setUp())(), beans });

  it('browses page by page, oldest first', async () => {
    const app = await start();
    await app.transaction(({ send }) => range(25).map((n) => send(input, n)));
    const pages: unknown[][] = [];
    let cursor: string | undefined;
    do {
      const page = await app.admin.browse('in', { limit: 10, cursor });
      pages.push(page.messages.map(({ body }) => body));
      cursor = page.cursor;
    } while (cursor);
    expect(pages.flat()).toEqual(range(25));
    expect(Math.max(...pages.map((page) => page.length))).toBe(10);
  });

  it('decodes bodies by their destination, also when parked, and gives the bytes as sent', async () => {
    const dated = queue('dated', { schema: z.object({ at: z.date() }) });
    const app = await start(beanOn(dated, refuse));
    await app.send(dated, { at: new Date(0) });
    await messagesIn(app, 'dated.errors', 1);
    await app.send(queue('dated'), '{broken');
    expect(await messagesIn(app, 'dated.errors', 2)).toMatchObject([
      { body: { at: new Date(0) }, bytes: Buffer.from('{"at":"1970-01-01T00:00:00.000Z"}') },
      { body: '{broken', bytes: Buffer.from('{broken'), failure: { reason: 'invalid' } },
    ]);
  });

  it('replays a parked message to the subscriber that failed, with fresh attempts and no expiry', async () => {
    const runs: unknown[] = [];
    const healthy: unknown[] = [];
    const failing = beanOn(
      news,
      (_body, { message: { id, expiration, failure } }) => {
        if (runs.push({ id, expires: expiration !== undefined, failure }) < 6) throw new Error('down');
      },
      { subscription: 'failing' },
    );
    const app = await start(
      failing,
      beanOn(news, (body) => void healthy.push(body), { subscription: 'healthy' }),
    );
    const id = await app.send(news, 1, { timeToLive: '1h' });
    await messagesIn(app, 'news.failing.errors', 1);
    expect(await app.admin.replay('news.failing.errors')).toBe(1);
    await eventually(() => expect(runs).toHaveLength(6));
    await drained(app, news);
    expect(runs.slice(3)).toEqual(Array(3).fill({ id, expires: false, failure: undefined }));
    expect([healthy, await bodiesIn(app, 'news.failing.errors')]).toEqual([[1], []]);
  });

  it('replays an expired message by its id, and leaves the others', async () => {
    const app = await start();
    for (const id of 'ab') await app.send(input, id, { id, timeToLive: 1 });
    await messagesIn(app, 'in.expired', 2);
    expect(await app.admin.replay('in.expired', { id: 'b' })).toBe(1);
    expect([await bodiesIn(app, input), await bodiesIn(app, 'in.expired')]).toEqual([['b'], ['a']]);
  });

  it('replays each message once, even when they all fail again meanwhile', async () => {
    let runs = 0;
    const app = await start(beanOn(input, () => ++runs && refuse(), { concurrency: 64 }));
    await app.transaction(({ send }) => range(2100).map((n) => send(input, n)));
    await messagesIn(app, 'in.errors', 2100);
    expect(await app.admin.replay('in.errors')).toBe(2100);
    await eventually(async () => expect([runs, (await app.admin.stats('in.errors')).current]).toEqual([4200, 2100]));
    await drained(app, input);
    expect(runs).toBe(4200);
  });

  it('leaves a message alone if it was never parked', async () => {
    const app = await start();
    await app.send(input, 1);
    expect(await app.admin.replay(input)).toBe(0);
    expect(await bodiesIn(app, input)).toEqual([1]);
  });

  it('loses nothing when a replay cannot be committed', async () => {
    let down = false;
    const provider = beforeCommits((await under.setUp())(), (bodies) => {
      if (down && bodies.length > 0) throw new Error('down');
    });
    const app = await startApp({ provider, beans: [beanOn(input, refuse)] });
    await app.send(input, 1);
    await messagesIn(app, 'in.errors', 1);
    down = true;
    await expect(app.admin.replay('in.errors')).rejects.toThrow('down');
    down = false;
    expect(await app.admin.replay('in.errors')).toBe(1);
  });

  it('purges one message by its id, or all of them, for good', async () => {
    const restart = await under.setUp();
    const app = await startApp({ provider: restart() });
    await app.transaction(({ send }) => range(1100).map((n) => send(input, n, { id: `m${n}` })));
    expect(await app.admin.purge(input, { id: 'm1099' })).toBe(1);
    expect(await app.admin.purge(input, { id: 'm1099' })).toBe(0);
    expect(await app.admin.purge('in')).toBe(1099);
    await app.stop();
    expect(await bodiesIn(await startApp({ provider: restart() }), input)).toEqual([]);
  });

  it.each(['stats', 'browse', 'replay', 'purge'] as const)('%s refuses an unknown name, with a hint', async (call) => {
    const app = await start(beanOn(queue('orders'), () => {}));
    const error = withCode('UNKNOWN_DESTINATION', 'did you mean "orders"?');
    await expect(app.admin[call]('ordrs')).rejects.toMatchObject(error);
  });

  it('takes a destination or an error queue that has had no message as empty', async () => {
    const app = await start(beanOn(input, () => {}));
    for (const unused of [output, 'in.errors', 'in.expired']) {
      expect(await app.admin.stats(unused)).toMatchObject({ kind: 'queue', current: 0, total: 0 });
      expect(await app.admin.browse(unused)).toEqual({ messages: [], cursor: undefined });
      expect([await app.admin.replay(unused), await app.admin.purge(unused)]).toEqual([0, 0]);
    }
  });

  it('points to the subscriptions when asked to browse or purge a topic', async () => {
    const app = await start(beanOn(news, () => {}, { subscription: 'a' }));
    await expect(app.admin.browse(news)).rejects.toThrow('news.<subscription>');
    await expect(app.admin.purge(news)).rejects.toThrow('news.<subscription>');
  });

  it('refuses bad options rather than act on every message', async () => {
    const app = await start();
    await app.send(input, 1);
    for (const call of [
      () => app.admin.purge(input, { ids: ['a'] } as never),
      () => app.admin.purge(input, 'a' as never),
      () => app.admin.purge(input, { id: '' }),
      () => app.admin.browse(input, { limit: 0 }),
      () => app.admin.browse(input, { cursor: 'nonsense' }),
    ]) {
      await expect(call()).rejects.toMatchObject(withCode('INVALID_OPTION'));
    }
    expect(await bodiesIn(app, input)).toEqual([1]);
  });
});

describe.each(builtInProviders)('app.admin on the built-in $name broker', (under) => {
  /** One message is running, one is delayed and two are waiting. */
  async function startBusy() {
    const [running, finish] = [gate(), gate()];
    const handled: unknown[] = [];
    const bean = beanOn(input, (body, { message }) => {
      handled.push([Buffer.from(body as string).toString(), message.deliveryCount]);
      running.open();
      return finish.opened;
    });
    const app = await startApp({ provider: (await under.setUp())(), beans: [bean] });
    await app.send(input, 'a');
    await running.opened;
    await app.send(input, 'bb', { delay: '1h' });
    for (const body of ['c', 'd']) await app.send(input, Buffer.from(body));
    return { app, handled, finish };
  }

  it('counts waiting, pending and all messages, with their bytes and consumers', async () => {
    const { app, finish } = await startBusy();
    const stats = {
      kind: 'queue',
      current: 2,
      pending: 2,
      total: 4,
      bytes: 5,
      pendingBytes: 3,
      totalBytes: 5,
      consumers: 1,
      subscriptions: [],
      paused: [],
      oldestAge: expect.any(Number),
    };
    expect(await app.admin.stats(input)).toEqual(stats);
    finish.open();
    await eventually(async () => {
      expect(await app.admin.stats('in')).toEqual({ ...stats, current: 0, pending: 1, bytes: 2, pendingBytes: 2 });
    });
  });

  it('sums a topic over its subscriptions', async () => {
    const beans = ['a', 'b'].map((subscription) => beanOn(news, () => {}, { subscription }));
    const app = await startApp({ provider: (await under.setUp())(), beans });
    for (const bean of beans) await app.removeBean(bean);
    await app.send(news, 'x');
    const subscriptions = ['news.a', 'news.b'];
    expect(await app.admin.stats(news)).toMatchObject({ kind: 'topic', current: 2, total: 1, subscriptions });
    expect(await app.admin.stats('news.a')).toMatchObject({ kind: 'subscription', current: 1, consumers: 0 });
  });

  it('browses running and delayed messages too, and changes nothing', async () => {
    const { app, handled, finish } = await startBusy();
    const { messages } = await app.admin.browse(input);
    expect(messages.map(({ bytes }) => String(bytes))).toEqual(['a', 'bb', 'c', 'd']);
    for (const { bytes, body } of messages) for (const each of [bytes, body]) if (Buffer.isBuffer(each)) each.fill(0);
    finish.open();
    await eventually(() => expect(handled).toEqual([...'acd'].map((body) => [body, 1])));
  });

  it('keeps a cursor valid when the messages before it have gone', async () => {
    const app = await startApp({ provider: (await under.setUp())() });
    for (const id of 'abcd') await app.send(input, id, { id });
    const { cursor } = await app.admin.browse(input, { limit: 2 });
    for (const id of 'ab') await app.admin.purge(input, { id });
    const page = await app.admin.browse(input, { limit: 2, cursor });
    expect(page).toMatchObject({ messages: [{ body: 'c' }, { body: 'd' }], cursor: undefined });
  });

  it('purges waiting and delayed messages, and spares the one that is running', async () => {
    const { app, handled, finish } = await startBusy();
    expect(await app.admin.purge(input)).toBe(3);
    expect(await bodiesIn(app, input)).toEqual(['a']);
    finish.open();
    await drained(app, input);
    expect(handled).toEqual([['a', 1]]);
  });

  it('keeps a parked message whose non-durable subscription has ended', async () => {
    const bean = beanOn(news, refuse, { durable: false });
    const app = await startApp({ provider: (await under.setUp())(), beans: [bean] });
    await app.send(news, 1);
    await messagesIn(app, 'news.errors', 1);
    await app.removeBean(bean);
    expect(await app.admin.replay('news.errors')).toBe(0);
    expect(await bodiesIn(app, 'news.errors')).toEqual([1]);
  });
});

it('rejects admin calls before the app has started', async () => {
  await expect(createApp().admin.stats(input)).rejects.toMatchObject(withCode('NOT_RUNNING'));
});
