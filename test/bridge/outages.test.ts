import { bridge, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, range } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { memoryProvider, rabbitMqProviders } from '../support/providers.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { eventually } from '../support/wait.js';
import { doorTo, healthBecomes, plainChannel } from './support.js';

const [outbox, inbox] = [queue('outbox'), queue('inbox')];

describe.each(brokers)('a bridge and $name', (broker) => {
  async function setUp() {
    const { url, vhost } = await freshVhost(broker);
    const door = await doorTo(broker, vhost);
    const remote = { destination: inbox, provider: door.url };
    const seen: unknown[] = [];
    const receive = () => startApp({ provider: url, beans: [beanOn(inbox, {}, (body) => seen.push(body))] });
    return { url, door, remote, seen, receive };
  }

  it('stores sends while the broker is down, at the start and later, and forwards them in order', async () => {
    const { door, remote, seen, receive } = await setUp();
    await receive();
    const app = await startApp({ bridges: [bridge({ from: outbox, to: remote })] });
    for (const round of range(2)) {
      await healthBecomes(app, 'degraded');
      await Promise.all(range(50).map((n) => app.send(outbox, round * 50 + n)));
      expect(await app.admin.stats(outbox)).toMatchObject({ current: 50 });
      expect(app.health().problems).toEqual([expect.stringMatching(/^bridge from outbox to inbox: .*127\.0\.0\.1/)]);
      door.open();
      await eventually(() => expect(seen).toEqual(range(round * 50 + 50)));
      await drained(app, outbox);
      await healthBecomes(app, 'up');
      door.close();
    }
  });

  it('keeps at the source what the broker has not confirmed, and sends it after the reconnection', async () => {
    const { door, remote, seen, receive } = await setUp();
    await receive();
    door.open();
    const app = await startApp({ bridges: [bridge({ from: outbox, to: remote })] });
    await app.send(outbox, 'first');
    await drained(app, outbox);
    door.silence();
    await app.send(outbox, 'unconfirmed');
    await eventually(() => expect(door.swallowed).toContain('unconfirmed'));
    expect(await app.admin.stats(outbox)).toMatchObject({ pending: 1 });
    door.close();
    door.open();
    await eventually(() => expect(seen).toEqual(['first', 'unconfirmed']));
    await drained(app, outbox);
  });

  it('parks, and never repeats, an at-most-once message whose fate is unknown', async () => {
    const { door, remote, seen, receive } = await setUp();
    await receive();
    door.open();
    const app = await startApp({ bridges: [bridge({ from: outbox, to: remote, guarantee: 'at-most-once' })] });
    await app.send(outbox, 'first');
    await eventually(async () => expect(await app.admin.bridges()).toMatchObject([{ forwarded: 1 }]));
    door.silence();
    await app.send(outbox, 'unconfirmed');
    await eventually(() => expect(door.swallowed).toContain('unconfirmed'));
    door.close();
    door.open();
    expect(await messagesIn(app, 'outbox.errors', 1)).toMatchObject([
      { body: 'unconfirmed', failure: { error: { code: 'OUTCOME_UNKNOWN' } } },
    ]);
    await app.send(outbox, 'last');
    await eventually(() => expect(seen).toEqual(['first', 'last']));
  });

  it('stops waiting for confirmations when the connection is lost during a stop', async () => {
    const { door, remote } = await setUp();
    door.open();
    const provider = `file:${tempFolder()}`;
    const app = await startApp({ provider, bridges: [bridge({ from: outbox, to: remote })] });
    await app.send(outbox, 'first');
    await drained(app, outbox);
    door.silence();
    await app.send(outbox, 'unconfirmed');
    await eventually(() => expect(door.swallowed).toContain('unconfirmed'));
    const stopping = app.stop({ timeout: '1h' });
    await new Promise(setImmediate);
    door.close();
    expect(await stopping).toEqual({ unfinished: [] });
    expect(await messagesIn(await startApp({ provider }), outbox, 1)).toMatchObject([{ body: 'unconfirmed' }]);
  }, 25_000); // Less than the time after which the send itself gives up.

  it('answers a request that was made while the broker was down, and another after a reconnection', async () => {
    const { url, door, remote } = await setUp();
    await startApp({ provider: url, beans: [beanOn(inbox, {}, (body) => `re: ${body}`)] });
    const app = await startApp({ bridges: [bridge({ from: outbox, to: remote })] });
    for (const body of ['first', 'second']) {
      await healthBecomes(app, 'degraded');
      const asking = app.request(outbox, body);
      door.open();
      expect(await asking).toBe(`re: ${body}`);
      door.close();
    }
  });

  it('starts while its source is down, and fetches from it once it is up', async () => {
    const { url, door, remote } = await setUp();
    await (await startApp({ provider: url })).send(inbox, 'waiting');
    const app = await startApp({ bridges: [bridge({ from: remote, to: outbox })] });
    expect(app.health().status).toBe('degraded');
    door.open();
    expect(await messagesIn(app, outbox, 1)).toMatchObject([{ body: 'waiting' }]);
    await healthBecomes(app, 'up');
  });

  it("has its subscription in place before the app's first send to a broker that was down", async () => {
    const { door } = await setUp();
    const news = topic('news', { provider: door.url });
    const app = await startApp({ bridges: [bridge({ from: news, to: inbox, subscription: 'copy' })] });
    door.open();
    await app.send(news, 'first');
    expect(await messagesIn(app, inbox, 1)).toMatchObject([{ body: 'first' }]);
  });

  it('refuses to start when an existing target is missing', async () => {
    const { url } = await setUp();
    const to = queue('theirs', { provider: url, rabbitmq: { existing: true } });
    await expect(startApp({ bridges: [bridge({ from: outbox, to })] })).rejects.toMatchObject({
      code: 'UNKNOWN_DESTINATION',
    });
  });

  it.each(['is deleted', 'refuses'])('keeps messages, uncharged, while the target %s', async (fault) => {
    const { url } = await setUp();
    const channel = await plainChannel(url);
    const limit = fault === 'refuses' ? { 'x-max-length': 3, 'x-overflow': 'reject-publish' } : {};
    await channel.assertQueue('theirs', { arguments: limit });
    for (const _ of range(3)) channel.sendToQueue('theirs', Buffer.from('filler'));
    await channel.waitForConfirms();
    const to = queue('theirs', { provider: url, rabbitmq: { existing: true } });
    const app = await startApp({ bridges: [bridge({ from: outbox, to })] });
    if (fault === 'is deleted') await channel.deleteQueue('theirs');
    await Promise.all(range(3).map((n) => app.send(outbox, n)));
    await healthBecomes(app, 'degraded');
    expect(await app.admin.bridges()).toMatchObject([{ forwarded: 0, problem: expect.stringContaining('theirs') }]);
    // Replacing the full queue would not do: the broker confirms what reaches a queue while that is being deleted.
    await (fault === 'refuses' ? channel.purgeQueue('theirs') : channel.assertQueue('theirs'));
    await drained(app, outbox);
    const bodies: number[] = [];
    await channel.consume('theirs', (message) => bodies.push(Number(message?.content)), { noAck: true });
    await eventually(() => expect(bodies.toSorted()).toEqual(range(3)));
    await messagesIn(app, 'outbox.errors', 0);
    await healthBecomes(app, 'up');
  });
});

