import { expect, it } from 'vitest';
import { subscriptionSpec } from '../../../src/core/destination-spec.js';
import type { Delivery } from '../../../src/provider/provider.js';
import type { ProviderUnderTest } from '../../support/providers.js';
import { eventually } from '../../support/wait.js';
import {
  acknowledge,
  idsOf,
  numbered,
  outgoing,
  queueSpec,
  release,
  retry,
  startRig,
  topicSpec,
  typeSelector,
} from '../rig.js';

const work = queueSpec('work');
const ordered = queueSpec('ordered', { ordered: true });

export function orderContract(underTest: ProviderUnderTest) {
  it('lets an urgent message overtake a backlog', async () => {
    const ranked = queueSpec('ranked', { sort: [{ header: 'priority', order: 'desc' }] });
    const rig = await startRig(underTest, ranked);
    await rig.send(ranked, numbered('normal', 20));
    await rig.send(ranked, 'urgent', { priority: 9 });
    expect(idsOf(await (await rig.read(ranked)).take(5))).toContain('urgent');
  });

  it.for(['as they arrive', 'in a backlog', 'after a restart'])(
    'sorts messages %s by each key in turn, with missing values last and ties by arrival',
    async (when, { skip }) => {
      const rig = await startRig(underTest);
      skip(!rig.provider.capabilities.sorting);
      const sorted = queueSpec('sorted', { sort: [{ property: 'rank', order: 'desc' }, { header: 'type' }] });
      await rig.provider.declare([sorted]);
      const early = when === 'as they arrive' ? await rig.read(sorted) : undefined;
      const sends = [
        outgoing(sorted, 'unranked', { priority: 9 }),
        outgoing(sorted, '9', { properties: { rank: 9 } }),
        outgoing(sorted, '10 untyped', { properties: { rank: 10 } }),
        outgoing(sorted, '10 b', { properties: { rank: 10 }, type: 'b' }),
        outgoing(sorted, '10 a', { properties: { rank: 10 }, type: 'a' }),
        outgoing(sorted, '10 a again', { properties: { rank: 10 }, type: 'a' }),
      ];
      await rig.provider.commit(sends, []);
      if (when === 'after a restart') await rig.restart([sorted]);
      const deliveries = await (early ?? (await rig.read(sorted))).take(6);
      expect(idsOf(deliveries)).toEqual(['10 a', '10 a again', '10 b', '10 untyped', '9', 'unranked']);
    },
  );

  it('honours sort keys and selectors, or refuses them as unsupported', async () => {
    const rig = await startRig(underTest, work);
    const { sorting, selectiveConsumers } = rig.provider.capabilities;
    const outcome = (call: Promise<unknown>) => call.then(() => 'accepted').catch(({ code }) => code);
    const sorted = queueSpec('sorted', { sort: [{ property: 'rank' }] });
    expect(await outcome(rig.provider.declare([sorted]))).toBe(sorting ? 'accepted' : 'UNSUPPORTED');
    expect(await outcome(rig.read(work, typeSelector('a')))).toBe(selectiveConsumers ? 'accepted' : 'UNSUPPORTED');
  });

  it('gives a selective consumer its matches, old and new, and leaves the rest in order', async ({ skip }) => {
    const rig = await startRig(underTest, work);
    skip(!rig.provider.capabilities.selectiveConsumers);
    await rig.send(work, numbered('blue', 20), { type: 'blue' });
    await rig.send(work, 'old', { type: 'red' });
    const red = await rig.read(work, typeSelector('red'));
    await rig.send(work, 'untyped');
    await rig.send(work, 'new', { type: 'red' });
    expect(idsOf(await red.take(2))).toEqual(['old', 'new']);
    expect(idsOf(await rig.drain(work))).toEqual([...numbered('blue', 20), 'untyped']);
  });

  it('gives a message that several selectors match to one consumer', async ({ skip }) => {
    const rig = await startRig(underTest, work);
    skip(!rig.provider.capabilities.selectiveConsumers);
    const ids = numbered('m', 100);
    const selectors = [typeSelector('red'), { text: 'TRUE', matches: () => true }, undefined];
    const shares: Delivery[][] = [];
    for (const selector of selectors) shares.push((await rig.read(work, selector)).pull(ids.length));
    await rig.send(work, ids, { type: 'red' });
    await eventually(() => expect(idsOf(shares.flat()).sort()).toEqual(ids.toSorted()));
  });

  it('holds back a unit of order from every consumer until its head is acknowledged, whatever the priority', async () => {
    const rig = await startRig(underTest, ordered);
    await rig.send(ordered, 'a1', { unitOfOrder: 'a' });
    await rig.send(ordered, 'a2', { unitOfOrder: 'a', priority: 9, role: 'forward' });
    await rig.send(ordered, 'b1', { unitOfOrder: 'b' });
    const shares = [(await rig.read(ordered)).pull(3), (await rig.read(ordered)).pull(3)];
    await eventually(() => expect(idsOf(shares.flat()).sort()).toEqual(['a1', 'b1']));
    await rig.settle(...shares.flat().map(acknowledge));
    await eventually(() => expect(idsOf(shares.flat()).sort()).toEqual(['a1', 'a2', 'b1']));
  });

  it('keeps a unit waiting through the retry and release of its head, while other units flow', async () => {
    const rig = await startRig(underTest, ordered);
    await rig.send(ordered, ['a1', 'a2'], { unitOfOrder: 'a' });
    const reader = await rig.read(ordered);
    await rig.settle(retry(await reader.next(), 30));
    await rig.settle(release(await reader.next()));
    const head = await reader.next();
    expect(head.envelope.id).toBe('a1');
    await rig.settle(retry(head, 60_000));
    await rig.send(ordered, 'b1', { unitOfOrder: 'b' });
    expect(idsOf(await reader.take(1))).toEqual(['b1']);
  });

  it('resumes a unit at its unsettled head after a restart', async () => {
    const rig = await startRig(underTest, ordered);
    await rig.send(ordered, ['a1', 'a2', 'a3'], { unitOfOrder: 'a' });
    const before = await rig.read(ordered);
    await rig.settle(acknowledge(await before.next()));
    await before.next();
    await rig.restart();
    await rig.send(ordered, 'b1', { unitOfOrder: 'b' });
    const reader = await rig.read(ordered);
    const heads = await reader.take(2);
    expect(idsOf(heads).sort()).toEqual(['a2', 'b1']);
    await rig.settle(...heads.map(acknowledge));
    expect(idsOf(await reader.take(1))).toEqual(['a3']);
  });

  it('keeps the units of each subscription apart', async () => {
    const news = topicSpec('news', { ordered: true });
    const [slow, fast] = [subscriptionSpec(news, 'slow', true), subscriptionSpec(news, 'fast', true)];
    const rig = await startRig(underTest, news, slow, fast);
    await rig.send(news, ['a1', 'a2'], { unitOfOrder: 'a' });
    expect(idsOf(await (await rig.read(slow)).take(1))).toEqual(['a1']);
    const reader = await rig.read(fast);
    await rig.settle(acknowledge(await reader.next()));
    expect(idsOf(await reader.take(1))).toEqual(['a2']);
  });
}
