import { once } from 'node:events';
import { BusinessError, type Context, queue, topic } from 'beanpost';
import { expect, it } from 'vitest';
import { z } from 'zod';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { freshVhost } from '../support/rabbitmq.js';
import { eventually, gate } from '../support/wait.js';
import { bean, onEachBroker, plainChannel, proxiedVhost } from './support.js';

const work = queue('work', { schema: z.int(), rabbitmq: { pack: true } });
const range = (count: number) => Array.from({ length: count }, (_, n) => n);
const sorted = (numbers: unknown[]) => (numbers as number[]).toSorted((a, b) => a - b);

async function filled(provider: string, count: number) {
  const app = await startApp({ provider, destinations: [work] });
  await Promise.all(range(count).map((n) => app.send(work, n, { id: `m${n}`, properties: { n } })));
  return app;
}

async function depthOf(url: string) {
  return (await (await plainChannel(url)).checkQueue('work')).messageCount;
}

onEachBroker('a packed queue', (broker) => {
  it('carries what is sent together in few AMQP messages, and delivers each in order with its own headers', async () => {
    const { url } = await freshVhost(broker);
    const app = await filled(url, 600);
    await eventually(async () => expect(await depthOf(url)).toBe(3));
    const seen: unknown[] = [];
    await app.addBean(
      bean(work, {}, (n, { message }) => void seen.push([n, message.id, message.properties, message.redelivered])),
    );
    await eventually(() => expect(seen).toEqual(range(600).map((n) => [n, `m${n}`, { n }, false])));
    await drained(app, work);
  });

  it('retries and parks one message of a pack, and runs the others once', async () => {
    const app = await filled((await freshVhost(broker)).url, 10);
    const runs: number[] = [];
    const handle = (n: number, { message }: Context) => {
      runs.push(n);
      if (n === 3) throw new BusinessError('no');
      if (n === 5 && message.deliveryCount < 3) throw new Error('not yet');
    };
    await app.addBean(bean(work, { redelivery: { delay: 1 } }, handle));
    await eventually(() => expect(sorted(runs)).toEqual(sorted([...range(10), 5, 5])));
    expect(await messagesIn(app, 'work.errors', 1)).toMatchObject([{ id: 'm3', body: 3 }]);
    await drained(app, work);
  });

  it('repeats nothing after a stop in the middle of a pack', async () => {
    const { url } = await freshVhost(broker);
    const first = await filled(url, 300);
    const session = first.createSession();
    const consumer = await session.createConsumer(work);
    const seen: unknown[] = [];
    for (const _ of range(5)) seen.push((await consumer.receive())?.body);
    await session.close();
    await first.stop();
    const flags = new Set<boolean>();
    const handle = (n: number, { message }: Context) => {
      seen.push(n);
      flags.add(message.redelivered);
    };
    const second = await startApp({ provider: url, beans: [bean(work, {}, handle)] });
    await eventually(() => expect(sorted(seen)).toEqual(range(300)));
    await drained(second, work);
    expect([...flags]).toEqual([false]);
  });

  it('flags a message that was received and not acknowledged, though none of its pack was done', async () => {
    const { url } = await freshVhost(broker);
    const first = await filled(url, 3);
    const session = first.createSession({ acknowledge: 'client' });
    await (await session.createConsumer(work)).receive();
    await session.close();
    await first.stop();
    const flags: boolean[] = [];
    const handle = (n: number, { message }: Context) => {
      flags[n] = message.redelivered;
    };
    await startApp({ provider: url, beans: [bean(work, {}, handle)] });
    await eventually(() => expect(flags).toEqual([true, false, false]));
  });

  it('delivers all of a pack again, flagged, if its connection is lost before the last is settled', async () => {
    const { url, proxy } = await proxiedVhost(broker);
    const app = await filled(url, 10);
    const [reached, again] = [gate(), new Set<number>()];
    const handle = async (n: number, { message, signal }: Context) => {
      if (message.redelivered) again.add(n);
      else if (n === 4) await Promise.all([once(signal, 'abort'), reached.open()]);
    };
    await app.addBean(bean(work, {}, handle));
    await reached.opened;
    proxy.cut();
    await eventually(() => expect(sorted([...again])).toEqual(range(10)));
    await drained(app, work);
  });

  it('can be browsed, and have some messages of a pack purged', async () => {
    const app = await filled((await freshVhost(broker)).url, 300);
    const bodies = async () => sorted((await app.admin.browse(work, { limit: 1000 })).messages.map(({ body }) => body));
    await eventually(async () => expect(await bodies()).toEqual(range(300)));
    expect(await app.admin.purge(work, { selector: 'n >= 3 AND n < 297' })).toBe(294);
    await eventually(async () => expect(await bodies()).toEqual([0, 1, 2, 297, 298, 299]));
  });

  it('keeps the order of packed and other messages, and the delay of one that has one', async () => {
    const { url } = await freshVhost(broker);
    const seen: number[] = [];
    const app = await startApp({ provider: url, beans: [bean(work, {}, (n) => void seen.push(n))] });
    await app.send(work, -1, { timeToLive: '1h' });
    await app.send(work, 99, { delay: '1h' });
    await Promise.all(range(9).map((n) => app.send(work, n, n % 3 === 2 ? { timeToLive: '1h' } : {})));
    await eventually(() => expect(seen).toEqual([-1, ...range(9)]));
  });

  it('declares its queue again for a pack that found none', async () => {
    const { url } = await freshVhost(broker);
    const app = await filled(url, 1);
    await (await plainChannel(url)).deleteQueue('work');
    await Promise.all(range(5).map((n) => app.send(work, n)));
    await eventually(async () =>
      expect((await app.admin.browse(work)).messages.map(({ body }) => body)).toEqual(range(5)),
    );
  });

  it('parks a damaged pack whole', async () => {
    const { url } = await freshVhost(broker);
    const app = await startApp({ provider: url, beans: [bean(work, {}, () => {})] });
    (await plainChannel(url)).sendToQueue('work', Buffer.from('torn'), { headers: { 'beanpost-pack': 1 } });
    expect(await messagesIn(app, 'work.errors', 1)).toMatchObject([{ failure: { reason: 'invalid' } }]);
  });

  it('is refused where a pack could not keep a promise', async () => {
    const provider = (await freshVhost(broker)).url;
    const rabbitmq = { pack: true };
    for (const destination of [topic('t', { rabbitmq }), queue('q', { rabbitmq, unitOfOrder: true })])
      await expect(startApp({ provider, destinations: [destination] })).rejects.toThrow(/cannot honour "pack"/);
  });
});