describe('a bridge to a full queue', () => {
  const small = queue('small', { provider: 'memory:far', quota: { messages: 2, wait: 0 } });

  it.each([memoryProvider, ...rabbitMqProviders])('waits for room, and loses nothing from $name', async ({ setUp }) => {
    const app = await startApp({ provider: (await setUp())(), bridges: [bridge({ from: outbox, to: small })] });
    await Promise.all(range(6).map((n) => app.send(outbox, n)));
    await healthBecomes(app, 'degraded');
    await eventually(async () => {
      const { current, pending } = await app.admin.stats(outbox);
      expect(current + pending).toBe(4);
    });
    const seen: unknown[] = [];
    await app.addBean(beanOn(small, {}, (body) => seen.push(body)));
    await eventually(() => expect(seen).toEqual(range(6)));
    await healthBecomes(app, 'up');
  });

  it('lets a message expire at the source, and is healthy once none waits', async () => {
    const app = await startApp({ bridges: [bridge({ from: outbox, to: small })] });
    for (const n of range(2)) await app.send(small, n);
    await app.send(outbox, 'stale', { timeToLive: 100 });
    expect(await messagesIn(app, 'outbox.expired', 1)).toMatchObject([{ body: 'stale' }]);
    await healthBecomes(app, 'up');
  });
});
