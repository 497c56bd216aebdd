import type { Options } from 'amqplib';
import { BusinessError, type Message, queue, topic } from 'beanpost';
import { expect, it } from 'vitest';
import { z } from 'zod';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { freshVhost } from '../support/rabbitmq.js';
import { holdWallClock } from '../support/time.js';
import { eventually } from '../support/wait.js';
import { bean, onEachBroker, plainChannel, watchedApp } from './support.js';

const work = queue('work');

const ODD_PROPERTIES: Record<string, Options.Publish> = {
  none: {},
  'odd types': {
    headers: {
      bytes: Buffer.from([0, 255]),
      nothing: null,
      list: [1, 'two', { three: 3 }],
      table: { '!': 'object', value: { '!': 'nonsense' } },
      time: { '!': 'timestamp', value: 1 },
      decimal: { '!': 'decimal', value: { places: 2, digits: 1234 } },
      huge: { '!': 'double', value: 1e300 },
      '': 'no name',
      CC: ['elsewhere'],
    },
  },
  'our own headers, mistyped': {
    headers: {
      'beanpost-attempts': 'many',
      'beanpost-timestamp': -1,
      'beanpost-failure': '{',
      'beanpost-first-error': '[]',
      'beanpost-unit': 7,
      'beanpost-via': [null],
      'x-death': 'none',
      'x-delivery-count': 'some',
    },
  },
  'one huge header': { headers: { huge: 'x'.repeat(60_000) } },
  'many headers': { headers: Object.fromEntries(Array.from({ length: 3000 }, (_, index) => [`h${index}`, index])) },
  'odd properties': { messageId: '', type: '', replyTo: 'nobody', priority: 200, userId: 'guest', timestamp: 2 ** 52 },
};

onEachBroker("another program's message", (broker) => {
  it('is handled, retried and parked with its bytes, whatever its headers', async () => {
    const { url } = await freshVhost(broker);
    const runs: string[] = [];
    const Failing = bean(work, { redelivery: { attempts: 2, delay: 10 } }, (body: Uint8Array | string) => {
      runs.push(Buffer.from(body).toString());
      throw new Error('it always fails');
    });
    const { app, types } = await watchedApp({ provider: url, beans: [Failing] });
    const channel = await plainChannel(url);
    const names = Object.keys(ODD_PROPERTIES).sort();
    for (const name of names) channel.sendToQueue('work', Buffer.from(name), ODD_PROPERTIES[name]);
    const parked = await messagesIn(app, 'work.errors', names.length);
    expect(parked.map(({ bytes }) => bytes.toString()).sort()).toEqual(names);
    expect(runs.sort()).toEqual(names.flatMap((name) => [name, name]));
    expect(types()).toEqual(['connected']);
  });

  it('is parked once, unchanged, if its body cannot be read, and the next is handled', async () => {
    const { url } = await freshVhost(broker);
    const seen: unknown[] = [];
    const typed = queue('work', { schema: z.object({ n: z.number() }) });
    const app = await startApp({ provider: url, beans: [bean(typed, {}, (body) => seen.push(body))] });
    const channel = await plainChannel(url);
    const bad = [Buffer.alloc(0), Buffer.from('{"n":'), Buffer.from([0xff, 0xfe]), Buffer.from('{"n":"one"}')];
    for (const bytes of bad) channel.sendToQueue('work', bytes, { contentType: 'application/json' });
    channel.sendToQueue('work', Buffer.from('{"n":1}'));
    const parked = await messagesIn(app, 'work.errors', bad.length);
    expect(parked).toMatchObject(bad.map((bytes) => ({ bytes, failure: { reason: 'invalid', origin: 'work' } })));
    await drained(app, typed);
    expect(seen).toEqual([{ n: 1 }]);
  });

  it('is not retried because its caller has gone', async () => {
    const { url } = await freshVhost(broker);
    let runs = 0;
    const app = await startApp({ provider: url, beans: [bean(work, {}, () => ++runs)] });
    (await plainChannel(url)).sendToQueue('work', Buffer.from('1'), { replyTo: 'gone', correlationId: 'call' });
    await eventually(() => expect(runs).toBe(1));
    await drained(app, work);
    expect(await app.request(work, '')).toBe(2);
    expect(await app.admin.stats(work)).toMatchObject({ total: 2 });
  });
});

