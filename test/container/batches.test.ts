import { setTimeout } from 'node:timers/promises';
import { BusinessError, errorsOf, expiredOf, MessageDriven, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { providers } from '../support/providers.js';
import { holdTimeouts } from '../support/time.js';
import { eventually, gate } from '../support/wait.js';
import { beanOn, fail, range } from './support.js';

const numbers = queue('numbers', { schema: z.number(), reply: z.number().optional() });
const output = queue('output');
const ascending = (a: number, b: number) => a - b;

describe.each(providers)('on $name', (underTest) => {
  async function startWithBacklog(bodies: unknown[]) {
    const app = await startApp({ provider: (await underTest.setUp())(), destinations: [output] });
    await Promise.all(bodies.map((body) => app.send(queue('numbers'), body)));
    return app;
  }

  it('fills batches in order, and gives the last what there is after its wait', async () => {
    const app = await startWithBacklog(range(25));
    const batches: unknown[] = [];
    const { release } = holdTimeouts();
    await app.addBean(
      beanOn(numbers, { batch: { size: 10, wait: 100 } }, (bodies, ctx) => {
        expect(ctx.messages.map(({ body }) => body)).toEqual(bodies);
        batches.push(bodies);
      }),
    );
    await eventually(async () => {
      expect(batches).toHaveLength(2);
      expect(await app.admin.stats(numbers)).toMatchObject({ current: 0, pending: 5 });
    });
    release();
    await eventually(() => expect(batches).toEqual([0, 10, 20].map((from) => range(25).slice(from, from + 10))));
    await drained(app, numbers);
  });

  it('isolates the bad messages of a batch, charges only them, and commits each of the rest once', async () => {
    const app = await startWithBacklog([...range(20), 'no number']);
    await app.addBean(
      beanOn(numbers, { batch: { size: 32 }, redelivery: { attempts: 2, delay: 0 } }, (given, ctx) => {
        const bodies = given as unknown as number[];
        for (const body of bodies) ctx.send(output, body);
        if (bodies.includes(3)) throw new BusinessError('three');
        if (bodies.includes(11)) fail();
      }),
    );
    const parked = await messagesIn(app, 'numbers.errors', 3);
    expect(parked.map(({ body, failure }) => [body, failure?.reason, failure?.attempts]).sort()).toEqual([
      [11, 'error', 2],
      [3, 'business', 1],
      ['no number', 'invalid', 1],
    ]);
    const sent = (await messagesIn(app, output, 18)).map(({ body }) => body as number);
    expect(sent.sort(ascending)).toEqual(range(20).filter((n) => n !== 3 && n !== 11));
  });

  it('answers the requests of a batch in order', async () => {
    const app = await startWithBacklog([]);
    await app.addBean(
      beanOn(numbers, { batch: { size: 4 } }, (bodies) => (bodies as unknown as number[]).map((n) => n * 2)),
    );
    expect(await Promise.all(range(6).map((n) => app.request(numbers, n)))).toEqual([0, 2, 4, 6, 8, 10]);
  });

  it('hands back a batch that is still collecting when it stops, unflagged', async () => {
    const app = await startWithBacklog(range(3));
    const collector = beanOn(numbers, { batch: { size: 10, wait: '1m' } }, () => fail());
    await app.addBean(collector);
    await eventually(async () => expect(await app.admin.stats(numbers)).toMatchObject({ pending: 3 }));
    await app.removeBean(collector);
    const seen: unknown[] = [];
    await app.addBean(beanOn(numbers, {}, (body, ctx) => void seen.push([body, ctx.message.redelivered])));
    await eventually(() => expect(seen).toEqual(range(3).map((n) => [n, false])));
  });

  it.for([undefined, { size: 3, wait: 0 }])(
    'starts no more in any span than its rate limit, with batch %o',
    async (batch) => {
      const app = await startWithBacklog(range(17));
      const starts: number[] = [];
      const since = performance.now();
      const settings = { batch, concurrency: 8, rateLimit: { messages: 5, per: '100ms' } } as const;
      await app.addBean(
        beanOn(numbers, settings, (_, ctx) => void starts.push(...ctx.messages.map(() => performance.now()))),
      );
      await eventually(() => expect(starts).toHaveLength(17));
      // A handler reads the clock a moment after its start was noted, so the span is counted from before any had started.
      for (const [index, time] of starts.entries())
        expect(time - since).toBeGreaterThanOrEqual(Math.floor(index / 5) * 100);
    },
  );

  it('starts a repair bean on an error destination, and parks what that fails on one step further', async () => {
    const app = await startWithBacklog([1, 'two']);
    const repairs: unknown[] = [];
    await app.addBean(beanOn(numbers, {}, () => fail(new BusinessError('refused'))));
    await app.addBean(
      beanOn(errorsOf(numbers), { redelivery: { attempts: 1 } }, (body, { message }) => {
        repairs.push([body, message.failure?.reason]);
        if (body === 'two') fail();
      }),
    );
    expect(await messagesIn(app, 'numbers.errors.errors', 1)).toMatchObject([
      { body: 'two', failure: { origin: 'numbers' } },
    ]);
    await drained(app, 'numbers.errors');
    expect(repairs.sort()).toEqual([
      [1, 'business'],
      ['two', 'invalid'],
    ]);
  });

  it('gives what expires to a bean on the expiration destination', async () => {
    const app = await startWithBacklog([]);
    const seen: unknown[] = [];
    await app.admin.create(numbers);
    await app.addBean(
      beanOn(expiredOf(numbers), {}, (body, { message }) => void seen.push([body, message.failure?.reason])),
    );
    await app.send(numbers, 7, { timeToLive: 1 });
    await eventually(() => expect(seen).toEqual([[7, 'expired']]));
  });
});

it('keeps to its rate limit when new instances are slow to start, or fail to, and past an invalid message', async () => {
  const app = await startApp();
  for (const body of ['no number', ...range(4)]) await app.send(queue('numbers'), body);
  const starts: number[] = [];
  const end = gate();
  let instances = 0;
  let connecting: Promise<number> | undefined;
  class Slow {
    async postConstruct() {
      if (++instances === 1) return;
      connecting ??= setTimeout(200).then(() => performance.now());
      const isLast = instances === 4;
      await connecting;
      if (isLast) fail();
    }
    async onMessage() {
      starts.push(performance.now());
      await end.opened;
    }
  }
  await app.addBean(MessageDriven(numbers, { concurrency: 4, rateLimit: { messages: 1, per: '30ms' } })(Slow));
  await eventually(() => expect(starts).toHaveLength(4));
  end.open();
  const connected = (await connecting) as number;
  for (const [index, time] of starts.slice(1).entries()) expect(time - connected).toBeGreaterThanOrEqual(index * 30);
});
