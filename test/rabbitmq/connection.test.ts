import { type BeanpostError, createApp, queue, rabbitmq, topic } from 'beanpost';
import { expect, it } from 'vitest';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { startProxy } from '../support/proxy.js';
import { freshVhost, manage } from '../support/rabbitmq.js';
import { freePort } from '../support/servers.js';
import { holdTimeouts, untimed, withTimePassing } from '../support/time.js';
import { eventually, gate } from '../support/wait.js';
import { aborted, bean, becomes, onEachBroker, plainChannel, proxiedVhost, watchedApp, workforce } from './support.js';

const work = queue('work');
const done = queue('done');

onEachBroker('a lost connection', (broker) => {
  it('aborts the running handler, whose late return settles nothing on the new channel', async () => {
    const { url, directUrl, proxy } = await proxiedVhost(broker);
    const [late, again] = [gate(), gate()];
    const runs: { redelivered: boolean; signal: AbortSignal }[] = [];
    const Bean = bean(work, { concurrency: 2 }, async (_, ctx) => {
      const run = runs.push({ redelivered: ctx.message.redelivered, signal: ctx.signal });
      ctx.send(done, `run ${run}`);
      await (run === 1 ? late : again).opened;
    });
    const { app, types } = await watchedApp({ provider: url, beans: [Bean] });
    await app.send(work, 'text');
    await eventually(() => expect(runs).toHaveLength(1));
    proxy.cut();
    await eventually(() => expect(runs).toHaveLength(2));
    expect(runs[0]?.signal.reason).toMatchObject({ code: 'DELIVERY_LOST' });
    late.open();
    await eventually(async () => expect((await app.admin.beans())[0]).not.toMatchObject({ handlers: [{}, {}] }));

    // Had the late return acknowledged the second delivery, which has the same tag, there would be no third.
    await app.admin.stats(work);
    proxy.cut();
    await eventually(() => expect(runs.map((run) => run.redelivered)).toEqual([false, true, true]));
    again.open();
    expect(await messagesIn(app, done, 1)).toMatchObject([{ body: 'run 3' }]);
    const channel = await plainChannel(directUrl);
    await eventually(async () => expect(await channel.checkQueue('work')).toMatchObject({ consumerCount: 1 }));
    expect(types()).toEqual(['connected', 'disconnected', 'connected', 'disconnected', 'connected']);
  });

  it('shows in the health of an app that only sends, until it is back', async () => {
    const { url, proxy } = await proxiedVhost(broker);
    const { app, events } = await watchedApp({ provider: url });
    proxy.refuse();
    await becomes(app, 'down');
    expect(app.health().problems).toEqual([expect.stringContaining(`no connection to ${url}`)]);
    proxy.pass();
    await becomes(app, 'up');
    expect(events[1]).toEqual({ type: 'disconnected', subject: url, reason: expect.any(String) });
  });

  it('rejects sends by their deadline, never makes them later, and leaves the pool whole', async () => {
    const { url, proxy } = await proxiedVhost(broker);
    const app = await startApp({ provider: url, destinations: [work], producers: { size: 2, timeout: 300 } });
    await untimed(() => app.send(work, 'before'));
    proxy.refuse();
    await becomes(app, 'down');
    const send = () => app.send(work, 'lost').catch((error: BeanpostError) => error.code);
    const outcomes = await withTimePassing(290, () => Promise.all(Array.from({ length: 20 }, send)));
    expect(outcomes).toEqual(Array(20).fill('NOT_SENT'));
    proxy.pass();
    await becomes(app, 'up');
    await untimed(() => Promise.all(['a', 'b', 'c'].map((body) => app.send(work, body))));
    expect((await messagesIn(app, work, 4)).map(({ body }) => body)).toEqual(['before', 'a', 'b', 'c']);
  });

  it('says that the outcome is unknown of a send that left and was not confirmed', async () => {
    const { url, proxy } = await proxiedVhost(broker);
    const app = await startApp({ provider: url, destinations: [work], producers: { timeout: 300 } });
    const { release } = holdTimeouts();
    await app.send(work, 'before');
    proxy.stall();
    const sending = app.send(work, 'unknown');
    await eventually(() => expect(proxy.isHolding()).toBe(true));
    release();
    await expect(sending).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    proxy.pass();
  });

  it('delays the sends that were under way, and keeps their order', async () => {
    const { url, proxy } = await proxiedVhost(broker);
    const app = await startApp({ provider: url, destinations: [work] });
    await app.send(work, 0);
    proxy.stall();
    const sends = [1, 2, 3].map((body) => app.send(work, body));
    proxy.refuse();
    await becomes(app, 'down');
    sends.push(app.send(work, 4));
    proxy.pass();
    await Promise.all(sends);
    expect((await messagesIn(app, work, 5)).map(({ body }) => body)).toEqual([0, 1, 2, 3, 4]);
  });

  it('is noticed by its missing heartbeats, and replaced from the next URL', async () => {
    const { url, directUrl, proxy } = await proxiedVhost(broker);
    const provider = rabbitmq({ urls: [url, directUrl], heartbeat: '1s' });
    const { app, events } = await watchedApp({ provider, beans: [bean(work, {}, () => 'answer')] });
    // The broker still hears us, or it might be the first to give up.
    proxy.aim(await freePort());
    proxy.loseAnswers();
    await eventually(() => expect(events.at(-1)).toMatchObject({ type: 'connected', subject: directUrl }));
    expect(events[1]).toMatchObject({ type: 'disconnected', reason: expect.stringMatching(/heartbeat/i) });
    expect(await app.request(work, 'question')).toBe('answer');
  });

  it('does not lose the reply to a pending request', async () => {
    const { url, directUrl, proxy } = await proxiedVhost(broker);
    const [asked, answer] = [gate(), gate<string>()];
    const Responder = bean(work, {}, () => {
      asked.open();
      return answer.opened;
    });
    const responder = await startApp({ provider: directUrl, beans: [Responder] });
    const app = await startApp({ provider: url });
    const reply = app.request(work, 'question');
    await asked.opened;
    proxy.refuse();
    await becomes(app, 'down');
    answer.open('answer');
    await drained(responder, work);
    proxy.pass();
    expect(await reply).toBe('answer');
  });

  it('is followed by the whole topology, on a virtual host that was wiped', async () => {
    const { url, vhost, proxy } = await proxiedVhost(broker);
    const news = topic('news');
    const ordered = queue('ordered', { unitOfOrder: true });
    const seen: string[] = [];
    const see = (body: string) => seen.push(body);
    const beans = [bean(news, { subscription: 'all' }, see), bean(ordered, {}, see), bean(work, {}, see)];
    const app = await startApp({ provider: url, beans });
    const useAll = async (count: number) => {
      await Promise.all([
        app.send(news, 'news'),
        app.send(ordered, 'ordered', { unitOfOrder: 'unit' }),
        app.send(work, 'delayed', { delay: 60 }),
        app.request(work, 'request'),
      ]);
      await eventually(() => expect(seen).toHaveLength(count));
    };
    await useAll(4);
    proxy.refuse();
    await manage(broker, 'DELETE', `vhosts/${vhost}`);
    await manage(broker, 'PUT', `vhosts/${vhost}`, {});
    await manage(broker, 'PUT', `permissions/${vhost}/guest`, { configure: '.*', write: '.*', read: '.*' });
    proxy.pass();
    await useAll(8);
    expect(seen.slice(4).sort()).toEqual(['delayed', 'news', 'ordered', 'request']);
    await becomes(app, 'up');
  });

  it.for(['refuse', 'stall'] as const)(
    'lets a worker stop and exit by itself, if the network should %s',
    async (how) => {
      const { url, directUrl, proxy } = await proxiedVhost(broker);
      const { hire, starts } = workforce({ urls: url });
      const worker = hire();
      await worker.reported('started');
      const sender = await startApp({ provider: directUrl });
      await sender.send(work, { name: 'held', act: 'hang' });
      await eventually(() => expect(starts('held')).toHaveLength(1));
      proxy[how]();
      worker.tell('send');
      worker.tell('stop');
      expect(await worker.ended).toBe('0');
      expect(worker.reports).toEqual(expect.arrayContaining(['stopped', expect.stringMatching(/NOT_SENT/)]));
      expect(worker.reports).not.toContain('gave up waiting for providers');
    },
  );

  it('does not hold up a stop while a consumer is being put back', async () => {
    const { url, directUrl, proxy } = await proxiedVhost(broker);
    const channel = await plainChannel(directUrl);
    await channel.assertQueue('theirs');
    const { lines, logger } = recordLogs();
    const provider = rabbitmq({ urls: url, heartbeat: '1h' });
    const beans = [bean(queue('theirs', { rabbitmq: { existing: true } }), {}, () => {})];
    const app = await startApp({ provider, logger, beans });
    await channel.deleteQueue('theirs');
    await becomes(app, 'down');
    proxy.stall();
    await eventually(() => expect(proxy.isHolding()).toBe(true));
    await app.stop();
    expect(lines.map(({ msg }) => msg)).toEqual(['connected', 'started', 'consumer-lost', 'stopped']);
  });
});

