import { type App, type Provider, queue } from 'beanpost';
import { postgres } from 'beanpost/postgres';
import { describe, expect, it } from 'vitest';
import { beanOn, fail, inMemory, range } from '../container/support.js';
import { messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { sharedPostgres } from '../support/postgres.js';
import { fileProvider, rabbitMqProviders } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';
import { aroundCommit, bodiesOf, done, jobs, poolOn, type Shop, shop, statementsOn } from './support.js';

/** Commits sends through an app that cannot relay them, and resolves to their ids. */
async function strand({ resources }: Shop, provider: Provider, bodies: unknown[]) {
  const app = await startApp({ provider: aroundCommit(provider, async () => fail()), destinations: [done] });
  const ids = await app.transaction({ resources }, ({ send }) => Promise.all(bodies.map((body) => send(done, body))));
  await app.stop();
  return ids;
}

function sendAll(app: App, { resources }: Shop, to: typeof done, bodies: unknown[]) {
  return app.transaction({ resources }, ({ send }) => bodies.forEach((body) => void send(to, body)));
}

describe.runIf(sharedPostgres).each(rabbitMqProviders)('the relays of several apps on $name', (kind) => {
  it('send each row once, in order', async () => {
    const store = await shop();
    const open = await kind.setUp();
    await strand(store, open(), range(1500));
    const start = () => startApp({ provider: open(), resources: [postgres(poolOn(store.url))], destinations: [done] });
    const [app] = await Promise.all([start(), start(), start()]);
    await eventually(async () => expect(await store.outbox()).toEqual([]));
    await eventually(async () => expect((await app.admin.stats(done)).current).toBe(1500));
    const received: unknown[] = [];
    await app.addBean(beanOn(done, { concurrency: 1 }, (body) => void received.push(body)));
    await eventually(() => expect(received).toHaveLength(1500));
    expect(received).toEqual(range(1500));
  });

  it('take up by their poll what another has left', async () => {
    const store = await shop();
    const open = await kind.setUp();
    const resources = [postgres(poolOn(store.url), { pollInterval: '50ms' })];
    const survivor = await startApp({ provider: open(), resources, destinations: [done] });
    const ids = await strand(store, open(), [1, 2]);
    expect((await messagesIn(survivor, done, 2)).map(({ id }) => id)).toEqual(ids);
  });
});

describe.runIf(sharedPostgres)('the relay', () => {
  it('keeps a row until the broker has confirmed it', async () => {
    const store = await shop();
    const [reached, confirm] = [gate(), gate()];
    const provider = aroundCommit(await inMemory(), async (run) => {
      await run();
      reached.open();
      await confirm.opened;
    });
    const sending = sendAll(await startApp({ provider }), store, done, [1]);
    await reached.opened;
    expect(await store.outbox()).toHaveLength(1);
    confirm.open();
    await sending;
    expect(await store.outbox()).toEqual([]);
  });

  it("leaves another broker's rows alone", async () => {
    const store = await shop();
    const open = await fileProvider.setUp();
    await strand(store, open(), ['for the first']);
    const other = await startApp({ provider: (await fileProvider.setUp())(), resources: store.resources });
    await sendAll(other, store, done, ['for the second']);
    expect(bodiesOf(await messagesIn(other, done, 1))).toEqual(['for the second']);
    const first = await startApp({ provider: open(), resources: store.resources });
    expect(bodiesOf(await messagesIn(first, done, 1))).toEqual(['for the first']);
  });

  it('holds what does not fit a full queue, in order, and serves the other queues meanwhile', async () => {
    const store = await shop();
    const narrow = queue('narrow', { quota: { messages: 2 } });
    const app = await startApp({ destinations: [narrow, jobs] });
    await sendAll(app, store, narrow, range(6));
    await sendAll(app, store, jobs, ['passes']);
    await messagesIn(app, jobs, 1);
    expect((await store.outbox()).length).toBeGreaterThanOrEqual(4);
    const received: unknown[] = [];
    await app.addBean(beanOn(narrow, { concurrency: 1 }, (body) => void received.push(body)));
    await eventually(() => expect(received).toEqual(range(6)));
  });

  it('sends a row that was set aside once its error is cleared', async () => {
    const store = await shop();
    const open = await fileProvider.setUp();
    await strand(store, open(), [1]);
    await store.sql(`UPDATE beanpost.beanpost_outbox SET headers = '!' || headers`);
    const { logger, lines } = recordLogs('error');
    const resources = [postgres(poolOn(store.url), { pollInterval: '20ms' })];
    const app = await startApp({ provider: open(), resources, destinations: [done], logger });
    expect(lines).toMatchObject([{ msg: 'an outbox row cannot be sent; it was set aside', row: '1' }]);
    await store.sql('UPDATE beanpost.beanpost_outbox SET headers = substr(headers, 2), error = NULL');
    expect(bodiesOf(await messagesIn(app, done, 1))).toEqual([1]);
  });

  it('serves many commits of a busy bean with one pass', async () => {
    const { pool, resources } = await shop();
    const statements = statementsOn(pool);
    const worker = beanOn(jobs, { resources, concurrency: 8 }, (body, { send }) => send(done, body));
    const app = await startApp({ beans: [worker], destinations: [done] });
    await app.transaction(({ send }) => range(200).forEach((n) => void send(jobs, n)));
    await messagesIn(app, done, 200);
    expect(statements.filter((text) => text.includes('pg_advisory')).length).toBeLessThan(100);
  });

  it('relays bodies that together exceed a page', async () => {
    const store = await shop();
    const app = await startApp();
    await sendAll(
      app,
      store,
      done,
      range(3).map((n) => Buffer.alloc(8.5 * 1024 * 1024, n)),
    );
    await eventually(async () => expect((await app.admin.stats(done)).bytes).toBe(3 * 8.5 * 1024 * 1024));
  });
});
