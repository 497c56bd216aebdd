import { queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { range } from '../../container/support.js';
import { drained, startApp } from '../../support/apps.js';
import { builtInProviders } from '../../support/providers.js';
import { acknowledge, idsOf, queueSpec, retry } from '../rig.js';
import { stores } from '../stores.js';
import { startBroker } from './broker-rig.js';

describe.each(stores)('message groups on the $name store', (store) => {
  const work = queueSpec('work', { ordered: true, sticky: true });

  it('stay with their consumer through a retry and an idle spell, and move on when it closes', async () => {
    const rig = await startBroker(store, work);
    const [owner, other] = [await rig.read(work), await rig.read(work)];
    await rig.send(work, 'a1', { unitOfOrder: 'a' });
    await rig.settle(retry(await owner.next()));
    expect(await rig.available(other)).toEqual([]);
    await rig.settle(acknowledge(await owner.next()));
    await rig.send(work, ['a2', 'a3'], { unitOfOrder: 'a' });
    await rig.send(work, 'b1', { unitOfOrder: 'b' });
    await rig.send(work, 'loose');
    expect(idsOf(await rig.available(other))).toEqual(['b1', 'loose']);
    await rig.settle(acknowledge(await owner.next()));
    const waiting = other.next();
    await rig.quiet();
    await owner.close();
    expect(idsOf([await waiting])).toEqual(['a3']);
  });
});

describe.each(builtInProviders)('message groups on $name', ({ setUp }) => {
  it('give each of many groups to one listener, in order', async () => {
    const work = queue<number>('work', { unitOfOrder: (n) => n % 1500, sticky: true });
    const app = await startApp({ provider: (await setUp())() });
    const groups = range(1500).map(() => ({ listeners: new Set<number>(), bodies: [] as number[] }));
    for (const listener of range(4)) {
      (await app.createSession({ acknowledge: 'dups-ok' }).createConsumer(work)).listen(({ body }) => {
        groups[body % 1500]?.listeners.add(listener);
        groups[body % 1500]?.bodies.push(body);
      });
    }
    await Promise.all(range(4500).map((n) => app.send(work, n)));
    await drained(app, work);
    expect(groups.map(({ listeners, bodies }) => [listeners.size, ...bodies])).toEqual(
      range(1500).map((n) => [1, n, n + 1500, n + 3000]),
    );
    expect(new Set(groups.flatMap(({ listeners }) => [...listeners])).size).toBeGreaterThan(1);
  });
});
