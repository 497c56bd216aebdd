import { type Context, createApp, MessageDriven, Producer, queue, Service } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, fail, range, rejectionOf } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { providersAndStores } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';

const jobs = queue('jobs');
const out = queue('out');

describe.each(providersAndStores)('stopping on $name', ({ setUp }) => {
  it('lets running handlers commit, starts no others, charges them nothing, and closes services last', async () => {
    const provider = await setUp();
    const finish = gate();
    const events: string[] = [];
    @Service({ inject: [Producer] })
    class Database {
      constructor(readonly producer: Producer) {}
      async preDestroy() {
        events.push('closed');
        await this.producer.send(queue('farewells'), 'bye');
      }
    }
    @MessageDriven(jobs, { inject: [Database], concurrency: 5 })
    class Job {
      constructor(readonly database: Database) {}
      async onMessage(body: unknown, ctx: Context) {
        events.push('started');
        await finish.opened;
        await this.database.producer.send(out, body);
        events.push(ctx.signal.aborted ? 'aborted' : 'finished');
      }
    }
    const app = await startApp({ provider: provider(), beans: [Job] });
    await Promise.all(range(25).map((n) => app.send(jobs, n)));
    await eventually(() => expect(events).toHaveLength(5));
    const stopping = app.stop();
    setImmediate(finish.open);
    expect(await stopping).toEqual({ unfinished: [] });
    expect(events).toEqual([...Array(5).fill('started'), ...Array(5).fill('finished'), 'closed']);

    const failing = beanOn(jobs, { redelivery: { attempts: 1 } }, () => fail());
    const next = await startApp({ provider: provider(), beans: [failing] });
    await Promise.all([messagesIn(next, out, 5), messagesIn(next, 'farewells', 1)]);
    const parked = await messagesIn(next, 'jobs.errors', 20);
    expect(parked.map(({ failure }) => [failure?.reason, failure?.attempts])).toEqual(Array(20).fill(['error', 1]));
  });

  it('signals a handler only at the deadline, names it, rolls it back and charges it nothing', async () => {
    const provider = await setUp();
    const started = gate<AbortSignal>();
    const settings = { redelivery: { attempts: 1 } };
    const hung = beanOn(jobs, settings, (_, ctx) => {
      ctx.send(out, 'never');
      started.open(ctx.signal);
      return gate().opened;
    });
    const app = await startApp({ provider: provider(), beans: [hung] });
    const messageId = await app.send(jobs, 1);
    const signal = await started.opened;
    const aborted = gate<number>();
    signal.addEventListener('abort', () => aborted.open(performance.now()));
    const began = performance.now();
    expect(await app.stop({ timeout: 50 })).toMatchObject({
      unfinished: [{ bean: 'Worker', destination: 'jobs', messageId }],
    });
    expect((await aborted.opened) - began).toBeGreaterThanOrEqual(50);
    expect(signal.reason).toMatchObject({ code: 'STOPPED' });

    const failing = beanOn(jobs, settings, (_, ctx) => fail(new Error(`redelivered: ${ctx.message.redelivered}`)));
    const next = await startApp({ provider: provider(), beans: [failing] });
    expect(await messagesIn(next, 'jobs.errors', 1)).toMatchObject([
      { failure: { attempts: 1, error: { message: 'redelivered: true' } } },
    ]);
    await messagesIn(next, out, 0);
  });

  it("serves a running handler's requests, to any depth, and rejects other requests", async () => {
    const provider = await setUp();
    const [prices, rates] = [queue('prices'), queue('rates')];
    const [started, finish] = [gate(), gate()];
    const beans = [
      beanOn(rates, {}, () => 'rate'),
      beanOn(prices, {}, async (_, ctx) => `price at ${await ctx.request(rates, 1)}`),
      beanOn(jobs, {}, async (_, ctx) => {
        started.open();
        await finish.opened;
        ctx.send(out, await ctx.request(prices, 1));
      }),
    ];
    const app = await startApp({ provider: provider(), beans });
    const pending = rejectionOf(app.request(queue('unread'), 1));
    await app.send(jobs, 1);
    await started.opened;
    const stopping = app.stop();
    expect(await pending).toMatchObject({ code: 'STOPPED' });
    await expect(app.request(rates, 1)).rejects.toMatchObject({ code: 'STOPPED' });
    finish.open();
    expect(await stopping).toEqual({ unfinished: [] });
    expect(await messagesIn(await startApp({ provider: provider() }), out, 1)).toMatchObject([
      { body: 'price at rate' },
    ]);
  });

  it('follows `await using`, and stores the sends that nobody awaited', async () => {
    const provider = await setUp();
    const app = createApp({ provider: provider(), logger: false });
    {
      await using used = app;
      await used.start();
      for (const n of range(10)) used.send(out, n);
    }
    await expect(app.send(out, 'late')).rejects.toMatchObject({ code: 'NOT_RUNNING' });
    await messagesIn(await startApp({ provider: provider() }), out, 10);
  });

  it('one bean lets its handler finish and its queue collect, and it can be added again', async () => {
    const finish = gate();
    const seen: unknown[] = [];
    const bean = beanOn(jobs, {}, (body) => seen.push(body) && finish.opened);
    const app = await startApp({ provider: (await setUp())(), beans: [beanOn(out, {}, () => 'still here')] });
    await app.addBean(bean);
    await app.send(jobs, 'first');
    await eventually(() => expect(seen).toEqual(['first']));
    const removing = app.removeBean(bean);
    await app.send(jobs, 'second');
    finish.open();
    expect(await removing).toEqual({ unfinished: [] });
    expect(await messagesIn(app, jobs, 1)).toMatchObject([{ body: 'second' }]);
    expect(await app.request(out, 1)).toBe('still here');
    await app.addBean({ bean, concurrency: 2 });
    await drained(app, jobs);
    expect(seen).toEqual(['first', 'second']);
  });

  it('one bean at its deadline hands the message to another', async () => {
    const [started, taken] = [gate(), gate<unknown>()];
    const hung = beanOn(jobs, { redelivery: { attempts: 1 } }, () => {
      started.open();
      return gate().opened;
    });
    const app = await startApp({ provider: (await setUp())(), beans: [hung] });
    await app.send(jobs, 'work');
    await started.opened;
    await app.addBean(beanOn(jobs, { redelivery: { attempts: 1 } }, taken.open));
    expect((await app.removeBean(hung, { timeout: 0 })).unfinished).toHaveLength(1);
    expect(await taken.opened).toBe('work');
  });
});
