import { BusinessError, bridge, builtIn, type Message, queue, type SendOptions, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { beanOn, fail, range } from '../../container/support.js';
import { runProgram } from '../../crash/program.js';
import { drained, messagesIn, startApp } from '../../support/apps.js';
import { tempFolder } from '../../support/folders.js';
import { builtInProviders } from '../../support/providers.js';
import { eventually } from '../../support/wait.js';

const orders = queue('orders', { schema: z.string(), unitOfWork: true });

function part(name: string, sequence: number, last = false, options: SendOptions = {}): SendOptions {
  return { ...options, unitOfWork: { name, sequence, last } };
}

const bodiesOf = (messages: readonly Message[]) => messages.map(({ body }) => body);

describe.each(builtInProviders)('units of work on $name', ({ setUp }) => {
  it('gathers the parts of several producers, in any order, with the headers of the last', async () => {
    const seen: Message<string[]>[] = [];
    const bean = beanOn(orders, {}, (_, ctx) => void seen.push(ctx.message));
    const app = await startApp({ provider: (await setUp())(), beans: [bean] });
    await app.send(orders, 'stuck', part('incomplete', 1));
    await app.createSession().send(orders, 'c', part('u', 3, true, { id: 'end', type: 'order', priority: 7 }));
    await app.createSession().send(orders, 'a', part('u', 1, false, { properties: { from: 'shop' } }));
    expect(await app.admin.stats(orders)).toMatchObject({ current: 0, pending: 3 });
    await app.send(orders, 'é\n', part('u', 2));
    await eventually(() => expect(seen).toHaveLength(1));
    await app.send(orders, 'alone');
    await eventually(() => expect(bodiesOf(seen)).toEqual([['a', 'é\n', 'c'], ['alone']]));
    expect(seen[0]).toMatchObject({
      id: 'end',
      type: 'order',
      priority: 7,
      unitOfWork: { name: 'u' },
      parts: [{ properties: { from: 'shop' } }, { properties: {} }, { id: 'end', type: 'order' }],
    });
  });

  it('keeps many interleaved units apart', async () => {
    const seen: string[] = [];
    const bean = beanOn(orders, { concurrency: 8 }, (parts) => void seen.push(parts.join()));
    const app = await startApp({ provider: (await setUp())(), beans: [bean] });
    const shuffled = range(3000).map((n) => (n * 1237) % 3000);
    await Promise.all(shuffled.map((n) => app.send(orders, `${n}`, part(`u${(n / 5) | 0}`, (n % 5) + 1, n % 5 === 4))));
    await drained(app, orders);
    const units = range(600).map((unit) => range(5).map((n) => unit * 5 + n));
    expect(seen.sort()).toEqual(units.map(String).sort());
  });

  it('drops a part that is repeated with its id, before and after the unit is complete', async () => {
    const app = await startApp({ provider: (await setUp())() });
    const send = (n: number) => app.send(orders, `${n}`, part('u', n, n === 2, { id: `p${n}` }));
    await Promise.all([1, 1, 2, 2].map(send));
    await Promise.all([1, 2].map(send));
    await messagesIn(app, orders, 1);
    await Promise.all([1, 2].map(send));
    expect(await app.admin.stats(orders)).toMatchObject({ current: 1, pending: 0 });
    expect(bodiesOf(await messagesIn(app, orders, 1))).toEqual([['1', '2']]);
  });

  it('completes a unit after a restart, and still knows its numbers', async () => {
    const create = await setUp();
    const first = await startApp({ provider: create() });
    await Promise.all([first.send(orders, 'c', part('u', 3, true)), first.send(orders, 'a', part('u', 1))]);
    await first.stop();
    const second = await startApp({ provider: create() });
    await expect(second.send(orders, 'x', part('u', 1))).rejects.toThrow('has been sent already');
    await expect(second.send(orders, 'x', part('u', 4))).rejects.toThrow('part 3 was marked as the last');
    await second.send(orders, 'b', part('u', 2));
    await second.stop();
    expect(bodiesOf(await messagesIn(await startApp({ provider: create() }), orders, 1))).toEqual([['a', 'b', 'c']]);
  });

  it('retries, parks and replays a unit as a whole', async () => {
    const seen: string[][] = [];
    const outcomes = [new Error('for now'), new BusinessError('for good')];
    const bean = beanOn(orders, { redelivery: { delay: 1 } }, (parts) => {
      if (seen.push(parts) <= outcomes.length) fail(outcomes[seen.length - 1]);
    });
    const app = await startApp({ provider: (await setUp())(), beans: [bean] });
    await Promise.all([app.send(orders, 'b', part('u', 2, true)), app.send(orders, 'a', part('u', 1))]);
    const [parked] = await messagesIn(app, 'orders.errors', 1);
    expect([parked?.body, parked?.failure?.reason, parked?.parts?.length]).toEqual([['a', 'b'], 'business', 2]);
    expect(await app.admin.replay('orders.errors')).toBe(1);
    await drained(app, orders);
    expect(seen).toEqual(range(3).map(() => ['a', 'b']));
  });

  it('moves the parts of a late unit to the expiration destination, and completes it once they are replayed', async () => {
    const create = await setUp();
    const hasty = queue('orders', { unitOfWork: { timeout: 20 } });
    const first = await startApp({ provider: create() });
    await Promise.all([first.send(hasty, 'a', part('u', 1)), first.send(hasty, 'c', part('u', 3, true))]);
    const failure = { reason: 'expired', error: { message: 'its unit of work was not complete in time' } };
    expect(await messagesIn(first, 'orders.expired', 2)).toMatchObject([
      { body: 'a', unitOfWork: { name: 'u', sequence: 1 }, failure },
      { body: 'c', unitOfWork: { name: 'u', sequence: 3, last: true }, failure },
    ]);
    await first.stop();
    const second = await startApp({ provider: create(), destinations: [orders] });
    await second.admin.replay('orders.expired');
    await second.send(orders, 'b', part('u', 2));
    expect(bodiesOf(await messagesIn(second, orders, 1))).toEqual([['a', 'b', 'c']]);
  });
});

describe('units of work', () => {
  it.each([
    ['that number has been sent already', part('open', 2)],
    ['it is marked as the last, and part 2 has been sent already', part('open', 1, true)],
    ['part 3 was marked as the last', part('ended', 4)],
    ['part 3 was marked as the last', part('ended', 2, true)],
    ['the unit is complete already', part('complete', 1, true)],
    ['the unit is complete already', part('complete', 1, true, { id: 'new' })],
  ])('refuses a part to its sender when %s', async (reason, options) => {
    const app = await startApp();
    for (const each of [part('open', 2), part('ended', 3, true), part('complete', 1, true)])
      await app.send(orders, 'x', each);
    const refusal = { code: 'BAD_SEQUENCE', message: expect.stringContaining(reason) };
    await expect(app.send(orders, 'bad', options)).rejects.toMatchObject(refusal);
    await eventually(async () => expect(await app.admin.stats(orders)).toMatchObject({ current: 1, pending: 2 }));
  });

  it.each([part('u', 0), part('u', 1.5), part('', 1), part('u', 1, false, { delay: 5 })])(
    'refuses the options %j',
    async (options) => {
      await expect((await startApp()).send(orders, 'x', options)).rejects.toMatchObject({ code: 'INVALID_OPTION' });
    },
  );

  it('leaves no trace of the parts of a transaction that fails', async () => {
    const app = await startApp();
    const send = (...numbers: number[]) =>
      app.transaction(() => Promise.all(numbers.map((n) => app.send(orders, `${n}`, part('u', n, n === 2)))));
    await expect(send(1, 2, 3)).rejects.toMatchObject({ code: 'BAD_SEQUENCE' });
    await expect(app.transaction(() => send(1).then(() => fail()))).rejects.toThrow('broken');
    await send(2, 1);
    expect(bodiesOf(await messagesIn(app, orders, 1))).toEqual([['1', '2']]);
  });

  it('gathers for each subscription of a topic', async () => {
    const news = topic<number>('news', { unitOfWork: true });
    const seen: number[][] = [];
    const beans = [{ subscription: 'kept' }, { durable: false }].map((options, index) =>
      Object.defineProperty(
        beanOn(news, options, (parts) => void seen.push(parts)),
        'name',
        { value: `Reader${index}` },
      ),
    );
    const app = await startApp({ beans });
    for (const n of [2, 1]) await app.send(news, n, part('u', n, n === 2));
    await drained(app, news);
    expect(seen.map(String)).toEqual(['1,2', '1,2']);
  });

  it('passes parts singly through a queue and a bridge, to where they are gathered', async () => {
    const [outbox, provider] = [queue('outbox'), builtIn({ store: 'memory:' })];
    const seen: string[][] = [];
    const app = await startApp({
      beans: [beanOn(orders, { provider }, (parts) => void seen.push(parts))],
      bridges: [bridge({ from: outbox, to: { destination: orders, provider } })],
    });
    for (const n of [2, 2, 1]) await app.send(outbox, `${n}`, part('u', n, n === 2));
    await eventually(() => expect(seen).toEqual([['1', '2']]));
    expect(await messagesIn(app, 'outbox.errors', 1)).toMatchObject([{ failure: { error: { code: 'BAD_SEQUENCE' } } }]);
  });

  it('carries a gathered unit over a bridge whole', async () => {
    const [far, provider] = [queue('far', { schema: z.string(), unitOfWork: true }), builtIn({ store: 'memory:' })];
    const seen: string[][] = [];
    const app = await startApp({
      beans: [beanOn(far, { provider }, (parts) => void seen.push(parts))],
      bridges: [bridge({ from: orders, to: { destination: far, provider } })],
    });
    for (const n of [2, 1]) await app.send(orders, `${n}`, part('u', n, n === 2));
    await eventually(() => expect(seen).toEqual([['1', '2']]));
  });

  it('gathers parts of every kind of body, compressed or not', async () => {
    const mixed = queue('mixed', { unitOfWork: true, compressAbove: 100 });
    const bodies = [{ a: 1 }, 'x'.repeat(1000), Buffer.from([0, 10, 255]), undefined];
    const app = await startApp({ provider: `file:${tempFolder()}` });
    for (const [index, body] of bodies.entries()) await app.send(mixed, body, part('u', index + 1, index === 3));
    expect((await (await app.createSession().createConsumer(mixed)).receive())?.body).toEqual(bodies);
  });

  it('delivers each unit once and whole, wherever kill -9 falls', async () => {
    const folder = tempFolder();
    for (const killAt of [1, 130, 259]) expect(await runProgram('gatherer', folder, { killAt }).ended).toBe('SIGKILL');
    expect(await runProgram('gatherer', folder).outcome).toBe('finished');
    const app = await startApp({ provider: `file:${folder}` });
    const units = range(100).map((unit) => [1, 2, 3].map((n) => `${unit}.${n}`).join());
    expect(bodiesOf(await messagesIn(app, 'wholes', 100)).sort()).toEqual(units.sort());
  });
});
