import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MessageDriven, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import type { Row } from '../../../src/provider/built-in/store.js';
import { startApp } from '../../support/apps.js';
import { gate } from '../../support/wait.js';
import { acknowledge, numbered, queueSpec } from '../rig.js';
import { memoryStore, sqliteStore, stores } from '../stores.js';
import { startBroker, type WatchedStore } from './broker-rig.js';

const work = queueSpec('work');
const MiB = 1024 * 1024;

setFlagsFromString('--expose-gc');
const collectGarbage: () => void = runInNewContext('gc');

/** Counts the envelopes that passed through the store and that something still holds. */
function countBodies(store: WatchedStore) {
  let seen: WeakRef<object>[] = [];
  store.onRow = (row) => void seen.push(new WeakRef((row as Row).envelope));
  return () => {
    collectGarbage();
    seen = seen.filter((reference) => reference.deref());
    return seen.length;
  };
}

describe('a large backlog', () => {
  it('drains with a bounded number of bodies in memory', async () => {
    const rig = await startBroker(sqliteStore, work);
    const bodies = countBodies(rig.store);
    const reader = await rig.read(work);
    for (let batch = 0; batch < 8; batch++) await rig.send(work, numbered('m', 5000));
    for (let batch = 0; batch < 8; batch++) {
      await rig.quiet();
      expect(bodies()).toBeLessThan(10_000);
      await rig.settle(...(await reader.take(5000)).map(acknowledge));
    }
    expect(await rig.stats(work)).toMatchObject({ current: 0, pending: 0, total: 40_000 });
  });

  it('is fetched ahead by a bounded number of bytes when its bodies are large', async () => {
    const rig = await startBroker(memoryStore, work);
    await rig.send(work, numbered('m', 1000), { payload: new Uint8Array(MiB) });
    let ahead = 0;
    let most = 0;
    rig.store.onRow = () => {
      most = Math.max(most, ++ahead);
    };
    const reader = await rig.read(work);
    for (let taken = 0; taken < 1000; taken += 10, ahead -= 10) await reader.take(10);
    expect(most).toBeGreaterThan(0);
    expect(most).toBeLessThan(64);
  });

  it.for(stores)('leaves room for timers, other queues and a stop on the $name store', async (underTest) => {
    const size = 100_000;
    const rig = await startBroker(underTest, work);
    await rig.send(work, numbered('m', size), { payload: '' });
    await rig.provider.close();

    let handled = 0;
    const draining = gate();
    class Drain {
      onMessage() {
        if (++handled === 5000) draining.open();
      }
    }
    const pings = queue<string, string, number>('pings');
    class Ping {
      onMessage() {
        return handled;
      }
    }
    MessageDriven(queue('work'), { concurrency: 8 })(Drain);
    MessageDriven(pings)(Ping);
    const app = await startApp({ provider: rig.create(), beans: [Drain, Ping] });
    await draining.opened;
    await new Promise((resolve) => setTimeout(resolve));
    expect(await app.request(pings, 'ping')).toBeLessThan(size);
    expect(await app.stop()).toEqual({ unfinished: [] });
    expect(handled).toBeLessThan(size);

    await rig.open();
    expect(await rig.stats(work)).toMatchObject({ current: size - handled, pending: 0 });
  });
});