onEachBroker('a message that fails for good', (broker) => {
  it.for(['missing', 'full'])(
    'is kept while its error destination is %s, and then outlives its life',
    async (state) => {
      const { url } = await freshVhost(broker);
      const channel = await plainChannel(url);
      await channel.assertQueue('failed', { arguments: { 'x-max-length': 1, 'x-overflow': 'reject-publish' } });
      channel.sendToQueue('failed', Buffer.from('filler'));
      await channel.waitForConfirms();
      const source = queue('work', { errorDestination: queue('failed', { rabbitmq: { existing: true } }) });
      const { lines, logger } = recordLogs();
      const runs: Message[] = [];
      let releaseClock: () => void;
      const Failing = bean(source, { redelivery: { attempts: 2, delay: 0 } }, (_, { message }) => {
        if (message.redelivered) releaseClock();
        throw new Error(`failure ${runs.push(message)}`);
      });
      const app = await startApp({ provider: url, beans: [Failing], logger });
      if (state === 'missing') await channel.deleteQueue('failed');
      releaseClock = holdWallClock();
      await app.send(source, 'text', { timeToLive: '2s' });
      await eventually(() => expect(lines.map(({ msg }) => msg)).toContain('could not settle a message; it is kept'));
      await eventually(() => expect(Date.now()).toBeGreaterThan(Number(runs[0]?.expiration)));
      expect(await app.admin.stats(source)).toMatchObject({ pending: 1 });

      // Replacing the full queue would not do: the broker confirms what reaches a queue while that is being deleted.
      await (state === 'missing' ? channel.assertQueue('failed') : channel.get('failed', { noAck: true }));
      await drained(app, source);
      const parked: Message[] = [];
      await app.addBean(
        bean(queue('failed', { rabbitmq: { existing: true } }), {}, (_, ctx) => parked.push(ctx.message)),
      );
      const failure = { origin: 'work', attempts: 2, firstError: { message: 'failure 1' } };
      await eventually(() => expect(parked).toMatchObject([{ body: 'text', expiration: undefined, failure }]));
      expect(runs).toHaveLength(2);
    },
  );

  it("has had its attempts, spaced as configured, on a classic queue of ours and on another program's", async () => {
    const { url } = await freshVhost(broker);
    await (await plainChannel(url)).assertQueue('theirs');
    const sources = [
      queue('sorted', { sort: [{ header: 'priority', order: 'desc' }] }),
      queue('theirs', { rabbitmq: { existing: true } }),
    ];
    const times: Record<string, number[]> = { sorted: [], theirs: [] };
    const beans = sources.map((source) =>
      bean(source, { concurrency: 4, redelivery: { attempts: 3, delay: 50 } }, () => {
        throw new Error(`failure ${times[source.name]?.push(Date.now())}`);
      }),
    );
    const app = await startApp({ provider: url, beans });
    for (const source of sources) await app.send(source, 'doomed');
    for (const { name } of sources) {
      expect(await messagesIn(app, `${name}.errors`, 1)).toMatchObject([{ failure: { attempts: 3 } }]);
      const [first = 0, second = 0, third = 0, ...more] = times[name] ?? [];
      expect([second - first >= 50, third - second >= 100, more]).toEqual([true, true, []]);
    }
  });

  it('has headers no larger after many delayed retries than after one', async () => {
    const { url } = await freshVhost(broker);
    const beans = [2, 9].map((attempts) =>
      bean(queue(`work${attempts}`), { redelivery: { attempts, delay: 1, maxDelay: 1 } }, () => Promise.reject('no')),
    );
    const app = await startApp({ provider: url, beans });
    const channel = await plainChannel(url);
    const [afterOne = 0, afterMany] = await Promise.all(
      ['work2', 'work9'].map(async (name) => {
        await app.send(queue(name), 'doomed');
        await eventually(async () => expect((await app.admin.stats(`${name}.errors`)).current).toBe(1));
        const parked = await channel.get(`${name}.errors`);
        return JSON.stringify(parked ? parked.properties.headers : expect.unreachable()).length;
      }),
    );
    expect(afterMany).toBeLessThanOrEqual(afterOne);
  });

  it('is retried, parked and replayed for the subscriber that failed, and for no other', async () => {
    const { url } = await freshVhost(broker);
    const news = topic('news');
    const [healthy, failing]: [string[], Message[]] = [[], []];
    const Healthy = bean(news, { subscription: 'healthy', concurrency: 5 }, (body) => void healthy.push(body));
    const options = { subscription: 'failing', concurrency: 5, redelivery: { attempts: 2, delay: 10 } };
    const Failing = bean(news, options, (body, { message }) => {
      if (body === 'event' && failing.push(message) < 4) throw new Error('not yet');
    });
    const app = await startApp({ provider: url, beans: [Healthy, Failing] });
    await app.send(news, 'event', { timeToLive: '1h' });
    await messagesIn(app, 'news.failing.errors', 1);
    expect(await app.admin.replay('news.failing.errors')).toBe(1);
    await eventually(() => expect(failing.map(({ deliveryCount }) => deliveryCount)).toEqual([1, 2, 1, 2]));
    expect(failing[2]?.expiration).toBeUndefined();
    await app.send(news, 'last');
    await eventually(() => expect(healthy).toEqual(['event', 'last']));
  });

  it('is parked in a queue that was deleted meanwhile', async () => {
    const { url } = await freshVhost(broker);
    const Refusing = bean(work, {}, () => Promise.reject(new BusinessError('no')));
    const app = await startApp({ provider: url, beans: [Refusing] });
    await app.send(work, 'first');
    await messagesIn(app, 'work.errors', 1);
    await (await plainChannel(url)).deleteQueue('work.errors');
    await app.send(work, 'second');
    expect(await messagesIn(app, 'work.errors', 1)).toMatchObject([{ body: 'second' }]);
  });
});
