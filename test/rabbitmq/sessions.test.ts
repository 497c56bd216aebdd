import { setMaxListeners } from 'node:events';
import { gzipSync } from 'node:zlib';
import type { Channel } from 'amqplib';
import { type DestinationOptions, queue, topic } from 'beanpost';
import { expect, it, onTestFinished, vi } from 'vitest';
import { take, takeBodies, withCode } from '../session/fixtures.js';
import { messagesIn, startApp } from '../support/apps.js';
import { freshVhost } from '../support/rabbitmq.js';
import { holdTimeouts } from '../support/time.js';
import { eventually, gate } from '../support/wait.js';
import { aborted, bean, becomes, namesIn, onEachBroker, plainChannel, proxiedVhost } from './support.js';

const work = queue('work');
const news = topic('news');

/** The prototype of all of amqplib's channels, to spy on until the test ends. */
async function allChannels(url: string): Promise<Channel> {
  onTestFinished(() => void vi.restoreAllMocks());
  return Object.getPrototypeOf(Object.getPrototypeOf(await plainChannel(url)));
}

onEachBroker('two apps', (broker) => {
  async function startTwo() {
    const { url, directUrl, proxy, vhost } = await proxiedVhost(broker);
    return { first: await startApp({ provider: url }), second: await startApp({ provider: directUrl }), proxy, vhost };
  }

  it('keep an exclusive consumer apart from any other, also after it has reconnected', async () => {
    const { first, second, proxy } = await startTwo();
    const [mine, theirs] = [first.createSession(), second.createSession()];
    const plain = await theirs.createConsumer(work);
    await expect(mine.createConsumer(work, { exclusive: true })).rejects.toMatchObject(withCode('DESTINATION_IN_USE'));
    await plain.close();
    const sole = await mine.createConsumer(work, { exclusive: true });
    proxy.cut();
    await becomes(first, 'down');
    await becomes(first, 'up');
    for (const exclusive of [false, true])
      await expect(theirs.createConsumer(work, { exclusive })).rejects.toMatchObject(
        withCode('DESTINATION_IN_USE', 'has an exclusive'),
      );
    await second.send(work, 'a');
    expect(await take(sole, 1)).toMatchObject([{ body: 'a', redelivered: false }]);
    await sole.close();
    await theirs.createConsumer(work, { exclusive: true });
  });

  it('may both send to a temporary queue, which outlasts a reconnection and only its maker consumes', async () => {
    const { first, second, proxy, vhost } = await startTwo();
    const session = first.createSession();
    const [inbox, chat] = [await session.createTemporaryQueue(), await session.createTemporaryTopic()];
    const [ofInbox, ofChat] = [await session.createConsumer(inbox), await session.createConsumer(chat)];
    proxy.cut();
    await Promise.all([second.send(queue(inbox.name), 'direct'), second.send(topic(chat.name), 'to all')]);
    expect([await takeBodies(ofInbox, 1), await takeBodies(ofChat, 1)]).toEqual([['direct'], ['to all']]);
    await expect(second.createSession().createConsumer(queue(inbox.name))).rejects.toThrow("another app's");
    await session.close();
    for (const kind of ['queues', 'exchanges'] as const)
      await eventually(async () =>
        expect((await namesIn(broker, vhost, kind)).join()).not.toContain('beanpost.temporary'),
      );
  });

  it("each get only the other's messages, with noLocal", async () => {
    const { first, second } = await startTwo();
    const consumers = await Promise.all(
      [first, second].map((app) => app.createSession().createConsumer(news, { noLocal: true })),
    );
    for (const round of [1, 2])
      for (const [index, app] of [first, second].entries()) await app.send(news, `${round} from ${index}`);
    expect(await Promise.all(consumers.map((consumer) => takeBodies(consumer, 2)))).toEqual([
      ['1 from 1', '2 from 1'],
      ['1 from 0', '2 from 0'],
    ]);
  });

  it('cannot give one subscription two selectors, until it is unsubscribed', async () => {
    const { first, second } = await startTwo();
    await (await first.createSession().createConsumer(news, { subscription: 's', selector: 'n = 1' })).close();
    const session = second.createSession();
    for (const selector of ['n = 2', undefined])
      await expect(session.createConsumer(news, { subscription: 's', selector })).rejects.toMatchObject(
        withCode('DESTINATION_CONFLICT', 'another "selector"'),
      );
    await session.unsubscribe(news, 's');
    await session.createConsumer(news, { subscription: 's', selector: 'n = 2' });
  });

  it("cannot delete a topic that has the other's subscription, or a queue that the other consumes", async () => {
    const { first, second } = await startTwo();
    await (await first.createSession().createConsumer(news, { subscription: 's' })).close();
    await first.addBean(bean(work, {}, () => {}));
    await expect(second.admin.delete('news')).rejects.toMatchObject(withCode('DESTINATION_IN_USE', 'does not know'));
    await expect(second.admin.delete('work')).rejects.toMatchObject(withCode('DESTINATION_IN_USE', 'consumer'));
    await second.admin.delete('news.s');
    await second.admin.delete('news');
  });
});

