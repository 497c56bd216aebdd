import { topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { type Selector, selectorOf } from '../../../src/selector/selector.js';
import { beanOn, range } from '../../container/support.js';
import { messagesIn, startApp } from '../../support/apps.js';
import { builtInProviders } from '../../support/providers.js';
import { eventually } from '../../support/wait.js';
import { acknowledge, idsOf, outgoing, queueSpec, retry } from '../rig.js';
import { stores } from '../stores.js';
import { type BrokerRig, startBroker } from './broker-rig.js';

const work = queueSpec('work');

/** A real selector that notes the id of each message it tests. */
function counting(text: string, tested: string[]): Selector {
  const selector = selectorOf(text) as Selector;
  return { ...selector, matches: (envelope) => tested.push(envelope.id) > 0 && selector.matches(envelope) };
}

function sendNumbers(rig: BrokerRig, prefix: string, count: number) {
  const sends = range(count).map((n) => outgoing(work, prefix + n, { properties: { n } }));
  return rig.provider.commit(sends, []);
}

describe.each(stores)('selective consumers on the $name store', (store) => {
  it('test each message once for each distinct selector, through retries and idle looks', async () => {
    const rig = await startBroker(store, work);
    const [low, high] = [[] as string[], [] as string[]];
    await sendNumbers(rig, 'old', 10);
    const first = await rig.read(work, counting('n < 2', low));
    const second = await rig.read(work, counting('n < 2', low));
    const third = await rig.read(work, counting('n > 8', high));
    await sendNumbers(rig, 'new', 10);
    await rig.settle(...(await rig.available(first)).map((delivery) => retry(delivery)));
    expect(idsOf(await rig.available(second))).toEqual(['old0', 'old1', 'new0', 'new1']);
    expect(idsOf(await rig.available(third))).toEqual(['old9', 'new9']);
    expect(await rig.available(first)).toEqual([]);
    const all = ['old', 'new'].flatMap((prefix) => range(10).map((n) => prefix + n));
    expect([low, high]).toEqual([all, all]);
  });

  it('serve 1,000 equality selectors from an index, for the backlog and for new messages', async () => {
    const rig = await startBroker(store, work);
    const tested: string[] = [];
    await sendNumbers(rig, 'old', 1000);
    let rowsRead = 0;
    rig.store.onRow = () => rowsRead++;
    const readers = await Promise.all(range(1000).map((n) => rig.read(work, counting(`n = ${n}`, tested))));
    // The first consumer's pass, the one that builds the index, and each later consumer's own message.
    expect([tested.length, rowsRead]).toEqual([1000 + 999, 2000 + 999]);
    tested.length = 0;
    await sendNumbers(rig, 'new', 1000);
    const taken = await Promise.all(readers.map((reader) => reader.take(2)));
    expect(taken.map(idsOf)).toEqual(range(1000).map((n) => [`old${n}`, `new${n}`]));
    expect(tested).toHaveLength(1000);
    await rig.settle(...taken.flat().map(acknowledge));
    expect(await rig.stats(work)).toMatchObject({ current: 0, pending: 0 });
  });

  it('find through the index what came after it was built, in order and once', async () => {
    const rig = await startBroker(store, work);
    await sendNumbers(rig, 'old', 4);
    for (const n of [0, 1]) await rig.read(work, selectorOf(`n = ${n}`));
    await sendNumbers(rig, 'new', 4);
    const reader = await rig.read(work, selectorOf('n = 3 OR n = 2.0'));
    expect(idsOf(await rig.available(reader))).toEqual(['old2', 'old3', 'new2', 'new3']);
  });
});

describe.each(builtInProviders)('a durable subscription with a selector on $name', ({ setUp }) => {
  it('selects while its bean is down, and keeps its backlog when the selector changes', async () => {
    const [create, news, seen] = [await setUp(), topic<string>('news'), [] as string[]];
    const reader = (selector: string) =>
      beanOn(news, { subscription: 'reader', selector }, (body) => void seen.push(body));
    await (await startApp({ provider: create(), beans: [reader("JMSType = 'red'")] })).stop();
    const sender = await startApp({ provider: create() });
    for (const type of ['red', 'blue']) await sender.send(news, `old ${type}`, { type });
    await messagesIn(sender, 'news.reader', 1);
    await sender.stop();
    const app = await startApp({ provider: create(), beans: [reader("JMSType = 'blue'")] });
    for (const type of ['red', 'blue']) await app.send(news, `new ${type}`, { type });
    await eventually(() => expect(seen).toEqual(['old red', 'new blue']));
  });
});
