import { builtIn, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, range, rejectionOf } from '../../container/support.js';
import { drained, messagesIn, startApp } from '../../support/apps.js';
import { eventually, gate } from '../../support/wait.js';
import { acknowledge, idsOf, outgoing, queueSpec } from '../rig.js';
import { memoryStore, stores } from '../stores.js';
import { startBroker } from './broker-rig.js';

const overQuota = { code: 'QUOTA_EXCEEDED' };
const once = { deduplicate: true };

describe('a send that does not fit', () => {
  const small = queueSpec('small', { quota: { messages: 2 } });

  it('waits for room, behind those that came before it', async () => {
    const rig = await startBroker(memoryStore, small);
    await rig.send(small, ['a', 'b']);
    const stored: string[] = [];
    for (const ids of [['c', 'd'], ['e'], ['f']]) void rig.send(small, ids).then(() => stored.push(...ids));
    const reader = await rig.read(small);
    const steps: string[] = [];
    for (const _ of range(4)) {
      await rig.settle(acknowledge(await reader.next()));
      await rig.quiet();
      steps.push(stored.join(''));
    }
    expect(steps).toEqual(['', 'cd', 'cde', 'cdef']);
    expect(rig.clock.timers.size).toBe(0);
  });

  it('is refused after 10 s, which lets a smaller one through', async () => {
    const rig = await startBroker(memoryStore, small);
    await rig.send(small, 'a');
    const large = rejectionOf(rig.send(small, ['b', 'c']));
    await rig.advance(9_999);
    const next = rig.send(small, 'd');
    await rig.quiet();
    expect(idsOf(await rig.browse(small))).toEqual(['a']);
    await rig.advance(1);
    expect(await large).toMatchObject({ ...overQuota, message: expect.stringContaining('quota of 2 messages') });
    await next;
    expect(idsOf(await rig.browse(small))).toEqual(['a', 'd']);
  });

  it('is not passed by an empty body, which would fit', async () => {
    const narrow = queueSpec('narrow', { quota: { bytes: 2 } });
    const rig = await startBroker(memoryStore, narrow);
    await rig.send(narrow, 'aa');
    const sending = [rig.send(narrow, 'b'), rig.send(narrow, 'c', { payload: '' })];
    await rig.settle(acknowledge(await (await rig.read(narrow)).next()));
    await Promise.all(sending);
    expect(idsOf(await rig.browse(narrow))).toEqual(['b', 'c']);
  });

  it('is refused at once if it never could', async () => {
    const rig = await startBroker(memoryStore, small);
    await expect(rig.send(small, ['a', 'b', 'c'])).rejects.toThrow('can never take this much');
  });

  it('goes in when the quota is raised', async () => {
    const rig = await startBroker(memoryStore, small);
    await rig.send(small, ['a', 'b']);
    const sending = rig.send(small, 'c');
    await rig.provider.declare([{ ...small, quota: { messages: 3 } }]);
    await sending;
    expect(await rig.stats(small)).toMatchObject({ current: 3 });
  });

  it('is refused when the broker closes, and leaves no timer', async () => {
    const rig = await startBroker(memoryStore, small);
    await rig.send(small, ['a', 'b']);
    const before = rejectionOf(rig.send(small, 'c', once));
    const closing = rig.provider.close();
    const during = rejectionOf(rig.send(small, 'd'));
    await closing;
    expect([await before, await during]).toMatchObject([{ code: 'NOT_SENT' }, { code: 'NOT_SENT' }]);
    expect(rig.clock.timers.size).toBe(0);
  });

  it('does not hold up a commit that consumes from the same queue', async () => {
    const four = queueSpec('four', { quota: { messages: 4 } });
    const rig = await startBroker(memoryStore, four);
    await rig.send(four, ['a', 'b', 'c', 'd']);
    const outsider = rejectionOf(rig.send(four, 'outsider'));
    const [a, b, c] = (await (await rig.read(four)).take(3)).map(acknowledge);
    const two = (id: string) => [outgoing(four, `${id}1`), outgoing(four, `${id}2`)];
    await rig.provider.commit(two('a'), [a as never]);
    const overMargin = rig.provider.commit(two('b'), [b as never]);
    await rig.settle(c as never);
    await overMargin;
    expect(idsOf(await rig.browse(four))).toEqual(['d', 'a1', 'a2', 'b1', 'b2']);
    await rig.advance(10_000);
    expect(await outsider).toMatchObject(overQuota);
  });
});

