import { expect, it } from 'vitest';
import { subscriptionSpec } from '../../../src/core/destination-spec.js';
import type { ProviderUnderTest } from '../../support/providers.js';
import { acknowledge, idsOf, numbered, queueSpec, startRig, topicSpec } from '../rig.js';

const work = queueSpec('work');
const news = topicSpec('news');
const subscriptions = ['audit', 'mail'].map((name) => subscriptionSpec(news, name, true));

export function adminContract(underTest: ProviderUnderTest) {
  it('lists what was declared, and has no statistics for anything else', async () => {
    const rig = await startRig(underTest, work, news, ...subscriptions);
    expect(await rig.provider.admin.list()).toEqual(
      expect.arrayContaining(['work', 'news', 'news.audit', 'news.mail']),
    );
    expect(await rig.stats({ name: 'missing' })).toBeUndefined();
  });

  it('counts the waiting messages and the consumers of a queue', async () => {
    const rig = await startRig(underTest, work);
    await rig.send(work, ['a', 'b', 'c']);
    await rig.reaches(work, { kind: 'queue', current: 3, pending: 0, consumers: 0 });
    const reader = await rig.read(work);
    await rig.settle(...(await reader.take(3)).map(acknowledge));
    await rig.reaches(work, { current: 0, pending: 0, consumers: 1 });
    await reader.close();
    await rig.reaches(work, { consumers: 0 });
  });

  it('sums the subscriptions of a topic', async () => {
    const rig = await startRig(underTest, news, ...subscriptions);
    await rig.send(news, ['a', 'b']);
    await rig.reaches({ name: 'news.audit' }, { kind: 'subscription', current: 2 });
    await rig.reaches(news, { kind: 'topic', current: 4 });
    expect((await rig.stats(news))?.subscriptions.toSorted()).toEqual(['news.audit', 'news.mail']);
  });

  it('browses oldest first, in pages, and neither removes nor charges a message', async () => {
    const rig = await startRig(underTest, work);
    const ids = numbered('m', 10);
    await rig.send(work, ids);
    const browsed: string[] = [];
    let cursor: string | undefined;
    do {
      const page = await rig.provider.admin.browse('work', { cursor, limit: 3 });
      expect(page.items.length).toBeLessThanOrEqual(3);
      browsed.push(...idsOf(page.items));
      cursor = page.cursor;
    } while (cursor !== undefined);
    expect(browsed).toEqual(ids);
    const deliveries = await rig.drain(work);
    expect(idsOf(deliveries).sort()).toEqual(ids);
    expect(deliveries.filter(({ attempts }) => attempts > 0)).toEqual([]);
  });
}