onEachBroker('an app', (broker) => {
  it('leaves a queue in order after browsing it and purging from it', async () => {
    const app = await startApp({ provider: (await freshVhost(broker)).url, destinations: [work] });
    const all = Array.from({ length: 300 }, (_, n) => n);
    await Promise.all(all.map((n) => app.send(work, n, { properties: { n } })));
    const { cursor } = await app.admin.browse(work, { limit: 120 });
    expect((await app.admin.browse(work, { cursor, limit: 50 })).messages.map(({ body }) => body)).toEqual(
      all.slice(120, 170),
    );
    expect(await app.admin.purge(work, { selector: 'n BETWEEN 100 AND 199' })).toBe(100);
    const consumer = await app.createSession({ acknowledge: 'none' }).createConsumer(work);
    expect(await takeBodies(consumer, 200)).toEqual(all.filter((n) => n < 100 || n > 199));
  });

  it("reads another program's gzip, and parks what expands past the limit", async () => {
    const { url } = await freshVhost(broker);
    const seen: unknown[] = [];
    const small = queue('small', { maxBodySize: 1000 });
    const app = await startApp({ provider: url, beans: [bean(small, {}, (body) => seen.push(body))] });
    const channel = await plainChannel(url);
    for (const body of ['x'.repeat(100_000), 'short'])
      channel.sendToQueue('small', gzipSync(JSON.stringify(body)), {
        contentType: 'application/json',
        contentEncoding: 'GZIP',
      });
    expect(await messagesIn(app, 'small.errors', 1)).toMatchObject([{ failure: { reason: 'invalid' } }]);
    await eventually(() => expect(seen).toEqual(['short']));
  });

  it('has the broker drop a request whose caller has timed out, and keep any other message that expires', async () => {
    const app = await startApp({
      provider: (await freshVhost(broker)).url,
      beans: [bean(queue('echo'), {}, () => '')],
      destinations: [work],
    });
    await app.request(queue('echo'), 'opens the reply queue');
    await app.send(work, 'first', { timeToLive: 1 });
    await expect(app.request(work, 'asked', { timeout: 100 })).rejects.toMatchObject(withCode('REQUEST_TIMEOUT'));
    await app.send(work, 'last', { timeToLive: 1 });
    expect(await takeBodies(await app.createSession().createConsumer(queue('work.expired')), 2)).toEqual([
      'first',
      'last',
    ]);
  });

  it('counts and drops the replies to callers that have left, and takes its reply queue along at a stop', async () => {
    const { url, vhost } = await freshVhost(broker);
    const answer = gate<string>();
    let running = 0;
    const Slow = bean(work, { concurrency: 100 }, () => ++running && answer.opened);
    const responder = await startApp({ provider: url, beans: [Slow] });
    const app = await startApp({ provider: url });
    const leaving = new AbortController();
    const { signal } = leaving;
    setMaxListeners(100, signal);
    const calls = Array.from({ length: 100 }, () => app.request(work, '', { timeout: '1h', signal }).catch(String));
    await eventually(() => expect(running).toBe(100));
    leaving.abort('gone');
    expect(new Set(await Promise.all(calls))).toEqual(new Set(['gone']));
    answer.open('late');
    await eventually(async () => expect(await app.admin.requests()).toEqual({ pending: 0, lateReplies: 100 }));
    await app.stop();
    expect((await namesIn(broker, vhost, 'queues')).filter((name) => name.includes('temporary'))).toEqual([]);
    expect(await responder.admin.beans()).toMatchObject([{ retried: 0 }]);
  });

  it("refuses a session's commit after a lost connection, sends nothing, and delivers again", async () => {
    const { url, proxy } = await proxiedVhost(broker);
    const out = queue('out');
    const app = await startApp({ provider: url, destinations: [work, out] });
    await app.send(work, 'held');
    const session = app.createSession({ transacted: true });
    const consumer = await session.createConsumer(work);
    await take(consumer, 1);
    await session.send(out, 'first try');
    proxy.cut();
    await becomes(app, 'down');
    await expect(session.commit()).rejects.toMatchObject(withCode('DELIVERY_LOST'));
    expect(await take(consumer, 1)).toMatchObject([{ body: 'held', redelivered: true }]);
    await session.send(out, 'second try');
    await session.commit();
    expect(await messagesIn(app, out, 1)).toMatchObject([{ body: 'second try' }]);
  });

  it('gets each message of a batch once more, when the broker closes its channel', async () => {
    const { url } = await freshVhost(broker);
    const consume = vi.spyOn(await allChannels(url), 'consume');
    const app = await startApp({ provider: url, destinations: [work] });
    for (const body of [1, 2, 3]) await app.send(work, body);
    const seen: unknown[] = [];
    const running = gate();
    let runs = 0;
    await app.addBean(
      bean(work, { batch: { size: 3, wait: '1s' } }, async (bodies: unknown[], { signal }) => {
        if (++runs > 1) return void seen.push(...bodies);
        running.open();
        await aborted(signal);
      }),
    );
    await running.opened;
    const channel = consume.mock.contexts[consume.mock.calls.map(([name]) => name).lastIndexOf('work')] as Channel;
    await expect(channel.checkQueue('missing')).rejects.toThrow('NOT_FOUND');
    await app.send(work, 4);
    await eventually(() => expect(seen).toContain(4));
    expect(seen.sort()).toEqual([1, 2, 3, 4]);
  });

  it('does not bring back a temporary queue whose session closed during a reconnection', async () => {
    const { url, directUrl, proxy } = await proxiedVhost(broker);
    const channels = await allChannels(directUrl);
    const app = await startApp({ provider: url, destinations: [work] });
    const session = app.createSession();
    const inbox = await session.createTemporaryQueue();
    const closed = gate<unknown>();
    const { assertQueue } = channels;
    vi.spyOn(channels, 'assertQueue').mockImplementation(function (this: Channel, name, options) {
      if (name === 'work') closed.open(session.close());
      return assertQueue.call(this, name, options);
    });
    proxy.cut();
    await closed.opened;
    const attempts = proxy.attempts();
    proxy.cut();
    await eventually(() => expect(proxy.attempts()).toBeGreaterThan(attempts));
    await becomes(app, 'up');
    await expect(app.send(inbox, 'late')).rejects.toMatchObject(withCode('UNKNOWN_DESTINATION'));
  });

  it('opens its confirm channels at start, with prefill', async () => {
    const { url, proxy } = await proxiedVhost(broker);
    const app = await startApp({ provider: url, destinations: [work], producers: { prefill: true, timeout: '200ms' } });
    proxy.stall();
    const { release } = holdTimeouts();
    const sending = app.send(work, '');
    await eventually(() => expect(proxy.isHolding()).toBe(true));
    release();
    // With no channel open, the message could not have left.
    await expect(sending).rejects.toMatchObject(withCode('OUTCOME_UNKNOWN'));
    proxy.pass();
  });

  it('leaves no nameless subscription behind for a consumer that it refuses', async () => {
    const app = await startApp({ provider: (await freshVhost(broker)).url });
    const ordered = topic('ordered', { unitOfOrder: true, rabbitmq: { partitions: 1 } });
    await expect(app.createSession().createConsumer(ordered, { prefetch: 1 })).rejects.toThrow('"prefetch"');
    await app.send(ordered, 'unheard');
    expect(await app.admin.stats(ordered)).toMatchObject({ current: 0 });
  });

  it('refuses by name what it cannot honour', async () => {
    const app = await startApp({ provider: (await freshVhost(broker)).url });
    const refused = (work: Promise<unknown>, name: string) =>
      expect(work).rejects.toMatchObject(withCode('UNSUPPORTED', `"${name}"`));
    const settings: [string, DestinationOptions][] = [
      ['threshold', { threshold: { messages: 1 } }],
      ['unitOfWork', { unitOfWork: true }],
      ['priority', { defaults: { priority: 9 } }],
      ['delay', { unitOfOrder: true, overrides: { delay: 1 } }],
    ];
    for (const [name, options] of settings) await refused(app.admin.create(queue(name, options)), name);
    const session = app.createSession();
    const ordered = queue('ordered', { unitOfOrder: true });
    await refused(session.createConsumer(work, { selector: 'a = 1' }), 'selector');
    await refused(session.createConsumer(ordered, { exclusive: true }), 'exclusive');
    await refused(session.createConsumer(ordered, { prefetch: 1 }), 'prefetch');
    await refused(session.createTemporaryQueue({ unitOfOrder: true }), 'unitOfOrder');
    await refused(app.send(await session.createTemporaryQueue(), '', { delay: 1 }), 'delay');
  });
});
