import assert from 'node:assert/strict';
import { subscriptionSpec } from '../../../core/destination-spec.js';
import type { Delivery } from '../../../provider/provider.js';
import { selectorOf } from '../../../selector/selector.js';
import { assertIncludes, assertSame, eventually } from '../assertions.js';
import type { DefineCase } from '../cases.js';
import {
  acknowledge,
  idsOf,
  numbered,
  outgoing,
  type ProviderTrial,
  queueSpec,
  release,
  retry,
  topicSpec,
  typeSelector,
} from '../rig.js';

const work = queueSpec('work');
const ordered = queueSpec('ordered', { ordered: true });

export function orderCases(it: DefineCase<ProviderTrial>): void {
  it('lets an urgent message overtake a backlog', async (trial) => {
    const ranked = queueSpec('ranked', { sort: [{ header: 'priority', order: 'desc' }] });
    const rig = await trial.start(ranked);
    await rig.send(ranked, numbered('normal', 20));
    await rig.send(ranked, 'urgent', { priority: 9 });
    assertIncludes(idsOf(await (await rig.read(ranked)).take(5)), ['urgent']);
  });

  for (const when of ['as they arrive', 'in a backlog', 'after a restart']) {
    it(`sorts messages ${when} by each key in turn, with missing values last and ties by arrival`, async (trial) => {
      const rig = await trial.start();
      rig.needs('sorting');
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
      assertSame(idsOf(deliveries), ['10 a', '10 a again', '10 b', '10 untyped', '9', 'unranked']);
    });
  }

  it('honours sort keys and selectors, or refuses them as unsupported', async (trial) => {
    const rig = await trial.start(work);
    const { sorting, selectiveConsumers } = rig.provider.capabilities;
    const outcome = (call: Promise<unknown>): Promise<unknown> => call.then(() => 'accepted').catch(({ code }) => code);
    const sorted = queueSpec('sorted', { sort: [{ property: 'rank' }] });
    assert.equal(await outcome(rig.provider.declare([sorted])), sorting ? 'accepted' : 'UNSUPPORTED');
    assert.equal(await outcome(rig.read(work, typeSelector('a'))), selectiveConsumers ? 'accepted' : 'UNSUPPORTED');
  });

  it('gives a selective consumer its matches, old and new, and leaves the rest in order', async (trial) => {
    const rig = await trial.start(work);
    rig.needs('selectiveConsumers');
    await rig.send(work, numbered('blue', 20), { type: 'blue' });
    await rig.send(work, 'old', { type: 'red' });
    const red = await rig.read(work, typeSelector('red'));
    await rig.send(work, 'untyped');
    await rig.send(work, 'new', { type: 'red' });
    assertSame(idsOf(await red.take(2)), ['old', 'new']);
    assertSame(idsOf(await rig.drain(work)), [...numbered('blue', 20), 'untyped']);
  });

  it('gives a message that several selectors match to one consumer', async (trial) => {
    const rig = await trial.start(work);
    rig.needs('selectiveConsumers');
    const ids = numbered('m', 100);
    const selectors = [typeSelector('red'), selectorOf('TRUE'), undefined];
    const shares: Delivery[][] = [];
    for (const selector of selectors) shares.push((await rig.read(work, selector)).pull(ids.length));
    await rig.send(work, ids, { type: 'red' });
    await eventually(() => assertSame(idsOf(shares.flat()).sort(), ids.toSorted()));
  });

  it('holds back a unit of order from every consumer until its head is acknowledged, whatever the priority', async (trial) => {
    const rig = await trial.start(ordered);
    await rig.send(ordered, 'a1', { unitOfOrder: 'a' });
    await rig.send(ordered, 'a2', { unitOfOrder: 'a', priority: 9, role: 'forward' });
    await rig.send(ordered, 'b1', { unitOfOrder: 'b' });
    const shares = [(await rig.read(ordered)).pull(3), (await rig.read(ordered)).pull(3)];
    await eventually(() => assertSame(idsOf(shares.flat()).sort(), ['a1', 'b1']));
    await rig.settle(...shares.flat().map(acknowledge));
    await eventually(() => assertSame(idsOf(shares.flat()).sort(), ['a1', 'a2', 'b1']));
  });

  it('keeps a unit waiting through the retry and release of its head, while other units flow', async (trial) => {
    const rig = await trial.start(ordered);
    await rig.send(ordered, ['a1', 'a2'], { unitOfOrder: 'a' });
    const reader = await rig.read(ordered);
    await rig.settle(retry(await reader.next(), 30));
    await rig.settle(release(await reader.next()));
    const head = await reader.next();
    assert.equal(head.envelope.id, 'a1');
    await rig.settle(retry(head, 60_000));
    await rig.send(ordered, 'b1', { unitOfOrder: 'b' });
    assertSame(idsOf(await reader.take(1)), ['b1']);
  });

  it('resumes a unit at its unsettled head after a restart', async (trial) => {
    const rig = await trial.start(ordered);
    await rig.send(ordered, ['a1', 'a2', 'a3'], { unitOfOrder: 'a' });
    const before = await rig.read(ordered);
    await rig.settle(acknowledge(await before.next()));
    await before.next();
    await rig.restart();
    await rig.send(ordered, 'b1', { unitOfOrder: 'b' });
    const reader = await rig.read(ordered);
    const heads = await reader.take(2);
    assertSame(idsOf(heads).sort(), ['a2', 'b1']);
    await rig.settle(...heads.map(acknowledge));
    assertSame(idsOf(await reader.take(1)), ['a3']);
  });

  it('keeps the units of each subscription apart', async (trial) => {
    const news = topicSpec('news', { ordered: true });
    const [slow, fast] = [subscriptionSpec(news, 'slow', true), subscriptionSpec(news, 'fast', true)];
    const rig = await trial.start(news, slow, fast);
    await rig.send(news, ['a1', 'a2'], { unitOfOrder: 'a' });
    assertSame(idsOf(await (await rig.read(slow)).take(1)), ['a1']);
    const reader = await rig.read(fast);
    await rig.settle(acknowledge(await reader.next()));
    assertSame(idsOf(await reader.take(1)), ['a2']);
  });
}
