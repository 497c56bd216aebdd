import { BusinessError, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { builtInProviders, providers, rabbitMqProviders, remoteProvider } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';
import { beanOn, fail, range } from './support.js';

const jobs = queue('jobs');
const events = topic('events');
const refuse = () => fail(new BusinessError('no'));

describe.each(providers)('on $name', (under) => {
  const { setUp } = under;
  const builtIn = builtInProviders.includes(under);
  const newProvider = async () => (await setUp())();

  describe('a bean', () => {
    it.for([
      { when: 'by default', jobs },
      { when: 'when its sort says so', jobs: queue('jobs', { sort: [{ header: 'priority', order: 'desc' }] }) },
    ])('takes a backlog by priority, then by arrival, $when', async ({ jobs, when }) => {
      const seen: unknown[] = [];
      const provider = await newProvider();
      const app = await startApp({ provider });
      if (when === 'by default' && !provider.capabilities.sorting) {
        const refusal = { code: 'UNSUPPORTED', message: expect.stringMatching(/"priority".*sort/) };
        return expect(app.send(jobs, 'a', { priority: 9 })).rejects.toMatchObject(refusal);
      }
      for (const [body, priority] of Object.entries({ a: 0, b: 4, c: 9, d: 4, e: 9 })) {
        await app.send(jobs, body, { priority });
      }
      await app.addBean(beanOn(jobs, {}, (body) => seen.push(body)));
      await eventually(() => expect(seen.join('')).toBe('cebda'));
    });

    it('gets a delayed message no earlier than it is due, and others meanwhile', async () => {
      const waited = new Map<unknown, number>();
      const bean = beanOn(jobs, {}, (body, { message }) => void waited.set(body, Date.now() - message.timestamp));
      const app = await startApp({ provider: await newProvider(), beans: [bean] });
      await app.send(jobs, 'next month', { delay: '30d' });
      await app.send(jobs, 'soon', { delay: 60 });
      await app.send(jobs, 'now');
      await eventually(() => expect([...waited.keys()].sort()).toEqual(['now', 'soon']));
      expect(waited.get('soon')).toBeGreaterThanOrEqual(60);
    });

    it('never gets a message that expired while it was busy', async () => {
      const finish = gate();
      const seen: unknown[] = [];
      const bean = beanOn(jobs, {}, (body) => seen.push(body) && finish.opened);
      const app = await startApp({ provider: await newProvider(), beans: [bean] });
      await app.send(jobs, 'slow');
      await app.send(jobs, 'stale', { timeToLive: 20 });
      const expired = Date.now() + 20;
      await app.send(jobs, 'fresh', { timeToLive: '1h' });
      await eventually(() => expect(Date.now()).toBeGreaterThan(expired));
      finish.open();
      expect(await messagesIn(app, 'jobs.expired', 1)).toMatchObject([
        { body: 'stale', expiration: undefined, failure: { reason: 'expired', origin: 'jobs' } },
      ]);
      await eventually(() => expect(seen).toEqual(['slow', 'fresh']));
    });
  });

  describe('a subscription', () => {
    it('that is durable collects while its bean is down; one that is not starts afresh', async () => {
      const provider = await setUp();
      const seen = { durable: [] as unknown[], live: [] as unknown[] };
      const beans = [
        beanOn(events, { subscription: 'audit' }, (body) => void seen.durable.push(body)),
        beanOn(events, { durable: false }, (body) => void seen.live.push(body)),
      ];
      await (await startApp({ provider: provider(), beans })).stop();
      const sender = await startApp({ provider: provider() });
      await sender.send(events, 'while down');
      await sender.stop();
      const app = await startApp({ provider: provider(), beans });
      await app.send(events, 'while up');
      await eventually(() => expect(seen).toEqual({ durable: ['while down', 'while up'], live: ['while up'] }));
    });

    it('is shared by the beans that name it, while each nameless one gets every message', async () => {
      const [shared, first, second] = [[], [], []] as [unknown[], unknown[], unknown[]];
      const beans = [
        ...range(2).map(() => beanOn(events, { subscription: 'audit' }, (body) => void shared.push(body))),
        ...[first, second].map((seen) => beanOn(events, { durable: false }, (body) => void seen.push(body))),
      ];
      const app = await startApp({ provider: await newProvider(), beans });
      await Promise.all(range(8).map((n) => app.send(events, n)));
      await drained(app, events);
      await eventually(() => expect([shared.toSorted(), first, second]).toEqual([range(8), range(8), range(8)]));
    });

    it("without a name parks its failures under the topic's name", async () => {
      const app = await startApp({
        provider: await newProvider(),
        beans: [beanOn(events, { durable: false }, refuse)],
      });
      await app.send(events, 'event');
      expect(await messagesIn(app, 'events.errors', 1)).toMatchObject([{ body: 'event' }]);
    });
  });

  describe('error and expiration destinations', () => {
    it("are the destination's own, and a bean's errorDestination wins over it", async () => {
      const template = { errorDestination: 'failed', expirationDestination: queue('stale') };
      const [plain, special, unread] = [queue('plain', template), queue('special', template), queue('idle', template)];
      const beans = [beanOn(plain, {}, refuse), beanOn(special, { errorDestination: 'review' }, refuse)];
      const app = await startApp({ provider: await newProvider(), beans });
      await Promise.all([app.send(plain, 1), app.send(special, 2), app.send(unread, 3, { timeToLive: 1 })]);
      expect(await messagesIn(app, 'failed', 1)).toMatchObject([{ body: 1, failure: { origin: 'plain' } }]);
      expect(await messagesIn(app, 'review', 1)).toMatchObject([{ body: 2, failure: { origin: 'special' } }]);
      expect(await messagesIn(app, 'stale', 1)).toMatchObject([{ body: 3, failure: { origin: 'idle' } }]);
    });

    it.each([
      ['log', ['failed', 'stale']],
      ['discard', []],
    ])("named '%s' delete the message, and log %j", async (policy, logged) => {
      const { lines, logger } = recordLogs('warn');
      const failing = queue('failing', { errorDestination: policy });
      const unread = queue('unread', { expirationDestination: policy });
      const app = await startApp({ provider: await newProvider(), logger, beans: [beanOn(failing, {}, refuse)] });
      await expect(app.request(failing, 1, { id: 'failed' })).rejects.toThrow(BusinessError);
      const sending = app.send(unread, 2, { id: 'stale', timeToLive: 1 });
      const refused = policy === 'log' && !builtIn;
      await (refused ? expect(sending).rejects.toMatchObject({ code: 'UNSUPPORTED' }) : sending);
      await Promise.all([drained(app, failing), drained(app, unread)]);
      await Promise.all([messagesIn(app, 'failing.errors', 0), messagesIn(app, queue('unread.expired'), 0)]);
      await app.stop();
      // A server logs what expires in it.
      const here = builtIn && under !== remoteProvider ? logged : logged.filter((id) => id !== 'stale');
      expect(lines.map(({ messageId }) => messageId).sort()).toEqual(here);
    });
  });
});

// The built-in broker's own window has tests of its own.
it.each([remoteProvider, ...rabbitMqProviders])(
  'fetches only so much of a backlog ahead from $name for a fast bean, and serves another queue and a stop meanwhile',
  async ({ setUp }) => {
    const [provider, size] = [await setUp(), 8_000];
    const [halfway, resume] = [gate(), gate()];
    let handled = 0;
    const drain = beanOn(jobs, {}, async () => {
      if (++handled !== 1_000) return;
      halfway.open();
      await resume.opened;
    });
    const pings = queue('pings');
    const app = await startApp({ provider: provider(), beans: [beanOn(pings, {}, () => 'pong')] });
    await app.transaction(({ send }) => range(size).map((n) => send(jobs, n)));
    await app.addBean(drain);
    await halfway.opened;
    expect(await app.request(pings, 1)).toBe('pong');
    // RabbitMQ fills each new prefetch beside what is left of the last.
    expect((await app.admin.stats(jobs)).current).toBeGreaterThanOrEqual(size - handled - 3 * 2_048);
    const stopping = app.stop();
    setImmediate(resume.open);
    expect(await stopping).toEqual({ unfinished: [] });
    expect(handled).toBe(1_000);
  },
);
