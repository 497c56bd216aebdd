import { BusinessError, type Context, MessageDriven, type Provider, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { providersAndStores, remoteProvider } from '../support/providers.js';
import { holdWallClock, setWallClock } from '../support/time.js';
import { eventually, gate } from '../support/wait.js';
import { beanOn, fail, range, rejectionOf, wrap } from './support.js';

const jobs = queue('jobs');
const out = queue('out');

describe.each(providersAndStores)('a failing message on $name', ({ setUp }) => {
  const newProvider = async () => (await setUp())();

  it('runs as often as "attempts" says in all, spaced by the back-off, though two beans compete', async () => {
    const times: number[] = [];
    const competitor = () =>
      beanOn(jobs, { concurrency: 4, redelivery: { attempts: 3, delay: 30 } }, () =>
        fail(new Error(`failure ${times.push(Date.now())}`)),
      );
    const app = await startApp({ provider: await newProvider(), beans: [competitor(), competitor()] });
    const id = await app.send(jobs, 'work', { properties: { tenant: 'a' } });
    const [parked] = await messagesIn(app, 'jobs.errors', 1);
    await drained(app, jobs);
    expect(parked).toMatchObject({ id, body: 'work', properties: { tenant: 'a' } });
    expect(parked?.failure).toMatchObject({
      reason: 'error',
      origin: 'jobs',
      attempts: 3,
      error: { message: 'failure 3' },
      firstError: { message: 'failure 1' },
    });
    const [first = 0, second = 0, third = 0] = times;
    expect(times).toHaveLength(3);
    expect(second - first).toBeGreaterThanOrEqual(30);
    expect(third - second).toBeGreaterThanOrEqual(60);
  });

  it('waits out a back-off of 40 days, in a life of 60, while others run', async () => {
    const runs: unknown[] = [];
    const settings = { redelivery: { delay: '40d', maxDelay: '40d' } } as const;
    const bean = beanOn(jobs, settings, (body) => void (runs.push(body) === 1 && fail()));
    const app = await startApp({ provider: await newProvider(), beans: [bean] });
    await app.send(jobs, 'failing', { timeToLive: '60d' });
    await eventually(async () => expect(await app.admin.beans()).toMatchObject([{ retried: 1 }]));
    await app.send(jobs, 'marker', { delay: 100, timeToLive: '60d' });
    await eventually(() => expect(runs).toEqual(['failing', 'marker']));
    await app.request(jobs, 'asked', { timeout: '40d' });
    await messagesIn(app, 'jobs.expired', 0);
  });

  it('is by default retried after about a second', async () => {
    const { lines, logger } = recordLogs('warn');
    const app = await startApp({ provider: await newProvider(), logger, beans: [beanOn(jobs, {}, () => fail())] });
    await app.send(jobs, 1);
    await eventually(() => expect(lines).not.toEqual([]));
    expect(lines[0]?.retryIn).toSatisfy((delay: number) => delay >= 1000 && delay <= 1200);
  });

  it('keeps its attempts through an orderly restart', async () => {
    const provider = await setUp();
    const counts: number[] = [];
    const finish = gate();
    const bean = beanOn(jobs, { redelivery: { attempts: 3, delay: 0 } }, async (_, ctx) => {
      if (counts.push(ctx.message.deliveryCount) === 2) await finish.opened;
      fail();
    });
    const first = await startApp({ provider: provider(), beans: [bean] });
    await first.send(jobs, 1);
    await eventually(() => expect(counts).toHaveLength(2));
    const stopping = first.stop();
    finish.open();
    await stopping;
    const second = await startApp({ provider: provider(), beans: [bean] });
    expect(await messagesIn(second, 'jobs.errors', 1)).toMatchObject([{ failure: { attempts: 3 } }]);
    expect(counts).toEqual([1, 2, 3]);
  });

  it('is an ordinary failure whatever was thrown, with small and clean details', async () => {
    const circular: Record<string, unknown> = {};
    circular.self = circular;
    const unreadable = new Proxy({}, { get: () => fail(), getPrototypeOf: () => fail() });
    const thrown = [null, circular, new Error('a\0b'.repeat(350_000)), Symbol('odd'), 7n, '\ud800', unreadable];
    const properties = { nearTheLimit: 'x'.repeat(32_000) };
    const bean = beanOn(jobs, { redelivery: { attempts: 4, delay: 0 } }, (n) => fail(thrown[n as number]));
    const app = await startApp({ provider: await newProvider(), beans: [bean] });
    await Promise.all(range(thrown.length).map((n) => app.send(jobs, n, { properties })));
    for (const parked of await messagesIn(app, 'jobs.errors', thrown.length)) {
      const { failure } = parked;
      expect(parked.properties).toEqual(properties);
      expect(failure).toMatchObject({ reason: 'error', attempts: 4, error: { message: expect.stringMatching(/\S/) } });
      expect(JSON.stringify(failure).length).toBeLessThan(8_000);
      expect(JSON.stringify(failure)).not.toMatch(/\\u0000|\\ud800/);
    }
  });

  it('is kept, and not run again, until its move succeeds; its time to live then no longer applies', async () => {
    const real = await newProvider();
    let refusals = 0;
    let expiration = Number.POSITIVE_INFINITY;
    const commit: Provider['commit'] = async (sends, settlements) => {
      const refuse = sends.some(({ role }) => role === 'move') && (++refusals <= 2 || Date.now() <= expiration);
      return refuse ? fail(new Error('the error queue is full')) : real.commit(sends, settlements);
    };
    let runs = 0;
    let releaseClock: () => void;
    const bean = beanOn(jobs, { redelivery: { attempts: 1 } }, (_, ctx) => {
      releaseClock();
      runs++;
      expiration = ctx.message.expiration as number;
      fail();
    });
    const app = await startApp({ provider: wrap(real, { commit }), beans: [bean] });
    releaseClock = holdWallClock();
    await app.send(jobs, 'work', { timeToLive: '1s' });
    expect(await messagesIn(app, 'jobs.errors', 1)).toMatchObject([
      { body: 'work', expiration: undefined, failure: { origin: 'jobs', error: { message: 'broken' } } },
    ]);
    await messagesIn(app, 'jobs.expired', 0);
    expect(runs).toBe(1);
  });

  it('keeps its origin and first cause when it fails again in the error destination', async () => {
    const first = beanOn(jobs, {}, () => fail(new BusinessError('first', { code: 'E1' })));
    const second = beanOn(queue('jobs.errors'), { errorDestination: out }, () => fail(new BusinessError('second')));
    const app = await startApp({ provider: await newProvider(), beans: [first, second] });
    await app.send(jobs, 1);
    expect(await messagesIn(app, out, 1)).toMatchObject([
      { failure: { origin: 'jobs', reason: 'business', attempts: 1, error: { message: 'first', code: 'E1' } } },
    ]);
  });

  it('is retried and replayed for the subscriber that failed alone, with fresh attempts and no expiry', async () => {
    const events = topic('events');
    let healthyRuns = 0;
    const runs: unknown[] = [];
    const healthy = beanOn(events, { subscription: 'healthy', concurrency: 5 }, () => void healthyRuns++);
    const settings = { subscription: 'flaky', concurrency: 5, redelivery: { attempts: 2, delay: 0 } };
    const flaky = beanOn(events, settings, (_, { message }) => {
      if (runs.push([message.deliveryCount, message.expiration !== undefined, message.failure]) < 4) fail();
    });
    const app = await startApp({ provider: await newProvider(), beans: [healthy, flaky] });
    await app.send(events, 'event', { timeToLive: '1h' });
    await messagesIn(app, 'events.flaky.errors', 1);
    expect(await app.admin.replay('events.flaky.errors')).toBe(1);
    await eventually(() => expect(runs).toHaveLength(4));
    await drained(app, events);
    await messagesIn(app, 'events.flaky.errors', 0);
    expect(runs).toEqual([
      [1, true, undefined],
      [2, true, undefined],
      [1, false, undefined],
      [2, false, undefined],
    ]);
    expect(healthyRuns).toBe(1);
  });

  it.each(['succeeds', 'is parked'])('holds up its unit of order until it %s, and no other unit', async (ending) => {
    const ordered = queue('ordered', { unitOfOrder: true });
    const done: unknown[] = [];
    let failures = 0;
    let isOver = false;
    const settings = { concurrency: 4, redelivery: { attempts: 10_000, delay: 10, maxDelay: 10 } };
    const bean = beanOn(ordered, settings, (body) => {
      if (body === 'A' && !isOver) fail(new Error(`failure ${++failures}`));
      if (body === 'A' && ending === 'is parked') fail(new BusinessError('no'));
      done.push(body);
    });
    const app = await startApp({ provider: await newProvider(), beans: [bean] });
    for (const body of ['A', 'B', 'C']) await app.send(ordered, body, { unitOfOrder: 'one' });
    await eventually(() => expect(failures).toBeGreaterThan(1));
    await app.send(ordered, 'X', { unitOfOrder: 'other' });
    await eventually(() => expect(done).toEqual(['X']));
    isOver = true;
    await eventually(() => expect(done.join('')).toBe(ending === 'succeeds' ? 'XABC' : 'XBC'));
  });

  it.each(['the commit throws', 'it is marked rollback-only'])('is charged an attempt when %s', async (cause) => {
    const real = await newProvider();
    const commit: Provider['commit'] = async (sends, settlements) =>
      cause === 'the commit throws' && sends.some(({ to }) => to.name === 'out')
        ? fail()
        : real.commit(sends, settlements);
    let runs = 0;
    const bean = beanOn(jobs, { redelivery: { attempts: 3, delay: 5 } }, (_, ctx) => {
      runs++;
      ctx.send(out, 'never');
      if (cause !== 'the commit throws') ctx.setRollbackOnly();
      return 'success';
    });
    const app = await startApp({ provider: wrap(real, { commit }), beans: [bean] });
    await expect(app.request(jobs, 1)).rejects.toMatchObject({ code: 'REQUEST_FAILED' });
    expect(await messagesIn(app, 'jobs.errors', 1)).toMatchObject([{ failure: { attempts: 3 } }]);
    await messagesIn(app, out, 0);
    expect(runs).toBe(3);
  });

  it('is rolled back at its timeout, and the handler that goes on is visible, set aside and refused', async () => {
    const wake = gate();
    const late = gate<unknown>();
    const users = new Map<unknown, object[]>();
    const destroyed: object[] = [];
    @MessageDriven(jobs, { timeout: 50, redelivery: { attempts: 1 } })
    class Hung {
      async onMessage(body: unknown, ctx: Context) {
        users.set(body, [this, ctx.session]);
        if (body !== 'hang') return;
        ctx.send(out, 'early');
        await wake.opened;
        late.open([ctx.signal.reason.code, (await rejectionOf(ctx.send(out, 'late'))).code]);
      }
      preDestroy() {
        destroyed.push(this);
      }
    }
    const app = await startApp({ provider: await newProvider(), beans: [Hung] });
    const messageId = await app.send(jobs, 'hang');
    expect(await messagesIn(app, 'jobs.errors', 1)).toMatchObject([
      { failure: { error: { code: 'HANDLER_TIMEOUT' } } },
    ]);
    await app.request(jobs, 'next');
    expect(new Set([...users.values()].flat()).size).toBe(4);
    expect(await app.admin.beans()).toMatchObject([{ handlers: [{ bean: 'Hung', messageId, stuck: true }] }]);
    expect(destroyed).toEqual([]);

    wake.open();
    expect(await late.opened).toEqual(['HANDLER_TIMEOUT', 'TRANSACTION_ENDED']);
    await eventually(() => expect(destroyed).toHaveLength(1));
    expect(destroyed[0]).toBe(users.get('hang')?.[0]);
    expect(await app.admin.beans()).toMatchObject([{ handlers: [], instances: 1 }]);
    await messagesIn(app, out, 0);
  });
});

it('gives a message three attempts in all, though four clients of a remote broker compete', async () => {
  const provider = await remoteProvider.setUp();
  const counts: number[] = [];
  const bean = beanOn(jobs, { redelivery: { attempts: 3, delay: 10 } }, (_, { message }) =>
    fail(counts.push(message.deliveryCount)),
  );
  const start = () => startApp({ provider: provider(), beans: [bean] });
  const [app] = await Promise.all([start(), start(), start(), start()]);
  await app.send(jobs, 1);
  expect(await messagesIn(app, 'jobs.errors', 1)).toMatchObject([{ failure: { attempts: 3 } }]);
  expect(counts).toEqual([1, 2, 3]);
});

it('times a handler by elapsed time, whichever way the wall clock jumps', async () => {
  const slow = queue('slow');
  const finish = gate<string>();
  const hang = (hours: number) => () => {
    setWallClock(() => Date.now() + hours * 3_600_000);
    return finish.opened;
  };
  const redelivery = { attempts: 1 };
  const app = await startApp({
    beans: [beanOn(slow, { timeout: '30m', redelivery }, hang(1)), beanOn(jobs, { timeout: 20, redelivery }, hang(-1))],
  });
  await app.send(jobs, 1);
  expect(await messagesIn(app, 'jobs.errors', 1)).toMatchObject([{ failure: { error: { code: 'HANDLER_TIMEOUT' } } }]);
  const answer = app.request(slow, 1, { timeout: '3h' });
  await eventually(async () => expect((await app.admin.beans())[0]?.handlers).toHaveLength(1));
  await app.send(out, 'a timer has fired since', { timeToLive: 5 });
  await messagesIn(app, 'out.expired', 1);
  finish.open('in time');
  expect(await answer).toBe('in time');
});
