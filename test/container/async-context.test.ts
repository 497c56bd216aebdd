import { AsyncLocalStorage } from 'node:async_hooks';
import { type Context, MessageDriven, Producer, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { providersAndStores } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';
import { beanOn, fail, range } from './support.js';

const jobs = queue('jobs');
const out = queue('out');

describe.each(providersAndStores)('async context on $name', ({ setUp }) => {
  const newProvider = async () => (await setUp())();

  it("reaches no handler or hook from the app's starter, a sender or an earlier message", async () => {
    const storage = new AsyncLocalStorage<unknown>();
    const inherited = new Set<unknown>();
    const kept = new Map<unknown, unknown>();
    @MessageDriven(jobs, { concurrency: 4, redelivery: { delay: 1 } })
    class Job {
      postConstruct() {
        inherited.add(storage.getStore());
        storage.enterWith('postConstruct');
      }
      async onMessage(body: unknown, ctx: Context) {
        inherited.add(storage.getStore());
        storage.enterWith(body);
        await new Promise(setImmediate);
        if (body === 3 && !ctx.message.redelivered) fail();
        kept.set(body, storage.getStore());
      }
      preDestroy() {
        inherited.add(storage.getStore());
      }
    }
    const provider = await newProvider();
    const app = await storage.run('starter', () => startApp({ provider, beans: [Job] }));
    await storage.run('sender', () => Promise.all(range(40).map((n) => app.send(jobs, n))));
    await eventually(() => expect(kept.size).toBe(40));
    await storage.run('stopper', () => app.stop());
    expect([...inherited]).toEqual([undefined]);
    expect([...kept].filter(([body, store]) => body !== store)).toEqual([]);
  });

  it("keeps each of many overlapping handlers in its own message's transaction", async () => {
    const together = gate();
    let running = 0;
    @MessageDriven(jobs, { inject: [Producer], concurrency: 10, redelivery: { attempts: 1 } })
    class Job {
      constructor(readonly producer: Producer) {}
      async onMessage(body: unknown) {
        if (++running === 10) together.open();
        await together.opened;
        await this.producer.send(out, body);
        await new Promise(setImmediate);
        if ((body as number) % 2) fail();
      }
    }
    const app = await startApp({ provider: await newProvider(), beans: [Job] });
    await Promise.all(range(10).map((n) => app.send(jobs, n)));
    await messagesIn(app, 'jobs.errors', 5);
    await drained(app, jobs);
    expect((await messagesIn(app, out, 5)).map(({ body }) => body).sort()).toEqual([0, 2, 4, 6, 8]);
  });

  it('keeps a bean out of the transaction in which it was added', async () => {
    const app = await startApp({ provider: await newProvider() });
    const bean = beanOn(jobs, { transaction: 'none' }, (body) => app.send(out, body));
    const adding = app.transaction(async () => {
      await app.addBean(bean);
      await app.request(jobs, 'kept');
      fail();
    });
    await expect(adding).rejects.toThrow('broken');
    expect(await messagesIn(app, out, 1)).toMatchObject([{ body: 'kept' }]);
  });
});
