import { MessageDriven, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, range } from '../container/support.js';
import { acknowledge, idsOf, numbered, retry } from '../provider/rig.js';
import { drained, startApp } from '../support/apps.js';
import { startServer } from '../support/remote.js';
import { eventually, gate } from '../support/wait.js';
import { jobs, openRig, reaches } from './support.js';

const work = queue('work');

/** A consumer that has taken one of ten messages, and has asked for all of them. */
async function fetchingAhead() {
  const { server, provider } = await startServer();
  const rig = await openRig(provider, jobs);
  await rig.send(jobs, numbered('m', 10));
  const consumer = await rig.provider.consume({ name: 'jobs', concurrency: () => 10 }, () => {});
  const next = () => eventually(() => consumer.next() ?? Promise.reject(new Error('none yet')));
  return { server, rig, next, first: await next() };
}

describe('fetching ahead', () => {
  it('lets a fast worker have all that a stuck one has not started on', async () => {
    const { server, provider } = await startServer();
    const [stuck, finish] = [gate(), gate()];
    let handled = 0;
    const slow = beanOn(work, {}, async () => {
      if (++handled < 100) return;
      stuck.open();
      await finish.opened;
    });
    await Promise.all(range(1000).map((n) => server.send(work, n)));
    await startApp({ provider: provider(), beans: [slow] });
    await stuck.opened;
    await startApp({ provider: provider(), beans: [beanOn(work, { concurrency: 8 }, () => {})] });
    await reaches(server, 'work', { current: 0, pending: 1 });
    expect(handled).toBe(100);
    finish.open();
  });

  it('gives back, uncharged, what an idle consumer does not take, and a higher priority then comes first', async () => {
    const { server, rig, next } = await fetchingAhead();
    await reaches(server, 'jobs', { current: 9, pending: 1 });
    await rig.send(jobs, 'urgent', { priority: 9 });
    expect([await next(), await next()]).toMatchObject([
      { envelope: { id: 'urgent' } },
      { envelope: { id: 'm1' }, deliveryCount: 1, attempts: 0, interrupted: false },
    ]);
  });

  it('lets nothing overtake a message that was rolled back', async () => {
    const { rig, next, first } = await fetchingAhead();
    await rig.settle(retry(first));
    expect(idsOf([await next(), await next(), await next()])).toEqual(['m0', 'm1', 'm2']);
  });

  it('sets no more aside than "prefetch"', async () => {
    const { server, provider } = await startServer();
    const rig = await openRig(provider, jobs);
    await rig.send(jobs, numbered('m', 100));
    const consumer = await rig.provider.consume({ name: 'jobs', prefetch: 2, concurrency: () => 50 }, () => {});
    for (let taken = 0; taken < 30; ) {
      const delivery = consumer.next();
      if (delivery) await rig.settle(acknowledge(delivery));
      if (delivery) taken++;
      await rig.stats(jobs);
      expect((await server.admin.stats('jobs')).pending).toBeLessThanOrEqual(2);
    }
  });

  it('stops at the server’s limit on unacknowledged messages, and goes on as they are settled', async () => {
    const { server, provider } = await startServer({ broker: { maxUnacknowledged: 3 } });
    const rig = await openRig(provider, jobs);
    await rig.send(jobs, numbered('m', 10));
    const reader = await rig.read(jobs);
    const taken = reader.pull(10);
    await eventually(() => expect(taken).toHaveLength(3));
    await reader.consumer.isExpecting();
    await reader.consumer.isExpecting();
    expect(await server.admin.connections()).toMatchObject([{ unacknowledged: 3 }]);
    await rig.settle(...taken.map(acknowledge));
    await eventually(() => expect(taken).toHaveLength(6));
  });

  it('goes on for a client whose own large sends are waiting for the room that it makes', async () => {
    const narrow = queue('work', { quota: { messages: 1, wait: '10m' } });
    const finish = gate();
    const { server, provider } = await startServer();
    const app = await startApp({ provider: provider(), beans: [beanOn(narrow, {}, () => finish.opened)] });
    const sends = range(20).map(() => app.send(narrow, new Uint8Array(4 * 1024 * 1024)));
    await reaches(server, 'work', { pending: 1 });
    finish.open();
    expect(await Promise.all(sends)).toHaveLength(20);
  });

  it('serves the requests of a stopping worker’s own handlers, even at that limit', async () => {
    const { server, provider } = await startServer({ broker: { maxUnacknowledged: 1 } });
    const prices = queue('prices');
    const [running, stopping] = [gate(), gate()];
    const answers: unknown[] = [];
    const asker = beanOn(work, {}, async (_, ctx) => {
      running.open();
      await stopping.opened;
      answers.push(await ctx.request(prices, 'tea'));
    });
    class Pricer {
      onMessage() {
        return 3;
      }
    }
    MessageDriven(prices)(Pricer);
    const app = await startApp({ provider: provider(), beans: [asker, Pricer] });
    await server.send(work, 1);
    await running.opened;
    const stopped = app.stop();
    stopping.open();
    expect(await stopped).toEqual({ unfinished: [] });
    expect(answers).toEqual([3]);
    await drained(server, work);
  });
});

it("keeps a client's settings when the server's own app consumes the bare queue", async () => {
  const { server, provider } = await startServer();
  const small = queue('small', { quota: { messages: 1, wait: 0 } });
  const client = await startApp({ provider: provider(), destinations: [small] });
  await server.createSession().createConsumer(queue('small'));
  await client.send(queue('small'), 1);
  await expect(server.send(queue('small'), 2)).rejects.toMatchObject({ code: 'QUOTA_EXCEEDED' });
});