onEachBroker('a server that never answers', (broker) => {
  it('is passed over at start for the next in the list', async () => {
    const { url, directUrl, proxy } = await proxiedVhost(broker);
    proxy.stall();
    // The limit is the socket's own, so a busy machine can overrun it on the second server too.
    const provider = () => rabbitmq({ urls: [url, directUrl], connectTimeout: '1s' });
    const { events } = await eventually(() => watchedApp({ provider: provider() }));
    expect(events).toMatchObject([{ type: 'connected', subject: directUrl }]);
  });

  it('does not keep an app that is starting from stopping', async () => {
    const proxy = await startProxy(broker.port);
    proxy.stall();
    const provider = rabbitmq({ urls: `amqp://127.0.0.1:${proxy.port}`, connectTimeout: '1h' });
    const app = createApp({ provider, logger: false });
    const starting = app.start().catch((error: unknown) => error);
    await eventually(() => expect(proxy.connections()).toBe(2));
    await app.stop();
    expect(await starting).toMatchObject({ code: 'STOPPED' });
  });
});

onEachBroker('a consumer that the broker cancels', (broker) => {
  it('is reported, shows as down until it is back, and leaves the others alone', async () => {
    const { url } = await freshVhost(broker);
    const channel = await plainChannel(url);
    await channel.assertQueue('theirs');
    const theirs = queue('theirs', { rabbitmq: { existing: true } });
    const beans = [bean(theirs, {}, () => 'theirs'), bean(work, {}, () => 'ours')];
    const { app, events } = await watchedApp({ provider: url, beans });
    const { release } = holdTimeouts();
    await channel.deleteQueue('theirs');
    await becomes(app, 'down');
    expect(await app.request(work, '')).toBe('ours');
    // While no time passes, the back-off keeps it from looking for the queue.
    expect(app.health().problems).toEqual([expect.stringContaining('cancelled')]);
    release();
    await eventually(() => expect(app.health().problems).toEqual([expect.stringContaining('no queue "theirs"')]));
    await channel.assertQueue('theirs');
    await becomes(app, 'up');
    expect(await app.request(theirs, '')).toBe('theirs');
    expect(events.slice(1)).toEqual([
      { type: 'consumer-lost', subject: 'theirs', reason: expect.stringContaining('cancelled') },
      { type: 'consumer-restored', subject: 'theirs' },
    ]);
  });

  it('tells its running handler, and declares its deleted queue again', async () => {
    const { url } = await freshVhost(broker);
    const [running, told] = [gate(), gate<unknown>()];
    const Bean = bean(work, {}, async (body, { signal }) => {
      if (body === 'question') return 'answer';
      running.open();
      await aborted(signal);
      return told.open(signal.reason);
    });
    const { app, types } = await watchedApp({ provider: url, beans: [Bean] });
    await app.send(work, 'held');
    await running.opened;
    await (await plainChannel(url)).deleteQueue('work');
    expect(await told.opened).toMatchObject({ code: 'DELIVERY_LOST' });
    await eventually(() => expect(types()).toContain('consumer-restored'));
    expect(await app.request(work, 'question')).toBe('answer');
  });
});
