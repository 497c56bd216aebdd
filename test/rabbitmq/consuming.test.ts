import { type Delivery, type Message, queue, rabbitmq } from 'beanpost';
import { expect, it, onTestFinished } from 'vitest';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { testEnvironment } from '../support/providers.js';
import { freshVhost } from '../support/rabbitmq.js';
import { eventually, gate } from '../support/wait.js';
import { bean, onEachBroker, plainChannel, proxiedVhost } from './support.js';

const work = queue('work');
/** A body is its unit's letter and a number. */
const ordered = queue<string>('work', { unitOfOrder: (body) => body[0], rabbitmq: { partitions: 1 } });

onEachBroker('a consumer', (broker) => {
  it('never acknowledges past a message that is still being handled', async () => {
    const { url } = await freshVhost(broker);
    const app = await startApp({ provider: url, destinations: [work] });
    await Promise.all(Array.from({ length: 20 }, (_, index) => app.send(work, index)));
    const provider = rabbitmq({ urls: url });
    onTestFinished(() => provider.close());
    await provider.open(testEnvironment());
    await provider.declare([{ kind: 'queue', name: 'work' }]);
    const consumer = await provider.consume({ name: 'work', concurrency: () => 20 }, () => {});
    const deliveries: Delivery[] = [];
    await eventually(() => {
      for (let delivery = consumer.next(); delivery; delivery = consumer.next()) deliveries.push(delivery);
      expect(deliveries).toHaveLength(20);
    });
    const held = [3, 11];
    const settled = deliveries.filter((_, index) => !held.includes(index));
    await provider.commit(
      [],
      settled.map((delivery) => ({ kind: 'acknowledge', delivery })),
    );
    await consumer.close();
    expect((await messagesIn(app, work, 2)).map(({ body }) => body)).toEqual(held);
  });

  it('works off an ordered backlog that a lost connection handed back', async () => {
    const { url, directUrl, proxy } = await proxiedVhost(broker);
    const source = queue<string>('work', { unitOfOrder: (body) => body[0] });
    const bodies = Array.from({ length: 600 }, (_, index) => `${'abcdefghijkl'[index % 12]}${index}`);
    const sender = await startApp({ provider: directUrl, destinations: [source] });
    await Promise.all(bodies.map((body) => sender.send(source, body)));
    const handled = new Set<string>();
    const started = gate();
    const handle = async (body: string) => {
      await started.opened;
      if (!handled.has(body) && handled.add(body).size === 50) proxy.cut();
    };
    const start = () => startApp({ provider: url, beans: [bean(source, { concurrency: 4 }, handle)] });
    const workers = await Promise.all([start(), start()]);
    started.open();
    await eventually(() => expect(handled.size).toBe(bodies.length));
    const byUnit = (a: string, b: string) => a.charCodeAt(0) - b.charCodeAt(0);
    expect([...handled].sort(byUnit)).toEqual(bodies.sort(byUnit));
    for (const worker of workers) await drained(worker, source);
  });

  it('leaves a backlog to the others while it is slow', async () => {
    const { url } = await freshVhost(broker);
    const running = gate();
    const Slow = bean(work, {}, () => {
      running.open();
      return gate().opened;
    });
    const app = await startApp({ provider: url, beans: [Slow] });
    await Promise.all(Array.from({ length: 200 }, (_, index) => app.send(work, index)));
    await running.opened;
    let handled = 0;
    await startApp({ provider: url, beans: [bean(work, {}, () => void handled++)] });
    await eventually(() => expect(handled).toBeGreaterThanOrEqual(196));
  });

  it.for([
    { kind: 'a plain', source: work, prefetched: ['b1'] },
    { kind: 'an ordered', source: ordered, prefetched: ['b1', 'c1', 'd1'] },
  ])(
    'hands back what it prefetched from $kind queue unflagged, to run side by side',
    async ({ source, prefetched }) => {
      const { url } = await freshVhost(broker);
      const release = gate();
      const first = await startApp({ provider: url, beans: [bean(source, {}, () => release.opened)] });
      for (const body of ['a1', ...prefetched]) await first.send(source, body);
      const channel = await plainChannel(url);
      const name = source === work ? 'work' : 'work.partition.0';
      await eventually(async () => expect(await channel.checkQueue(name)).toMatchObject({ messageCount: 0 }));
      const stopping = first.stop();
      release.open();
      await stopping;

      const running: Message[] = [];
      const Waiting = bean(source, { concurrency: 8 }, (_, { message }) => {
        running.push(message);
        return gate().opened;
      });
      const second = await startApp({ provider: url, beans: [Waiting] });
      await second.send(source, 'z1');
      const expected = [...prefetched, 'z1'].map((body) => ({ body, redelivered: false, deliveryCount: 1 }));
      await eventually(() => expect(running).toMatchObject(expected));
    },
  );
});

onEachBroker('a unit of order', (broker) => {
  it('waits for its failing head, retried in place, while other units flow', async () => {
    const { url } = await freshVhost(broker);
    const handled: string[] = [];
    const redelivery = { attempts: 1000, delay: 50, maxDelay: 50 };
    const Bean = bean(ordered, { concurrency: 4, redelivery }, (body: string, { message }) => {
      if (body === 'a1' && (message.deliveryCount < 3 || !handled.includes('b2'))) throw new Error('not yet');
      handled.push(body);
    });
    const app = await startApp({ provider: url, beans: [Bean] });
    for (const body of ['a1', 'a2', 'a3', 'b1', 'b2']) await app.send(ordered, body);
    await eventually(() => expect(handled).toEqual(['b1', 'b2', 'a1', 'a2', 'a3']));
  });

  it("keeps its order and its head's attempts when it is handed back before the broker's timeout", async () => {
    const { url } = await freshVhost(broker);
    const runs: string[] = [];
    const options = { timeout: 200, concurrency: 4, redelivery: { attempts: 6, delay: 400, maxDelay: 400 } };
    const Bean = bean(ordered, options, (body: string, { message }) => {
      runs.push(`${body} run ${message.deliveryCount}`);
      if (body === 'a1') throw new Error(`failure ${message.deliveryCount}`);
    });
    const app = await startApp({ provider: rabbitmq({ urls: url, consumerTimeout: '1s' }), beans: [Bean] });
    for (const body of ['a1', 'a2', 'a3']) await app.send(ordered, body);
    const parked = await messagesIn(app, 'work.errors', 1);
    expect(parked).toMatchObject([{ body: 'a1', failure: { attempts: 6, firstError: { message: 'failure 1' } } }]);
    await drained(app, ordered);
    const expected = [...[1, 2, 3, 4, 5, 6].map((run) => `a1 run ${run}`), 'a2 run 1', 'a3 run 1'];
    await eventually(() => expect(runs).toEqual(expected));
    // Only a hand-back declares it.
    expect(await (await plainChannel(url)).checkQueue('beanpost.notes.work')).toBeDefined();
  });

  it("goes on without a head whose wait cannot fit in the broker's timeout", async () => {
    const { url } = await freshVhost(broker);
    const runs: string[] = [];
    const Bean = bean(ordered, { redelivery: { delay: '1h' } }, (body: string) => {
      if (runs.push(body) === 1) throw new Error('not now');
    });
    const app = await startApp({ provider: url, beans: [Bean] });
    for (const body of ['a1', 'a2']) await app.send(ordered, body);
    expect(await messagesIn(app, 'work.errors', 1)).toMatchObject([{ body: 'a1', failure: { attempts: 1 } }]);
    await eventually(() => expect(runs).toEqual(['a1', 'a2']));
  });
});