describe.each(stores)('a repeated id, sent to a full queue on the $name store', (store) => {
  it.each([0, 10_000])('is dropped as a repeat, with a wait of %i ms', async (wait) => {
    const small = queueSpec('small', { quota: { messages: 2, wait } });
    const rig = await startBroker(store, small);
    await Promise.all(['a', 'b', 'b'].map((id) => rig.send(small, id, once)));
    await rig.restart();
    await rig.send(small, ['a', 'b'], once);
    const refused = rejectionOf(rig.send(small, ['a', 'c'], once));
    await rig.quiet();
    await rig.advance(wait);
    expect(await refused).toMatchObject(overQuota);
    await rig.settle(acknowledge(await (await rig.read(small)).next()));
    await rig.send(small, ['a', 'b', 'c'], once);
    expect(idsOf(await rig.browse(small))).toEqual(['b', 'c']);
  });

  it('is dropped when the first with that id took the last place while both waited', async () => {
    const one = queueSpec('one', { quota: { messages: 1 } });
    const rig = await startBroker(store, one);
    await rig.send(one, 'a');
    const [first, repeat] = [rig.send(one, 'b', once), rig.send(one, 'b', once)];
    await rig.quiet();
    await rig.settle(acknowledge(await (await rig.read(one)).next()));
    await first;
    await rig.advance(10_000);
    await repeat;
    expect(idsOf(await rig.browse(one))).toEqual(['b']);
  });
});

