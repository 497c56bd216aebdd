import { AsyncLocalStorage } from 'node:async_hooks';
import { type App, BusinessError, bridge, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, fail, range, rejectionOf } from '../container/support.js';
import { type Address, networkAddresses, postgresAddresses, remoteAddress } from '../support/addresses.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { startProxy } from '../support/proxy.js';
import { startServer } from '../support/remote.js';
import { untimed, withTimePassing } from '../support/time.js';
import { eventually, gate } from '../support/wait.js';

const [jobs, out] = [queue('jobs'), queue('out')];

const becomes = (app: App, status: string) => eventually(() => expect(app.health().status).toBe(status));

async function behindProxy({ address }: Address) {
  const url = await address();
  const proxy = await startProxy(Number(new URL(url).port));
  return { proxy, provider: proxy.front(url) };
}

describe.each(networkAddresses)('a reconnection to $name', (server) => {
  it("runs outside the async context of the app's starter and of its senders", async () => {
    const { proxy, provider } = await behindProxy(server);
    const storage = new AsyncLocalStorage<string>();
    const seen: unknown[] = [];
    const note = (what: unknown) => void seen.push([what, storage.getStore()]);
    const app = await storage.run('starter', () =>
      startApp({ provider, beans: [beanOn(jobs, {}, note)], onConnectionEvent: ({ type }) => note(type) }),
    );
    await storage.run('sender', () => app.send(out, 1));
    seen.length = 0;
    proxy.cut();
    await eventually(() => expect(seen).toHaveLength(2));
    await storage.run('sender', () => app.send(jobs, 'handled'));
    await eventually(() => expect(seen).toHaveLength(3));
    expect(seen).toEqual(['disconnected', 'connected', 'handled'].map((what) => [what, undefined]));
  });
});

// RabbitMQ has these in its own folder.
describe.each([remoteAddress, ...postgresAddresses])('an outage of $name', (server) => {
  it('shows in an app that only sends, ends each send by its deadline, and leaves the pool whole', async () => {
    const { proxy, provider } = await behindProxy(server);
    const app = await startApp({ provider, destinations: [jobs], producers: { size: 2, timeout: 200 } });
    proxy.refuse();
    await becomes(app, 'down');
    const errors = await withTimePassing(201, () => Promise.all(range(20).map((n) => rejectionOf(app.send(jobs, n)))));
    const inDoubt = range(20).filter((n) => errors[n]?.code !== 'NOT_SENT');
    expect(inDoubt.length).toBeLessThanOrEqual(2);
    for (const n of inDoubt) expect(errors[n]?.code).toBe('OUTCOME_UNKNOWN');
    proxy.pass();
    await becomes(app, 'up');
    await untimed(() => Promise.all([...'abc'].map((body) => app.send(jobs, body))));
    const bodies = (await app.admin.browse(jobs)).messages.map(({ body }) => body);
    expect(bodies.filter((body) => !inDoubt.includes(body as number))).toEqual([...'abc']);
  });

  it('is followed by many requests at once, of which one fails without waiting', async () => {
    const { proxy, provider } = await behindProxy(server);
    const double = beanOn(jobs, { concurrency: 4 }, (n) => (n === -1 ? fail(new BusinessError('no')) : Number(n) * 2));
    const app = await startApp({ provider, beans: [double] });
    expect(await app.request(jobs, 1)).toBe(2);
    proxy.refuse();
    await becomes(app, 'down');
    const failing = rejectionOf(app.request(jobs, -1, { timeout: '1h' }));
    const answers = Promise.all(range(50).map((n) => app.request(jobs, n)));
    proxy.pass();
    expect(await answers).toEqual(range(50).map((n) => n * 2));
    expect(await failing).toBeInstanceOf(BusinessError);
    expect(await app.admin.stats(jobs)).toMatchObject({ total: 52, consumers: 1 });
  });

  it("keeps a bridge's messages at the source, at the start and later, and they then arrive in order", async () => {
    const { proxy, provider } = await behindProxy(server);
    const target = queue('out', { provider });
    proxy.refuse();
    const app = await startApp({ bridges: [bridge({ from: jobs, to: target })] });
    for (const round of range(2)) {
      proxy.refuse();
      await becomes(app, 'degraded');
      await Promise.all(range(5).map((n) => app.send(jobs, round * 5 + n)));
      const { current, pending } = await app.admin.stats(jobs);
      expect(current + pending).toBe(5);
      proxy.pass();
      await drained(app, jobs);
    }
    expect((await messagesIn(app, target, 10)).map(({ body }) => body)).toEqual(range(10));
  });
});

it('lets a handler that outlasts its connection to a remote broker settle nothing on the next', async () => {
  const { proxy, provider } = await behindProxy(remoteAddress);
  const [late, again] = [gate(), gate()];
  const runs: boolean[] = [];
  const bean = beanOn(jobs, { concurrency: 2 }, (_, ctx) => {
    const run = runs.push(ctx.message.redelivered);
    ctx.send(out, `run ${run}`);
    return (run === 1 ? late : again).opened;
  });
  const app = await startApp({ provider, beans: [bean] });
  await app.send(jobs, 1);
  await eventually(() => expect(runs).toEqual([false]));
  proxy.cut();
  await eventually(() => expect(runs).toEqual([false, true]));
  late.open();
  await eventually(async () => expect((await app.admin.beans())[0]?.handlers).toHaveLength(1));
  await app.send(out, 'after the late return');
  expect(await app.admin.stats(jobs)).toMatchObject({ pending: 1, consumers: 1 });
  again.open();
  expect(await messagesIn(app, out, 2)).toMatchObject([{ body: 'after the late return' }, { body: 'run 2' }]);
});

it('leaves a slow client of a remote broker its message, through many heartbeats', async () => {
  const { server, provider } = await startServer({ broker: { heartbeat: 200 } });
  const [running, finish] = [gate<AbortSignal>(), gate()];
  const slow = beanOn(jobs, {}, (_, { signal }) => {
    running.open(signal);
    return finish.opened;
  });
  await startApp({ provider: provider(), beans: [slow] });
  await server.send(jobs, 'slow');
  const signal = await running.opened;
  const rival = await server.createSession().createConsumer(jobs);
  await server.send(jobs, 'six heartbeats later', { delay: 1_200 });
  expect([(await rival.receive())?.body, signal.aborted]).toEqual(['six heartbeats later', false]);
  finish.open();
  await drained(server, jobs);
});
