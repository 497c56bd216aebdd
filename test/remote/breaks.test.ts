import { type ConnectionEvent, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { sessionsTemporaryName, subscriptionSpec } from '../../src/core/destination-spec.js';
import { beanOn, range } from '../container/support.js';
import { idsOf, queueSpec, topicSpec } from '../provider/rig.js';
import { drained, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { startServer } from '../support/remote.js';
import { eventually, gate } from '../support/wait.js';
import { isConnected, jobs, openRig, outcomeOf, proxiedServer, reaches } from './support.js';

const work = queue('work');
const news = topicSpec('news');
const onFile = () => ({ provider: `file:${tempFolder()}` });

describe('a stalled connection', () => {
  it('is given up by both sides, which frees its messages, units and temporary destinations', async () => {
    const ordered = queueSpec('jobs', { ordered: true });
    const temporary = queueSpec(sessionsTemporaryName());
    const { server, proxy, provider } = await proxiedServer({ broker: { heartbeat: 400 } });
    const rig = await openRig(provider, ordered, temporary);
    await rig.send(ordered, ['a', 'b'], { unitOfOrder: 'unit' });
    await (await rig.read(ordered)).next();
    proxy.stall();
    await eventually(() => expect(rig.provider.health().problems).toEqual([expect.stringContaining('no heartbeat')]));
    await eventually(async () => expect(await server.admin.connections()).toEqual([]));
    await eventually(async () =>
      expect(await outcomeOf(server.admin.stats(temporary.name))).toBe('UNKNOWN_DESTINATION'),
    );
    const consumer = await server.createSession().createConsumer(queue('jobs', { unitOfOrder: true }));
    expect([await consumer.receive(), await consumer.receive()]).toMatchObject([
      { id: 'a', redelivered: true },
      { id: 'b', redelivered: false },
    ]);
    proxy.refuse();
  });
});

describe('a break', () => {
  it('shows in health and events, and aborts the handler whose message is lost', async () => {
    const { server, proxy, url, provider } = await proxiedServer();
    const events: ConnectionEvent[] = [];
    const signals: AbortSignal[] = [];
    const bean = beanOn(work, {}, async (_, { signal }) => {
      if (signals.push(signal) === 1) await new Promise((resolve) => signal.addEventListener('abort', resolve));
    });
    const app = await startApp({
      provider: provider(),
      beans: [bean],
      onConnectionEvent: (event) => events.push(event),
    });
    await server.send(work, 1);
    await eventually(() => expect(signals).toHaveLength(1));
    proxy.refuse();
    await eventually(() => expect(app.health()).toEqual({ status: 'down', problems: [expect.stringContaining(url)] }));
    proxy.pass();
    await drained(server, work);
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
    expect(app.health().status).toBe('up');
    expect(events.map(({ type }) => type)).toEqual(['connected', 'disconnected', 'connected']);
  });

  it('keeps a reply until its caller is back', async () => {
    const [asked, answer] = [gate(), gate<string>()];
    const bean = beanOn(work, {}, () => {
      asked.open();
      return answer.opened;
    });
    const { server, proxy, provider } = await proxiedServer({}, { beans: [bean] });
    const reply = (await startApp({ provider: provider() })).request(work, 1);
    await asked.opened;
    proxy.refuse();
    answer.open('yes');
    await drained(server, work);
    proxy.pass();
    expect(await reply).toBe('yes');
  });

  it('lets an exclusive consumer wait out one that took its place', async () => {
    const { server, proxy, provider, direct } = await proxiedServer();
    const [rig, rival] = [await openRig(provider, jobs), await openRig(direct)];
    await rig.provider.consume({ name: 'jobs', exclusive: true }, () => {});
    expect(await outcomeOf(rival.read(jobs))).toBe('DESTINATION_IN_USE');
    proxy.refuse();
    const usurper = await eventually(() => rival.read(jobs));
    proxy.pass();
    await eventually(() =>
      expect(rig.provider.health().problems).toEqual([expect.stringContaining('not being consumed')]),
    );
    await usurper.close();
    await eventually(() => expect(rig.provider.health().problems).toEqual([]));
    await reaches(server, 'jobs', { consumers: 1 });
    expect(await outcomeOf(rival.read(jobs))).toBe('DESTINATION_IN_USE');
  });

  it('brings back no durable subscription that was deleted, and ends a temporary queue that was closed meanwhile', async () => {
    const temporary = queueSpec(sessionsTemporaryName());
    const { server, proxy, provider } = await proxiedServer();
    const rig = await openRig(provider, subscriptionSpec(news, 'old', true), temporary);
    await server.admin.delete('news.old');
    proxy.refuse();
    await isConnected(rig, 'down');
    await rig.provider.remove(temporary.name, true);
    proxy.pass();
    await eventually(async () => expect(await rig.provider.admin.list()).toEqual(['news']));
  });

  it('does not delete a durable subscription that has taken the name of a dead client’s passing one', async () => {
    const [passing, durable] = [subscriptionSpec(news, 'a', false), subscriptionSpec(news, 'a', true)];
    const temporary = queueSpec(sessionsTemporaryName());
    const { server, proxy, provider } = await proxiedServer({ broker: { heartbeat: 400 } });
    await (await openRig(provider, passing, temporary)).read(passing);
    proxy.refuse();
    await eventually(async () => expect(await outcomeOf(server.admin.stats(durable.name))).toBe('UNKNOWN_DESTINATION'));
    await (await server.createSession().createConsumer(topic('news'), { subscription: 'a' })).close();
    await server.send(topic('news'), 1);
    await eventually(async () =>
      expect(await outcomeOf(server.admin.stats(temporary.name))).toBe('UNKNOWN_DESTINATION'),
    );
    expect(await server.admin.stats(durable.name)).toMatchObject({ current: 1 });
  });
});

describe('a restart of the server', () => {
  it.each(['the server', 'a worker'])('loses no reply that %s sends before the caller is back', async (responder) => {
    const store = onFile();
    const { server, proxy, provider, restart } = await proxiedServer({}, { ...store, destinations: [work] });
    const reply = (await startApp({ provider: provider() })).request(work, 1);
    await reaches(server, 'work', { current: 1 });
    const beans = [beanOn(work, {}, () => 'yes')];
    const next = await restart(responder === 'the server' ? { ...store, beans } : store);
    if (responder === 'a worker') await startApp({ provider: next.provider(), beans });
    await drained(next.server, work);
    proxy.pass();
    expect(await reply).toBe('yes');
  });

  it('has the subscriptions that are not durable back before the client’s next send', async () => {
    const temporary = topicSpec(sessionsTemporaryName());
    const subscriptions = [subscriptionSpec(news, undefined, false), subscriptionSpec(temporary, undefined, false)];
    const { proxy, provider, restart } = await proxiedServer({}, onFile());
    const rig = await openRig(provider, temporary);
    await rig.provider.declare(subscriptions);
    const readers = await Promise.all(subscriptions.map((each) => rig.read(each)));
    await restart();
    await isConnected(rig, 'down');
    const sent = Promise.all([rig.send(news, 'a'), rig.send(temporary, 'b')]);
    proxy.pass();
    await sent;
    expect(idsOf(await Promise.all(readers.map((reader) => reader.next())))).toEqual(['a', 'b']);
  });

  it('does not make workers run what they held alone, as after a crash', async () => {
    const { server, proxy, provider, restart } = await proxiedServer({}, onFile());
    let running = 0;
    const finish = gate();
    const bean = beanOn(work, { concurrency: 4 }, async (_, { signal }) => {
      running++;
      await Promise.race([finish.opened, new Promise((resolve) => signal.addEventListener('abort', resolve))]);
      running--;
    });
    await startApp({ provider: provider(), beans: [bean] });
    await Promise.all(range(20).map((n) => server.send(work, n)));
    await eventually(() => expect(running).toBe(4));
    const next = await restart();
    await eventually(() => expect(running).toBe(0));
    proxy.pass();
    await eventually(() => expect(running).toBe(4));
    finish.open();
    await drained(next.server, work);
  });
});

describe('pauses', () => {
  it('reach a client at once, and after a break', async () => {
    const { server, proxy, provider } = await proxiedServer({}, { destinations: [work] });
    const app = await startApp({ provider: provider() });
    await server.admin.pause(work, 'production');
    await app.admin.stats(work);
    await expect(app.send(work, 1)).rejects.toThrow(/takes no new messages/);
    proxy.refuse();
    await eventually(() => expect(app.health().status).toBe('down'));
    await server.admin.resume(work);
    proxy.pass();
    await eventually(() => expect(app.health().status).toBe('up'));
    await app.send(work, 1);
  });

  it('take back what a consumer has fetched ahead', async () => {
    const { server, provider } = await startServer();
    const rig = await openRig(provider, jobs);
    await rig.send(jobs, ['a', 'b', 'c']);
    const consumer = await rig.provider.consume({ name: 'jobs', concurrency: () => 3 }, () => {});
    await eventually(() => expect(consumer.next()).toBeDefined());
    await server.admin.pause('jobs');
    await rig.stats(jobs);
    expect(consumer.next()).toBeUndefined();
    await reaches(server, 'jobs', { current: 2, pending: 1 });
  });
});