describe('an app with quotas', () => {
  it('holds many senders to the quota, and keeps their order', async () => {
    const work = queue<number>('work', { quota: { messages: 5, wait: '1h' } });
    const [seen, held] = [[] as number[], [] as number[]];
    const bean = beanOn(work, {}, async (n) => {
      const { current, pending } = await app.admin.stats(work);
      held.push(current + pending);
      seen.push(n);
    });
    const app = await startApp({ beans: [bean], producers: { timeout: '2h' } });
    await Promise.all(range(1500).map((n) => app.send(work, n)));
    await drained(app, work);
    expect(seen).toEqual(range(1500));
    expect(Math.max(...held)).toBe(5);
  });

  it('goes on sending elsewhere while more senders wait than there are producers', async () => {
    const [full, other] = [queue('full', { quota: { messages: 1, wait: '1h' } }), queue('other')];
    const app = await startApp({ producers: { size: 2, timeout: '2h' } });
    await app.send(full, 'first');
    const waiting = range(5).map((n) => rejectionOf(app.send(full, n)));
    await app.send(other, 'passes');
    await app.stop({ timeout: 0 });
    for (const error of await Promise.all(waiting)) expect(error.code).toBe('NOT_SENT');
  });

  it('holds all destinations together to the quota of the broker', async () => {
    const [a, b] = [queue('a'), queue('b')];
    const app = await startApp({ provider: builtIn({ store: 'memory:', quota: { bytes: 8, wait: 0 } }) });
    await Promise.all([app.send(a, 'four'), app.send(b, 'four')]);
    await expect(app.send(b, 'x')).rejects.toThrow('The broker is at its quota of 8 bytes');
    await app.admin.purge(a);
    await app.send(b, 'x');
  });

  it('lets a transacted session empty a full broker while every producer waits', async () => {
    const work = queue('work');
    const provider = builtIn({ store: 'memory:', quota: { messages: 1, wait: '1h' } });
    const app = await startApp({ provider, producers: { size: 2, timeout: '2h' } });
    const sending = Promise.all(range(6).map((n) => app.send(work, n)));
    const session = app.createSession({ transacted: true });
    const consumer = await session.createConsumer(work);
    for (const n of range(6)) {
      expect((await consumer.receive())?.body).toBe(n);
      await session.commit();
    }
    await sending;
  });

  it('makes a publisher wait for the one subscription that is full', async () => {
    const news = topic<number>('news', { quota: { messages: 2 } });
    const [slow, quick, release] = [[] as number[], [] as number[], gate()];
    const app = await startApp({
      beans: [beanOn(news, { subscription: 'slow' }, (n) => release.opened.then(() => slow.push(n)))],
    });
    const consumer = await app.createSession().createConsumer(news, { subscription: 'quick' });
    consumer.listen(({ body }) => void quick.push(body));
    const sending = Promise.all(range(5).map((n) => app.send(news, n)));
    await eventually(() => expect(quick).toEqual([0, 1]));
    await drained(app, 'news.quick');
    expect(await app.admin.stats(news)).toMatchObject({ total: 2 });
    release.open();
    await sending;
    await eventually(() => expect([slow, quick]).toEqual([range(5), range(5)]));
  });

  it('lets a bean send two for one to its own full queue', async () => {
    const quota = { messages: 2, wait: '1h' } as const;
    const work = queue<number>('work', { quota, sort: [{ header: 'arrival', order: 'desc' }] });
    const app = await startApp();
    await Promise.all([app.send(work, 0), app.send(work, 1)]);
    await app.addBean(beanOn(work, {}, (n, ctx) => void range(n * 2).map(() => ctx.send(work, 0))));
    await drained(app, work);
    expect(await app.admin.stats(work)).toMatchObject({ total: 4 });
  });

  it('lets two beans feed each other when both their queues are full', async () => {
    const quota = { messages: 3, wait: '1h' } as const;
    const [ping, pong, done] = [queue<number>('ping', { quota }), queue<number>('pong', { quota }), queue('done')];
    const app = await startApp();
    await Promise.all([ping, pong].flatMap((to) => range(3).map(() => app.send(to, 20))));
    await app.addBean(beanOn(ping, {}, (n, ctx) => void ctx.send(n > 0 ? pong : done, n - 1)));
    await app.addBean(beanOn(pong, {}, (n, ctx) => void ctx.send(n > 0 ? ping : done, n - 1)));
    await messagesIn(app, done, 6);
  });

  it('runs a handler once while its send waits for a slower bean', async () => {
    const [input, narrow] = [queue<number>('input'), queue<number>('narrow', { quota: { messages: 4, wait: '1h' } })];
    const [seen, runs] = [[] as number[], [] as number[]];
    const app = await startApp({
      beans: [beanOn(input, { concurrency: 8 }, (n, ctx) => runs.push(n) && void ctx.send(narrow, n))],
    });
    await Promise.all(range(200).map((n) => app.send(input, n)));
    await messagesIn(app, narrow, 4);
    await app.addBean(beanOn(narrow, {}, (n) => seen.push(n)));
    await eventually(() => expect(seen).toHaveLength(200));
    expect(seen).toEqual(runs);
    expect(new Set(runs).size).toBe(200);
  });

  it('stops while a handler waits for room, and charges it no attempt', async () => {
    const [input, full] = [queue('input'), queue('full', { quota: { messages: 1, wait: '1h' } })];
    const [provider, ran] = [builtIn({ store: 'memory:' }), gate()];
    const bean = beanOn(input, { redelivery: { attempts: 1 } }, (_, ctx) => ctx.send(full, 2).then(() => ran.open()));
    const first = await startApp({ provider, beans: [bean] });
    await first.send(full, 1);
    await first.send(input, 'work');
    await ran.opened;
    await first.stop({ timeout: 20 });
    const second = await startApp({ provider });
    expect(await messagesIn(second, input, 1)).toMatchObject([{ body: 'work' }]);
    await messagesIn(second, full, 1);
  });
});
