import { MessageDriven, queue, Service, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { beanOn, fail } from '../container/support.js';
import { messagesIn, startApp } from '../support/apps.js';
import { builtInProviders, fileProvider } from '../support/providers.js';

const orders = queue('orders', {
  schema: z.object({ customer: z.string() }),
  unitOfOrder: ({ customer }) => customer,
  quota: { messages: 2, wait: 0 },
});

describe('a send through a bare queue(name)', () => {
  it("takes the known destination's unit of order", async () => {
    const app = await startApp({ destinations: [orders] });
    await app.send(queue('orders'), { customer: 'ada' });
    expect(await messagesIn(app, orders, 1)).toMatchObject([{ unitOfOrder: 'ada' }]);
  });

  it.each(builtInProviders)('never overwrites the settings stored in $name', async ({ setUp }) => {
    const provider = await setUp();
    await (await startApp({ provider: provider(), destinations: [orders] })).stop();
    for (const customer of ['ada', 'bob']) {
      const app = await startApp({ provider: provider() });
      await app.send(queue('orders'), { customer });
      await app.stop();
    }
    const app = await startApp({ provider: provider() });
    await expect(app.send(queue('orders'), { customer: 'cy' })).rejects.toMatchObject({ code: 'QUOTA_EXCEEDED' });
  });
});

describe('a send that disagrees with the known destination', () => {
  it.each([
    [
      'its settings',
      queue('orders', { unitOfOrder: true, quota: { messages: 3, wait: 0 } }),
      'different settings (quota)',
    ],
    ['its kind', topic('orders'), 'both a queue and a topic'],
  ])('is refused for %s', async (_, other, text) => {
    const app = await startApp({ destinations: [orders] });
    await expect(app.send(other, { customer: 'ada' })).rejects.toMatchObject({
      code: 'DESTINATION_CONFLICT',
      message: expect.stringContaining(text),
    });
    await messagesIn(app, orders, 0);
  });
});

describe('error destinations', () => {
  it('that form a loop are refused at the start', async () => {
    const beans = ['ab', 'bc', 'ca'].map(([from = '', to]) => beanOn(queue(from), { errorDestination: to }, () => {}));
    await expect(startApp({ beans })).rejects.toMatchObject({
      code: 'INVALID_OPTION',
      message: expect.stringContaining('would loop'),
    });
    expect((await startApp({ beans: beans.slice(0, 2) })).health().status).toBe('up');
  });
});

describe('a bean that could not be added', () => {
  it('leaves no subscription to collect messages', async () => {
    const news = topic('news');
    @Service()
    class Broken {
      postConstruct() {
        fail();
      }
    }
    @MessageDriven(news, { subscription: 'reader', inject: [Broken] })
    class Reader {
      constructor(readonly broken: Broken) {}
      onMessage() {}
    }
    const app = await startApp();
    await expect(app.addBean(Reader)).rejects.toThrow('broken');
    await app.send(news, 1);
    expect(await app.admin.stats(news)).toMatchObject({ subscriptions: [], current: 0 });
  });
});

describe('the id of a message', () => {
  it('is forgotten at a restart only if the message was not persistent', async () => {
    const provider = await fileProvider.setUp();
    const jobs = queue('jobs');
    const first = await startApp({ provider: provider() });
    await first.send(jobs, 'kept', { id: 'a' });
    for (const body of ['lost', 'repeat']) await first.send(jobs, body, { id: 'b', persistent: false });
    await messagesIn(first, jobs, 2);
    await first.stop();
    const second = await startApp({ provider: provider() });
    await second.send(jobs, 'repeat', { id: 'a' });
    await second.send(jobs, 'sent again', { id: 'b', persistent: false });
    expect(await messagesIn(second, jobs, 2)).toMatchObject([{ body: 'kept' }, { body: 'sent again' }]);
  });
});
