import type { AppOptions } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { providers } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';
import { bodiesIn, input, output, sendAll, take, takeBodies, withCode } from './fixtures.js';

describe.each(providers)('on $name', (underTest) => {
  async function start(bodies: unknown[] = [], options: AppOptions = {}) {
    const create = await underTest.setUp();
    const app = await startApp({ provider: create(), destinations: [input, output], ...options });
    await sendAll(app, input, bodies);
    return { app, create };
  }

  it('acknowledges up to a message, or all so far, and recovers the rest in order', async () => {
    const { app } = await start([1, 2, 3, 4, 5]);
    const session = app.createSession({ acknowledge: 'client' });
    const consumer = await session.createConsumer(input);
    const first = await take(consumer, 4);
    await session.acknowledge(first[1]);
    await session.recover();
    await expect(session.acknowledge(first[3])).rejects.toMatchObject(withCode('DELIVERY_LOST'));
    expect(await take(consumer, 3)).toMatchObject([
      { body: 3, redelivered: true, deliveryCount: 2 },
      { body: 4, redelivered: true },
      { body: 5, redelivered: false },
    ]);
    await session.acknowledge();
    await drained(app, input);
  });

  it('goes on after a pause through which it has held a message', async () => {
    const { app } = await start([1, 2, 3]);
    const session = app.createSession({ acknowledge: 'client' });
    const consumer = await session.createConsumer(input);
    await take(consumer, 1);
    await app.admin.pause(input);
    expect(await consumer.receive({ timeout: 0 })).toBeUndefined();
    await app.admin.resume(input);
    expect(await takeBodies(consumer, 2)).toEqual([2, 3]);
    await session.acknowledge();
    await drained(app, input);
  });

  it('holds many more messages than it prefetches', async () => {
    const { app } = await start();
    await Promise.all(Array.from({ length: 3000 }, (_, n) => app.send(input, n)));
    const session = app.createSession({ acknowledge: 'client' });
    expect(await takeBodies(await session.createConsumer(input), 3000)).toEqual(
      Array.from({ length: 3000 }, (_, n) => n),
    );
    await session.acknowledge();
    await drained(app, input);
  });

  it('puts back, in order and flagged, what a closing session has not acknowledged', async () => {
    const { app } = await start([1, 2, 3]);
    const session = app.createSession({ acknowledge: 'client', redelivery: { attempts: 1 } });
    await take(await session.createConsumer(input), 2);
    await session.close();
    await expect(session.acknowledge()).rejects.toMatchObject(withCode('NOT_RUNNING'));
    expect(await take(await app.createSession().createConsumer(input), 3)).toMatchObject([
      { body: 1, redelivered: true },
      { body: 2, redelivered: true },
      { body: 3, redelivered: false },
    ]);
  });

  it('still acknowledges what a closed consumer had received', async () => {
    const { app } = await start([1]);
    const session = app.createSession({ acknowledge: 'client' });
    const consumer = await session.createConsumer(input);
    await take(consumer, 1);
    await consumer.close();
    await session.acknowledge();
    await session.close();
    await drained(app, input);
    expect(await (await app.createSession().createConsumer(input)).receive({ timeout: 0 })).toBeUndefined();
  });

  it("goes on to the next message when a client's listener throws, until recover()", async () => {
    const { app } = await start([1, 2]);
    const session = app.createSession({ acknowledge: 'client' });
    const seen: unknown[] = [];
    (await session.createConsumer(input)).listen(({ body }) => {
      if (seen.push(body) === 1) throw new Error('once');
    });
    await eventually(() => expect(seen).toEqual([1, 2]));
    await session.recover();
    await eventually(() => expect(seen).toEqual([1, 2, 1, 2]));
  });

  it.for(['dups-ok', 'none'] as const)('has acknowledged everything by its close, in %s', async (acknowledge) => {
    const { app } = await start([1, 2, 3]);
    const session = app.createSession({ acknowledge });
    expect(await takeBodies(await session.createConsumer(input), 3)).toEqual([1, 2, 3]);
    await session.close();
    expect(await (await app.createSession().createConsumer(input)).receive({ timeout: 0 })).toBeUndefined();
  });

  it("does not bring back a message whose listener throws, in 'none'", async () => {
    const { app } = await start([1, 2]);
    const seen: unknown[] = [];
    (await app.createSession({ acknowledge: 'none' }).createConsumer(input)).listen(({ body }) => {
      seen.push(body);
      throw new Error('lost');
    });
    await eventually(() => expect(seen).toEqual([1, 2]));
    await drained(app, input);
    expect(await bodiesIn(app, 'in.errors')).toEqual([]);
  });

  it('commits receipts and sends together, or rolls both back', async () => {
    const { app } = await start([1, 2]);
    const session = app.createSession({ transacted: true });
    const consumer = await session.createConsumer(input);
    for (const body of await takeBodies(consumer, 2)) await session.send(output, `dropped ${body}`);
    await session.rollback();
    for (const body of await takeBodies(consumer, 2)) await session.send(output, `kept ${body}`);
    expect(await bodiesIn(app, output)).toEqual([]);
    await session.commit();
    expect(await bodiesIn(app, output)).toEqual(['kept 1', 'kept 2']);
    await drained(app, input);
  });

  it('parks a message that is rolled back as often as its attempts allow', async () => {
    const { app } = await start(['stubborn']);
    const session = app.createSession({ transacted: true, redelivery: { attempts: 3 } });
    const consumer = await session.createConsumer(input);
    for (const deliveryCount of [1, 2, 3]) {
      expect(await consumer.receive()).toMatchObject({ deliveryCount });
      await session.rollback();
    }
    expect(await messagesIn(app, 'in.errors', 1)).toMatchObject([{ failure: { attempts: 3 } }]);
  });

  it('rolls an open transaction back at close', async () => {
    const { app } = await start([1]);
    const session = app.createSession({ transacted: true });
    await take(await session.createConsumer(input), 1);
    await session.send(output, 'never');
    await session.close();
    expect(await take(await app.createSession().createConsumer(input), 1)).toMatchObject([
      { body: 1, redelivered: true },
    ]);
    expect(await bodiesIn(app, output)).toEqual([]);
  });

  it('joins app.transaction, unless the session has a transaction of its own', async () => {
    const { app } = await start([1, 2]);
    const consumer = await app.createSession().createConsumer(input);
    const own = app.createSession({ transacted: true });
    const failing = app.transaction(async () => {
      await take(consumer, 1);
      await own.send(output, 'its own');
      await own.commit();
      throw new Error('undone');
    });
    await expect(failing).rejects.toThrow('undone');
    expect(await app.transaction(() => takeBodies(consumer, 2))).toEqual([1, 2]);
    expect(await bodiesIn(app, output)).toEqual(['its own']);
    await drained(app, input);
  });
});

it('refuses a transaction past the limit, and takes one again when another has ended', async () => {
  const app = await startApp({ maxTransactions: 2 });
  const release = gate();
  const session = app.createSession({ transacted: true });
  await session.send(output, 1);
  const open = app.transaction(() => release.opened);
  await expect(app.transaction(() => {})).rejects.toMatchObject(withCode('TOO_MANY_TRANSACTIONS', 'maxTransactions'));
  await session.commit();
  await app.transaction(() => app.send(output, 2));
  release.open();
  await open;
  expect(await bodiesIn(app, output)).toEqual([1, 2]);
});

it('refuses to receive past its ceiling of unacknowledged messages', async () => {
  const app = await startApp();
  await Promise.all(Array.from({ length: 50_001 }, (_, n) => app.send(input, n)));
  const session = app.createSession({ acknowledge: 'client' });
  const consumer = await session.createConsumer(input);
  await take(consumer, 50_000);
  await expect(consumer.receive()).rejects.toMatchObject(withCode('TOO_MANY_UNACKNOWLEDGED'));
  await session.acknowledge();
  expect(await takeBodies(consumer, 1)).toEqual([50_000]);
});
