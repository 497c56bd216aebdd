import { expect, it } from 'vitest';
import { subscriptionSpec, temporaryName } from '../../../src/core/destination-spec.js';
import type { ProviderUnderTest } from '../../support/providers.js';
import { eventually } from '../../support/wait.js';
import { acknowledge, idsOf, outgoing, queueSpec, startRig, topicSpec } from '../rig.js';

const work = queueSpec('work');
const other = queueSpec('other');
const once = { deduplicate: true };

export function deduplicationContract(underTest: ProviderUnderTest) {
  async function start(skip: (condition: boolean) => void) {
    const rig = await startRig(underTest, work, other);
    skip(!rig.provider.capabilities.deduplication);
    return rig;
  }

  it('keeps the first of an id repeated in one commit, in concurrent commits and later', async ({ skip }) => {
    const rig = await start(skip);
    await Promise.all([rig.send(work, ['a', 'a', 'b'], once), rig.send(work, ['b', 'c'], { ...once, type: 'second' })]);
    await rig.send(work, ['a', 'd'], { ...once, type: 'third' });
    const kept = (await rig.drain(work)).map(({ envelope }) => `${envelope.id} ${envelope.type ?? 'first'}`);
    expect(kept).toEqual(['a first', 'b first', 'c second', 'd third']);
  });

  it('remembers an id after its message is acknowledged, and after a restart', async ({ skip }) => {
    const rig = await start(skip);
    await rig.send(work, 'a', once);
    expect(idsOf(await rig.drain(work))).toEqual(['a']);
    await rig.restart();
    await rig.send(work, 'a', once);
    expect(await rig.drain(work)).toEqual([]);
  });

  it('remembers ids for each destination apart', async ({ skip }) => {
    const rig = await start(skip);
    await rig.provider.commit([outgoing(work, 'a', once), outgoing(other, 'a', once)], []);
    expect(idsOf([...(await rig.drain(work)), ...(await rig.drain(other))])).toEqual(['a', 'a']);
  });

  it('takes an id again once its window has passed', async ({ skip }) => {
    const rig = await start(skip);
    const brief = queueSpec('brief', { deduplicationWindow: 20 });
    await rig.send(brief, 'a', once);
    const end = Date.now() + 20;
    await eventually(() => expect(Date.now()).toBeGreaterThan(end));
    await rig.send(brief, 'a', once);
    expect(idsOf(await rig.drain(brief))).toEqual(['a', 'a']);
  });

  it('gives every subscription one copy of a repeated publication', async ({ skip }) => {
    const rig = await start(skip);
    const news = topicSpec('news');
    const subscriptions = ['audit', 'mail'].map((name) => subscriptionSpec(news, name, true));
    await rig.provider.declare([news, ...subscriptions]);
    await rig.send(news, ['a', 'a', 'b'], once);
    for (const subscription of subscriptions) {
      expect(idsOf(await (await rig.read(subscription)).take(2))).toEqual(['a', 'b']);
    }
  });

  it('still settles the deliveries of a commit whose send is a duplicate', async ({ skip }) => {
    const rig = await start(skip);
    await rig.send(other, 'x', once);
    await rig.send(work, 'a');
    await rig.provider.commit([outgoing(other, 'x', once)], [acknowledge(await (await rig.read(work)).next())]);
    await rig.restart();
    expect(idsOf([...(await rig.drain(work)), ...(await rig.drain(other))])).toEqual(['x']);
  });

  it('does not remember the ids of a refused commit', async ({ skip }) => {
    const rig = await start(skip);
    const sends = [outgoing(work, 'a', once), outgoing(queueSpec(temporaryName()), 'b')];
    await expect(rig.provider.commit(sends, [])).rejects.toThrow();
    await rig.send(work, 'a', once);
    expect(idsOf(await rig.drain(work))).toEqual(['a']);
  });

  it('lets a repeated id through when the send does not ask for de-duplication', async () => {
    const rig = await startRig(underTest, work);
    await rig.send(work, 'a', { deduplicate: rig.provider.capabilities.deduplication });
    await rig.send(work, ['a', 'a']);
    expect(idsOf(await rig.drain(work))).toEqual(['a', 'a', 'a']);
  });
}
