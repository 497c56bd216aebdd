import { readdirSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { BusinessError, bridge, builtIn, errorsOf, MessageDriven, Producer, queue, Service } from 'beanpost';
import { replier } from 'beanpost/testing';
import { Container, preDestroy } from 'inversify';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import { tempFolder } from '../support/folders.js';
import { bean, done, fail, news, prices, started, testApp, work } from './support.js';

describe('sent', () => {
  it('has fresh, decoded copies of what was committed, also after the stop', async () => {
    const dated = queue('dated', { schema: z.object({ at: z.date() }) });
    const app = await started({ beans: [bean(dated, () => {})] });
    await app.send(dated, { at: new Date(5) });
    await app.stop();
    app.sent(dated)[0].at = new Date(6);
    expect([app.sent(dated), app.sent(done)]).toEqual([[{ at: new Date(5) }], []]);
  });

  it('leaves out rollbacks, retries and repeats that were dropped', async () => {
    const handle = (item, ctx) => {
      ctx.send(done, item);
      if (!ctx.message.redelivered) ctx.setRollbackOnly();
    };
    const app = await started({ beans: [bean(work, handle)] });
    await Promise.all(['a', 'b'].map((item) => app.send(work, item, { id: 'one' })));
    await app.send(work, 'c', { id: 'one' });
    await app.send(news, 'brief', { id: 'one', persistent: false });
    await app.settled();
    expect(app.sent(done)).toEqual([]);
    await app.advance('1s');
    expect([app.sent(work), app.sent(done), app.sent(news)]).toEqual([['a'], ['a'], ['brief']]);
  });

  it('has requests, and the parts of a unit of work singly', async () => {
    const parts = queue('parts', { schema: z.number(), unitOfWork: true });
    const app = await started({ beans: [replier(prices, () => 1), bean(parts, () => {})] });
    await app.request(prices, 'tea');
    for (const sequence of [1, 2])
      await app.send(parts, sequence, { unitOfWork: { name: 'u', sequence, last: sequence === 2 } });
    await app.settled();
    expect([app.sent(prices), app.sent(parts)]).toEqual([['tea'], [1, 2]]);
  });
});

describe('parked', () => {
  it("finds what failed in a topic's subscriptions, wherever it went, once", async () => {
    const refuse = fail(new BusinessError('no'));
    const app = await started({
      beans: [
        bean(news, refuse, { subscription: 'desk' }),
        bean(news, refuse, { durable: false, errorDestination: 'bin' }),
        bean(errorsOf(news, { subscription: 'desk' }), refuse),
      ],
    });
    await app.send(news, 'a');
    await app.settled();
    const parked = { body: 'a', failure: { reason: 'business', error: { message: 'no' } } };
    expect(app.parked(news)).toMatchObject([parked, parked]);
  });

  it('shows a body that is not valid', async () => {
    const app = await started({ beans: [bean(work, () => {})] });
    await app.send(queue('work'), 5);
    await app.settled();
    expect(app.parked(work)).toMatchObject([{ body: 5, failure: { reason: 'invalid' } }]);
  });
});

describe('providers', () => {
  it('are all in memory, and no file is made', async () => {
    const folder = tempFolder();
    vi.stubEnv('BEANPOST_URL', `file:${folder}/variable`);
    onTestFinished(() => void vi.unstubAllEnvs());
    const choices = [
      undefined,
      'amqp://a.invalid',
      ['amqps://b.invalid', 'amqps://c.invalid'],
      'postgres://d.invalid/x',
      'ws://e.invalid',
      `file:${folder}/url`,
      builtIn({ store: `file:${folder}/object` }),
    ];
    const places = choices.map((provider) => queue('place', { provider }));
    const app = await started({
      beans: places.map((place) => bean(place, (n, ctx) => void ctx.send(done, `${n}`))),
      http: { port: 0, tokenFile: `${folder}/token` },
      messageLog: { file: `${folder}/log` },
    });
    for (const [index, place] of places.entries()) await app.send(place, index);
    await app.settled();
    expect(places.map((place) => app.sent(place))).toEqual(places.map((_, index) => [index]));
    expect(app.sent(done)).toHaveLength(places.length);
    expect(readdirSync(folder)).toEqual([]);
  });

  it('are one where their URLs are equal, and a bridge carries requests between two', async () => {
    const [home, far] = ['amqp://home.invalid', 'amqp://far.invalid'];
    const app = await started({
      provider: home,
      beans: [replier(prices, (item) => item.length, { provider: far })],
      bridges: [bridge({ from: { destination: prices, provider: home }, to: { destination: prices, provider: far } })],
    });
    expect(await app.request(prices, 'tea')).toBe(3);
    expect([app.sent(prices), app.sent(prices, { provider: far })]).toEqual([['tea'], ['tea']]);
  });
});

describe('stand-ins', () => {
  class Stock {
    count() {
      return 'real';
    }
  }
  class Clerk {
    constructor(
      private readonly stock: Stock,
      private readonly producer: Producer,
    ) {}
    report() {
      return this.producer.send(done, this.stock.count());
    }
  }
  class Counter {
    constructor(private readonly clerk: Clerk) {}
    onMessage() {
      void this.clerk.report();
    }
  }
  Service({ inject: [Stock, Producer] })(Clerk);
  MessageDriven(work, { inject: [Clerk] })(Counter);

  async function countWith(container: Container | undefined, count?: string) {
    await using app = testApp({ container, beans: [Counter] });
    if (count) app.replace(Stock, { count: () => count });
    await app.start();
    expect(() => app.replace(Stock, {})).toThrow('before start()');
    await app.send(work, 'a');
    await app.settled();
    return app.sent(done)[0];
  }

  it('replace a service, however deep it is needed', async () => {
    expect([await countWith(undefined, 'fake'), await countWith(undefined)]).toEqual(['fake', 'real']);
  });

  it('leave no trace in a container that tests share', async () => {
    const shared = new Container({ defaultScope: 'Singleton' });
    shared.bind(Stock).toSelf();
    shared.bind(Clerk).toSelf();
    const counts = [];
    for (const count of ['first', 'second', undefined]) counts.push(await countWith(shared, count));
    expect(counts).toEqual(['first', 'second', 'real']);
  });

  it('for a responder take its place', async () => {
    const app = await started({ beans: [bean(prices, () => 1), replier(prices, () => 2), bean(work, () => {})] });
    expect((await app.admin.beans()).map(({ name }) => name)).toEqual(['replier(prices)', 'Worker']);
    expect(await app.request(prices, 'tea')).toBe(2);
  });
});

describe('stop', () => {
  it('waits for the I/O of preDestroy', async () => {
    let isClosed = false;
    class Closing {
      onMessage() {}
      async close() {
        await setTimeout(20);
        isClosed = true;
      }
    }
    preDestroy()(Closing.prototype, 'close', {});
    await (await started({ beans: [MessageDriven(work)(Closing)] })).stop();
    expect(isClosed).toBe(true);
  });

  it('skips to its deadline for a handler that never returns, and reports it', async () => {
    const app = await started({ patience: 5, stopTimeout: '2m', beans: [bean(work, () => new Promise(() => {}))] });
    await app.send(work, 'a', { id: 'm1' });
    await app.advance(0);
    expect(await app.stop()).toMatchObject({ unfinished: [{ messageId: 'm1' }] });
  });
});

describe('fake timers', () => {
  it('may be on, and their date is where the clock starts', async () => {
    vi.useFakeTimers({ now: 5000 });
    onTestFinished(() => void vi.useRealTimers());
    await using app = await started({ beans: [bean(work, (item, ctx) => void ctx.send(done, item))] });
    await app.send(work, 'a', { delay: '1s' });
    await app.advance('1s');
    expect([app.sent(done), app.now(), vi.getTimerCount()]).toEqual([['a'], 6000, 0]);
  });
});
