import assert from 'node:assert/strict';
import { subscriptionSpec } from '../../../core/destination-spec.js';
import { assertIncludes, assertOrder, assertSame } from '../assertions.js';
import type { DefineCase } from '../cases.js';
import { acknowledge, idsOf, numbered, type ProviderTrial, queueSpec, topicSpec } from '../rig.js';

const work = queueSpec('work');
const news = topicSpec('news');
const subscriptions = ['audit', 'mail'].map((name) => subscriptionSpec(news, name, true));

export function adminCases(it: DefineCase<ProviderTrial>): void {
  it('lists what was declared, and has no statistics for anything else', async (trial) => {
    const rig = await trial.start(work, news, ...subscriptions);
    assertIncludes(await rig.provider.admin.list(), ['work', 'news', 'news.audit', 'news.mail']);
    assert.equal(await rig.stats({ name: 'missing' }), undefined);
  });

  it('counts the waiting messages and the consumers of a queue', async (trial) => {
    const rig = await trial.start(work);
    await rig.send(work, ['a', 'b', 'c']);
    await rig.reaches(work, { kind: 'queue', current: 3, pending: 0, consumers: 0 });
    const reader = await rig.read(work);
    await rig.settle(...(await reader.take(3)).map(acknowledge));
    await rig.reaches(work, { current: 0, pending: 0, consumers: 1 });
    await reader.close();
    await rig.reaches(work, { consumers: 0 });
  });

  it('sums the subscriptions of a topic', async (trial) => {
    const rig = await trial.start(news, ...subscriptions);
    await rig.send(news, ['a', 'b']);
    await rig.reaches({ name: 'news.audit' }, { kind: 'subscription', current: 2 });
    await rig.reaches(news, { kind: 'topic', current: 4 });
    assertSame((await rig.stats(news))?.subscriptions.toSorted(), ['news.audit', 'news.mail']);
  });

  it('browses oldest first, in pages, and neither removes nor charges a message', async (trial) => {
    const rig = await trial.start(work);
    const ids = numbered('m', 10);
    await rig.send(work, ids);
    const browsed: string[] = [];
    let cursor: string | undefined;
    do {
      const page = await rig.provider.admin.browse('work', { cursor, limit: 3 });
      assertOrder(page.items.length, '<=', 3);
      browsed.push(...idsOf(page.items));
      cursor = page.cursor;
    } while (cursor !== undefined);
    assertSame(browsed, ids);
    const deliveries = await rig.drain(work);
    assertSame(idsOf(deliveries).sort(), ids);
    assertSame(
      deliveries.filter(({ attempts }) => attempts > 0),
      [],
    );
  });
}
