import { queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, range } from '../container/support.js';
import { messagesIn, startApp } from '../support/apps.js';
import { builtInProviders } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';

const [jobs, prices, out] = [queue('jobs'), queue('prices'), queue('out')];

describe.each(builtInProviders)('a responder on $name', ({ setUp }) => {
  it('can be removed while other beans keep calling it', async () => {
    let answered = 0;
    const responder = beanOn(prices, {}, async () => {
      await new Promise(setImmediate);
      return ++answered;
    });
    const caller = beanOn(jobs, { concurrency: 4 }, async (_, ctx) => {
      for (;;) await ctx.request(prices, 1, { timeout: '1h' });
    });
    const app = await startApp({ provider: (await setUp())(), beans: [responder, caller] });
    for (const n of range(4)) await app.send(jobs, n);
    await eventually(() => expect(answered).toBeGreaterThan(20));
    expect(await app.removeBean(responder, { timeout: '1h' })).toEqual({ unfinished: [] });
    await messagesIn(app, prices, 4);
  });

  it('answers a running handler during a stop, without running the backlog ahead of its request', async () => {
    const provider = await setUp();
    const [started, finish] = [gate(), gate()];
    const handled: unknown[] = [];
    const responder = beanOn(prices, {}, async (body) => {
      handled.push(body);
      await finish.opened;
      return 'price';
    });
    const caller = beanOn(jobs, {}, async (_, ctx) => {
      started.open();
      await finish.opened;
      ctx.send(out, await ctx.request(prices, 'awaited'));
    });
    const app = await startApp({ provider: provider(), beans: [responder, caller] });
    await Promise.all(range(50).map((n) => app.send(prices, n)));
    await app.send(jobs, 1);
    await started.opened;
    const stopping = app.stop({ timeout: '1h' });
    setImmediate(finish.open);
    expect(await stopping).toEqual({ unfinished: [] });
    expect(handled).toEqual([0, 'awaited']);
    const next = await startApp({ provider: provider() });
    expect(await messagesIn(next, out, 1)).toMatchObject([{ body: 'price' }]);
    const backlog = await messagesIn(next, prices, 49);
    expect(backlog.map(({ body, redelivered }) => [body, redelivered])).toEqual(range(49).map((n) => [n + 1, false]));
  });
});
