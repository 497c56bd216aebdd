import { join } from 'node:path';
import { queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { range } from '../container/support.js';
import { beanOn, input, output, withCode } from '../session/fixtures.js';
import { messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { freshDatabase, sharedPostgres } from '../support/postgres.js';
import { builtInProviders, providers } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';
import { allBodies, refuse, sendRange, startOn } from './support.js';

describe.each(providers)('looking at $name', (under) => {
  it('lists queues, topics, subscriptions and error queues, with counts and rates', async () => {
    const news = topic('news');
    const app = await startOn(under, {
      beans: [beanOn(news, refuse, { subscription: 'mail' })],
      destinations: [input],
    });
    await app.send(news, 1);
    await messagesIn(app, 'news.mail.errors', 1);
    await app.admin.destinations();
    await sendRange(app, input, 3);
    const listed = Object.fromEntries((await app.admin.destinations()).map((each) => [each.name, each]));
    expect(listed).toMatchObject({
      in: { kind: 'queue', current: 3, pending: 0, total: 3, isParking: false, paused: [], rates: { out: 0 } },
      news: { kind: 'topic', subscriptions: ['news.mail'] },
      'news.mail': { kind: 'subscription', consumers: 1 },
      'news.mail.errors': { current: 1, isParking: true },
    });
    expect(listed.in?.rates.in).toBeGreaterThan(0);
  });

  it('pages through a selector and a search', async () => {
    const app = await startOn(under);
    await sendRange(app, input, 40);
    expect(await allBodies(app, 'in', { selector: 'n > 30', limit: 4 })).toEqual(range(9).map((n) => n + 31));
    await app.send(input, { text: 'a (b) c' }, { properties: { n: 0 } });
    expect(await allBodies(app, 'in', { search: 'A (B', selector: 'n = 0' })).toEqual([{ text: 'a (b) c' }]);
  });

  it('keeps the order when a short look follows a long one', async () => {
    const app = await startOn(under);
    const ids = await sendRange(app, input, 30);
    await app.admin.browse(input, { limit: 20 });
    await app.admin.browse(input, { limit: 3 });
    await app.admin.purge(input, { id: ids[29] });
    expect(await allBodies(app, 'in', { limit: 7 })).toEqual(range(29));
  });

  it("changes a bean's concurrency by name, and lists its handlers and the oldest message's age", async () => {
    const held = gate();
    const app = await startOn(under, { beans: [beanOn(input, () => held.opened)] });
    const start = Date.now();
    const ids = await sendRange(app, input, 5);
    const sent = Date.now();
    await app.admin.setConcurrency('Handler', 3);
    const running = async () => (await app.admin.beans())[0]?.handlers.map(({ messageId }) => messageId);
    await eventually(async () => expect(await running()).toEqual(ids.slice(0, 3)));
    const least = Date.now() - sent;
    const { oldestAge } = await app.admin.stats(input);
    expect(oldestAge).toBeGreaterThanOrEqual(least);
    expect(oldestAge).toBeLessThanOrEqual(Date.now() - start);
    await expect(app.admin.setConcurrency('Handler', 0)).rejects.toMatchObject({ code: 'INVALID_OPTION' });
    await expect(app.admin.setConcurrency('Other', 1)).rejects.toMatchObject(withCode('INVALID_BEAN', 'Handler'));
    held.open();
  });
});

it.each(builtInProviders)('counts waiting, pending and total bytes on $name', async (under) => {
  const app = await startOn(under);
  const id = await app.send(input, 'x');
  await app.send(input, 'x'.repeat(10));
  await app.send(input, 'x'.repeat(100), { delay: '1h' });
  await app.admin.purge(input, { id });
  expect(await app.admin.stats(input)).toMatchObject({ bytes: 110, pendingBytes: 100, totalBytes: 111 });
});

describe('storage', () => {
  it("is a file store's size and its disk's free space", async () => {
    const app = await startApp({ provider: `file:${tempFolder()}` });
    await app.send(input, 'x'.repeat(1_000_000));
    const [provider] = await app.admin.providers();
    expect(provider?.storage?.size).toBeGreaterThan(1_000_000);
    expect(provider?.storage?.free).toBeGreaterThan(0);
  });

  it.runIf(sharedPostgres)('is the size of a PostgreSQL store, which keeps pauses and has no backup here', async () => {
    const provider = await freshDatabase();
    const first = await startApp({ provider });
    await sendRange(first, input, 10);
    await first.admin.pause(input);
    expect((await first.admin.providers())[0]?.storage?.size).toBeGreaterThan(0);
    await expect(first.admin.backup(tempFolder())).rejects.toMatchObject({ code: 'UNSUPPORTED' });
    await first.stop();
    const stats = await (await startApp({ provider })).admin.stats(input);
    expect(stats).toMatchObject({ current: 10, paused: ['consumption'], oldestAge: expect.any(Number) });
  });
});

describe('a backup', () => {
  it('holds one moment of a store that is in use', async () => {
    const [ping, pong] = [queue('ping'), queue('pong')];
    const beans = [
      beanOn(ping, (n, ctx) => void ctx.send(pong, n), { concurrency: 8 }),
      beanOn(pong, (n, ctx) => void ctx.send(ping, n), { concurrency: 8 }),
    ];
    const app = await startApp({ provider: `file:${tempFolder()}`, beans });
    await app.transaction(({ send }) => range(100).map(() => send(output, 'x'.repeat(100_000))));
    await sendRange(app, ping, 300);
    const directory = join(tempFolder(), 'copy');
    await app.admin.backup(directory);
    await expect(app.admin.backup(directory)).rejects.toMatchObject(withCode('INVALID_OPTION', 'not empty'));
    await app.stop();
    const copy = await startApp({ provider: `file:${directory}` });
    const bodies = [...(await allBodies(copy, 'ping')), ...(await allBodies(copy, 'pong'))] as number[];
    expect(bodies.toSorted((a, b) => a - b)).toEqual(range(300));
    expect((await copy.admin.stats(output)).current).toBe(100);
  });
});
