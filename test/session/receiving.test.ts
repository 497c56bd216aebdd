import { type AppOptions, BusinessError, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { providers } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';
import { beanOn, bodiesIn, input, output, sendAll, take, takeBodies, withCode } from './fixtures.js';

describe.each(providers)('on $name', (underTest) => {
  async function start(bodies: unknown[] = [], options: AppOptions = {}) {
    const create = await underTest.setUp();
    const app = await startApp({ provider: create(), destinations: [input, output], ...options });
    await sendAll(app, input, bodies);
    return { app, create };
  }

  it('receives in order, with headers, and acknowledges each as it returns', async () => {
    const { app } = await start();
    await app.send(input, { n: 1 }, { id: 'first', type: 'count', properties: { region: 'north' } });
    await app.send(input, 'second');
    const consumer = await app.createSession().createConsumer(input);
    expect(await take(consumer, 2)).toMatchObject([
      { id: 'first', body: { n: 1 }, type: 'count', properties: { region: 'north' }, redelivered: false },
      { body: 'second', deliveryCount: 1 },
    ]);
    await drained(app, input);
  });

  it('gives a message that is there without waiting, and nothing when there is none', async () => {
    const { app } = await start([1, 2, 3, 4, 5]);
    const consumer = await app.createSession().createConsumer(input);
    const bodies = [];
    for (let turn = 0; turn < 6; turn++) bodies.push((await consumer.receive({ timeout: 0 }))?.body);
    expect(bodies).toEqual([1, 2, 3, 4, 5, undefined]);
    expect(await consumer.receive({ timeout: '20ms' })).toBeUndefined();
  });

  it('ends a wait by a message, a signal, a close or a stop', async () => {
    const { app } = await start();
    const session = app.createSession();
    const consumer = await session.createConsumer(input);
    const waiting = consumer.receive();
    await app.send(input, 'late');
    expect(await waiting).toMatchObject({ body: 'late' });
    const controller = new AbortController();
    const aborted = consumer.receive({ signal: controller.signal });
    controller.abort(new Error('enough'));
    await expect(aborted).rejects.toThrow('enough');
    const closed = consumer.receive({ timeout: '1h' });
    await session.close();
    expect(await closed).toBeUndefined();
    await expect(consumer.receive()).rejects.toMatchObject(withCode('NOT_RUNNING'));
    const stopped = (await app.createSession().createConsumer(input)).receive({ timeout: '1h' });
    await app.stop();
    expect(await stopped).toBeUndefined();
  });

  it('parks a message that fails the schema, and gives the next', async () => {
    const { app } = await start(['one', 2]);
    const consumer = await app.createSession().createConsumer(queue('in', { schema: z.number() }));
    expect(await takeBodies(consumer, 1)).toEqual([2]);
    expect(await messagesIn(app, 'in.errors', 1)).toMatchObject([{ body: 'one', failure: { reason: 'invalid' } }]);
  });

  it('acknowledges a message of a loop when the next is asked for, and puts back the one it was left on', async () => {
    const { app } = await start([1, 2, 3]);
    const consumer = await app.createSession().createConsumer(input);
    const seen = [];
    for await (const { body } of consumer) if (seen.push(body) === 2) break;
    expect(await take(consumer, 2)).toMatchObject([{ body: 2, redelivered: true, deliveryCount: 2 }, { body: 3 }]);
    await drained(app, input);
  });

  it('lets a loop finish its message when the app stops, and then ends it', async () => {
    const { app, create } = await start([1, 2]);
    const consumer = await app.createSession().createConsumer(input);
    let stopping: Promise<unknown> | undefined;
    const seen = [];
    for await (const { body } of consumer) {
      seen.push(body);
      stopping ??= app.stop();
      await app.send(output, body);
    }
    await stopping;
    const next = await startApp({ provider: create(), destinations: [input, output] });
    expect([seen, await bodiesIn(next, output)]).toEqual([[1], [1]]);
    expect(await take(await next.createSession().createConsumer(input), 1)).toMatchObject([
      { body: 2, redelivered: false },
    ]);
  });

  it('runs one listener of a session at a time, across its consumers', async () => {
    const { app } = await start([1, 2, 3]);
    await sendAll(app, output, [4, 5, 6]);
    const session = app.createSession();
    const steps: string[] = [];
    for (const destination of [input, output]) {
      (await session.createConsumer(destination)).listen(async () => {
        steps.push('begin');
        await new Promise(setImmediate);
        steps.push('end');
      });
    }
    await Promise.all([drained(app, input), drained(app, output)]);
    await eventually(() => expect(steps).toEqual(Array(6).fill(['begin', 'end']).flat()));
  });

  it('retries and parks after a listener throws, as for a bean', async () => {
    const { app } = await start(['broken', 'refused', 'fine']);
    const runs: unknown[] = [];
    const consumer = await app.createSession({ redelivery: { attempts: 2, delay: 0 } }).createConsumer(input);
    consumer.listen(({ body }) => {
      runs.push(body);
      if (body === 'broken') throw new Error('broken');
      if (body === 'refused') throw new BusinessError('refused');
    });
    const parked = await messagesIn(app, 'in.errors', 2);
    expect(parked.map(({ body, failure }) => [body, failure?.attempts]).sort()).toEqual([
      ['broken', 2],
      ['refused', 1],
    ]);
    await drained(app, input);
    expect(runs.sort()).toEqual(['broken', 'broken', 'fine', 'refused']);
    await expect(consumer.receive()).rejects.toThrow('has a listener');
  });

  it.for(['session', 'consumer'] as const)(
    'lets a listener close its %s, and acknowledges its message',
    async (what) => {
      const { app } = await start([1, 2]);
      const session = app.createSession();
      const consumer = await session.createConsumer(input);
      const done = gate<unknown>();
      consumer.listen(async ({ body }) => {
        await { session, consumer }[what].close();
        await session.send(output, body);
        done.open(body);
      });
      expect(await done.opened).toBe(1);
      await session.close();
      expect(await bodiesIn(app, output)).toEqual([1]);
      expect(await take(await app.createSession().createConsumer(input), 1)).toMatchObject([
        { body: 2, redelivered: false },
      ]);
      await drained(app, input);
    },
  );

  it('waits for a running listener before it closes', async () => {
    const { app } = await start([1]);
    const session = app.createSession();
    const [begun, release] = [gate(), gate()];
    const steps: string[] = [];
    (await session.createConsumer(input)).listen(async () => {
      begun.open();
      await release.opened;
      await session.send(output, 'still open');
      steps.push('returned');
    });
    await begun.opened;
    const closing = session.close().then(() => steps.push('closed'));
    await app.send(output, 'meanwhile');
    release.open();
    await closing;
    expect(steps).toEqual(['returned', 'closed']);
    await drained(app, input);
  });

  it('browses what was waiting when it began, and takes nothing', async () => {
    const { app } = await start();
    await Promise.all(Array.from({ length: 1100 }, (_, n) => app.send(input, n, { properties: { n } })));
    await app.send(input, 'delayed', { delay: '1h' });
    const session = app.createSession();
    const seen = [];
    for await (const { body } of session.browse(input)) if (seen.push(body) === 1) await app.send(input, 'later');
    expect(seen).toEqual(Array.from({ length: 1100 }, (_, n) => n));
    const chosen = [];
    for await (const { body } of session.browse(input, { selector: 'n BETWEEN 7 AND 8' })) chosen.push(body);
    expect(chosen).toEqual([7, 8]);
    expect(await app.admin.stats(input)).toMatchObject({ current: 1101 });
  });

  it('answers a request', async () => {
    const { app } = await start();
    const session = app.createSession();
    (await session.createConsumer(input)).listen((message) => session.reply(message, `re: ${message.body}`));
    expect(await app.request(input, 'hello')).toBe('re: hello');
  });

  it('leaves the rest of a backlog to others, with a prefetch of 1', async () => {
    const { app } = await start(Array.from({ length: 20 }, (_, n) => n));
    const slow = await app.createSession().createConsumer(input, { prefetch: 1 });
    const quick = await app.createSession().createConsumer(input);
    const bodies = await takeBodies(quick, 19);
    expect(new Set([...bodies, ...(await takeBodies(slow, 1))]).size).toBe(20);
  });

  it("receives within a bean's transaction, and puts the message back if that fails", async () => {
    const trigger = queue('trigger');
    const counts: unknown[] = [];
    const joiner = beanOn(trigger, async (_, ctx) => {
      await using consumer = await ctx.session.createConsumer(input);
      const message = await consumer.receive();
      ctx.send(output, message?.body);
      if (counts.push(message?.deliveryCount) === 1) throw new Error('once');
    });
    const { app } = await start(['part'], { beans: [joiner] });
    await app.send(trigger, 'go');
    expect(await messagesIn(app, output, 1)).toMatchObject([{ body: 'part' }]);
    expect(counts).toEqual([1, 2]);
    await drained(app, input);
  });
});

it('names the option that is wrong', async () => {
  const app = await startApp();
  expect(() => app.createSession({ acknowledge: 'manual' as never })).toThrow(/"acknowledge".*'client'/);
  expect(() => app.createSession({ transacted: true, acknowledge: 'client' })).toThrow('remove "acknowledge"');
  const session = app.createSession();
  await expect(session.createConsumer(input, { selector: 'a >' })).rejects.toThrow(/"selector".*position/);
  await expect(session.createConsumer(input, { noLocal: true })).rejects.toThrow('"noLocal" is for topics');
  await expect(session.acknowledge({} as never)).rejects.toThrow('must be a message');
});
