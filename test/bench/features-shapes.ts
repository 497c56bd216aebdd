import { setTimeout } from 'node:timers/promises';
import { queue, topic } from '../../dist/index.js';
import { flow } from './features-broker.js';
import { addBean, type Feature, inParallel, Tally, timed } from './features-rig.js';
import { CONCURRENCY, Order, order } from './subject.js';

function bodiesOf(bytes: number, size: number) {
  const text = 'x'.repeat(bytes - 20);
  return flow({ size, body: (id) => ({ id, t: text }) });
}

/** A bean whose handler is `handle`. It must succeed once for each message. */
function handled(
  size: number,
  settings: Parameters<typeof addBean>[2],
  handle: (deliveryCount: number) => unknown,
): Feature {
  const work = queue('work', { schema: Order });
  return {
    size,
    async run(app, count) {
      const tally = new Tally(count);
      await addBean(app, work, settings, async (body: Order, { message }) => {
        await handle(message.deliveryCount);
        tally.note(body);
      });
      return timed(async () => {
        await inParallel(CONCURRENCY, count, (id) => app.send(work, order(id)));
        await tally.finished(app, work);
      });
    },
  };
}

/** It counts deliveries. */
function fanOut(subscriptions: number): Feature {
  const news = topic('news', { schema: Order });
  return {
    size: 10_000,
    async run(app, count) {
      const tallies = Array.from({ length: subscriptions }, () => new Tally(count / subscriptions));
      for (const [index, { note }] of tallies.entries()) await addBean(app, news, { subscription: `s${index}` }, note);
      return timed(async () => {
        await inParallel(CONCURRENCY, count / subscriptions, (id) => app.send(news, order(id)));
        for (const tally of tallies) await tally.finished(app, news);
      });
    },
  };
}

function failTwice(deliveryCount: number) {
  if (deliveryCount < 3) throw new Error('not yet');
}

export const shapeFeatures: Record<string, Feature> = {
  'bodies of 20 B': bodiesOf(20, 5000),
  'bodies of 10 KB': bodiesOf(10_000, 1000),
  'bodies of 1 MB': bodiesOf(1_000_000, 30),
  'concurrency 1': flow({ bean: { concurrency: 1 } }),
  'concurrency 16': flow({ bean: { concurrency: 16 } }),
  'concurrency 1,000': flow({ bean: { concurrency: 1000 } }),
  'handlers of 10 ms, 100 at once': handled(1000, {}, () => setTimeout(10)),
  'handlers of 10 ms, 1,000 at once': handled(5000, { concurrency: 1000 }, () => setTimeout(10)),
  'fan-out to 1 subscription': fanOut(1),
  'fan-out to 100 subscriptions': fanOut(100),
  'units of order, 1,000': flow({ destination: { unitOfOrder: (body) => (body as Order).customerId } }),
  'units of order, 10': flow({ size: 1000, destination: { unitOfOrder: (body) => (body as Order).id % 10 } }),
  'units of order, 1': flow({ size: 300, destination: { unitOfOrder: () => 'one' } }),
  'delays of up to 20 ms': flow({ options: (id) => ({ delay: 1 + (id % 20) }) }),
  'sends with an id': flow({ options: (id) => ({ id: `order-${id}` }) }),
  'a storm of retries, 2 for each': handled(1000, { breaker: false, redelivery: { delay: 1, maxDelay: 5 } }, failTwice),
};
