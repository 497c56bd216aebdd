import { queue } from 'beanpost';
import { expect, it } from 'vitest';
import { beanOn, range } from '../container/support.js';
import { startApp } from '../support/apps.js';
import { freshVhost } from '../support/rabbitmq.js';
import { eventually, gate } from '../support/wait.js';
import { onEachBroker } from './support.js';

const work = queue('work', { unitOfOrder: () => 'one' });

onEachBroker('a partition', (broker) => {
  // The broker hands out returned messages in the order of their return, and not of their arrival.
  it('keeps its order when it passes quickly between workers of different concurrency', async () => {
    const { url: provider } = await freshVhost(broker);
    const sender = await startApp({ provider, destinations: [work] });
    for (const n of range(450)) await sender.send(work, n);
    for (const concurrency of [400, 1]) {
      const begun = gate();
      const hang = () => new Promise(() => begun.open());
      const worker = await startApp({ provider, beans: [beanOn(work, { concurrency }, hang)] });
      await begun.opened;
      await worker.stop({ timeout: 0 });
    }
    const seen: unknown[] = [];
    await startApp({ provider, beans: [beanOn(work, {}, (body) => seen.push(body))] });
    await eventually(() => expect(seen).toHaveLength(450));
    expect(seen).toEqual(range(450));
  });
});
