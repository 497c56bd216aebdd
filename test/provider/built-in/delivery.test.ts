import { describe, expect, it } from 'vitest';
import type { Delivery } from '../../../src/provider/provider.js';
import { acknowledge, idsOf, numbered, outgoing, queueSpec, release, retry, typeSelector } from '../rig.js';
import { stores } from '../stores.js';
import { startBroker } from './broker-rig.js';

const work = queueSpec('work');

/** Selects by type, and notes the id of each message it is asked about. */
const notingSelector = (type: string, tested: string[]) => ({
  text: `JMSType = '${type}'`,
  matches(envelope) {
    tested.push(envelope.id);
    return envelope.type === type;
  },
});

describe.each(stores)('the built-in broker on the $name store', (store) => {
  it('delivers by strict priority, then arrival, also after a restart', async () => {
    const rig = await startBroker(store, work);
    const sends = numbered('m', 100).map((id, n) => outgoing(work, id, { priority: (n * 7) % 10 }));
    await rig.provider.commit(sends, []);
    await rig.restart();
    const expected = sends.map(({ envelope }) => envelope).sort((a, b) => b.priority - a.priority);
    expect(idsOf(await rig.available(await rig.read(work)))).toEqual(expected.map(({ id }) => id));
  });

  it('delivers a whole burst of urgent messages before those it had fetched ahead', async () => {
    const rig = await startBroker(store);
    for (const normal of [1, 2, 3, 4, 8]) {
      for (const urgent of [1, 3, 6, 12, 30]) {
        const spec = queueSpec(`${urgent} after ${normal}`);
        await rig.provider.declare([spec]);
        const reader = await rig.read(spec);
        await rig.send(spec, numbered('normal', normal));
        await rig.send(spec, numbered('urgent', urgent), { priority: 9 });
        expect(idsOf(await rig.available(reader))).toEqual([
          ...numbered('urgent', urgent),
          ...numbered('normal', normal),
        ]);
      }
    }
  });

  it('keeps to priority when later arrivals fall between the messages it had fetched ahead', async () => {
    const rig = await startBroker(store, work);
    const reader = await rig.read(work);
    for (const priority of [7, 3, 2, 1, 9, 5]) await rig.send(work, String(priority), { priority });
    expect(idsOf(await rig.available(reader))).toEqual(['9', '7', '5', '3', '2', '1']);
  });

  it('puts released and retried messages back in their places, and counts only the retry as a delivery', async () => {
    const rig = await startBroker(store, work);
    await rig.send(work, ['a', 'b', 'c']);
    const reader = await rig.read(work);
    const [a, b] = (await reader.take(2)) as [Delivery, Delivery];
    await rig.settle(retry(b), release(a));
    expect(await rig.available(reader)).toMatchObject([
      { envelope: { id: 'a' }, attempts: 0, deliveryCount: 1, interrupted: false },
      { envelope: { id: 'b' }, attempts: 1, deliveryCount: 2, interrupted: false },
      { envelope: { id: 'c' }, attempts: 0, deliveryCount: 1, interrupted: false },
    ]);
  });

  it('suspects only what was handed out after an orderly restart', async () => {
    const rig = await startBroker(store, work);
    const reader = await rig.read(work);
    await rig.send(work, numbered('m', 10));
    await rig.settle(release((await reader.take(2))[1] as Delivery));
    await rig.restart();
    expect(idsOf((await rig.drain(work)).filter(({ interrupted }) => interrupted))).toEqual(['m0']);
  });

  it('keeps a suspect suspect through a release, and clears it with a retry', async () => {
    const rig = await startBroker(store, work);
    await rig.send(work, 'a');
    await (await rig.read(work)).next();
    await rig.restart();
    await rig.settle(release(await (await rig.read(work)).next()));
    await rig.restart();
    const suspect = await (await rig.read(work)).next();
    expect(suspect).toMatchObject({ interrupted: true, deliveryCount: 2 });
    await rig.settle(retry(suspect));
    await rig.restart();
    expect(await rig.drain(work)).toMatchObject([{ interrupted: false, deliveryCount: 3 }]);
  });

  it('keeps order among persistent and other messages, and only the persistent ones through a restart', async () => {
    const rig = await startBroker(store, work);
    const ids = numbered('m', 20);
    await Promise.all(ids.map((id, n) => rig.send(work, id, { persistent: n % 2 === 0 })));
    expect(idsOf(await rig.available(await rig.read(work)))).toEqual(ids);
    await rig.restart();
    expect(idsOf(await rig.drain(work))).toEqual(ids.filter((_, n) => n % 2 === 0));
  });

  it('never writes a message that is not persistent', async () => {
    const rig = await startBroker(store, work);
    const { writes } = rig.store;
    await rig.send(work, 'a', { persistent: false });
    const reader = await rig.read(work);
    await rig.settle(retry(await reader.next()));
    await rig.settle(acknowledge(await reader.next()));
    expect(rig.store.writes).toBe(writes);
  });

  it('gives concurrent commits one write', async () => {
    const rig = await startBroker(store, work);
    const { writes } = rig.store;
    await Promise.all(numbered('m', 200).map((id) => rig.send(work, id)));
    expect(rig.store.writes).toBe(writes + 1);
  });

  it('tests each message once for each distinct selector', async () => {
    const rig = await startBroker(store, work);
    const tested = { red: [] as string[], blue: [] as string[] };
    await rig.send(work, numbered('green', 30), { type: 'green' });
    await rig.send(work, 'old', { type: 'red' });
    const red = await rig.read(work, notingSelector('red', tested.red));
    await rig.read(work, notingSelector('red', tested.red));
    const blue = await rig.read(work, notingSelector('blue', tested.blue));
    await rig.send(work, 'new', { type: 'red' });
    await rig.settle(...(await red.take(2)).map((delivery) => retry(delivery)));
    expect(idsOf(await rig.available(red))).toEqual(['old', 'new']);
    expect(await rig.available(blue)).toEqual([]);
    const all = [...numbered('green', 30), 'old', 'new'];
    expect(tested).toEqual({ red: all, blue: all });
  });

  it('misses and repeats nothing that is sent while a selective consumer is joining', async () => {
    const rig = await startBroker(store, work);
    await rig.send(work, numbered('old', 5000), { type: 'red' });
    const [, reader] = await Promise.all([rig.send(work, 'new', { type: 'red' }), rig.read(work, typeSelector('red'))]);
    expect(idsOf(await rig.available(reader))).toEqual([...numbered('old', 5000), 'new']);
  });

  it('applies new sort keys to a backlog', async () => {
    const rig = await startBroker(store, work);
    await rig.send(work, ['a', 'b', 'c']);
    await rig.restart([queueSpec('work', { sort: [{ header: 'arrival', order: 'desc' }] })]);
    expect(idsOf(await rig.available(await rig.read(work)))).toEqual(['c', 'b', 'a']);
  });

  it('refuses a second open of a provider that is in use, which goes on working', async () => {
    const rig = await startBroker(store, work);
    await expect(rig.provider.open(rig.environment)).rejects.toMatchObject({ code: 'STORE_LOCKED' });
    await rig.send(work, 'a');
    expect(idsOf(await rig.drain(work))).toEqual(['a']);
  });
});
