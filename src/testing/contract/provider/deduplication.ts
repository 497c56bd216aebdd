import assert from 'node:assert/strict';
import { subscriptionSpec, temporaryName } from '../../../core/destination-spec.js';
import { assertOrder, assertSame, eventually } from '../assertions.js';
import type { DefineCase } from '../cases.js';
import { acknowledge, idsOf, outgoing, type ProviderTrial, queueSpec, type Rig, topicSpec } from '../rig.js';

const work = queueSpec('work');
const other = queueSpec('other');
const once = { deduplicate: true };

export function deduplicationCases(it: DefineCase<ProviderTrial>): void {
  async function start(trial: ProviderTrial): Promise<Rig> {
    const rig = await trial.start(work, other);
    rig.needs('deduplication');
    return rig;
  }

  it('keeps the first of an id repeated in one commit, in concurrent commits and later', async (trial) => {
    const rig = await start(trial);
    await Promise.all([rig.send(work, ['a', 'a', 'b'], once), rig.send(work, ['b', 'c'], { ...once, type: 'second' })]);
    await rig.send(work, ['a', 'd'], { ...once, type: 'third' });
    const kept = (await rig.drain(work)).map(({ envelope }) => `${envelope.id} ${envelope.type ?? 'first'}`);
    assertSame(kept, ['a first', 'b first', 'c second', 'd third']);
  });

  it('remembers an id after its message is acknowledged, and after a restart', async (trial) => {
    const rig = await start(trial);
    await rig.send(work, 'a', once);
    assertSame(idsOf(await rig.drain(work)), ['a']);
    await rig.restart();
    await rig.send(work, 'a', once);
    assertSame(await rig.drain(work), []);
  });

  it('remembers ids for each destination apart', async (trial) => {
    const rig = await start(trial);
    await rig.provider.commit([outgoing(work, 'a', once), outgoing(other, 'a', once)], []);
    assertSame(idsOf([...(await rig.drain(work)), ...(await rig.drain(other))]), ['a', 'a']);
  });

  it('takes an id again once its window has passed', async (trial) => {
    const rig = await start(trial);
    const brief = queueSpec('brief', { deduplicationWindow: 20 });
    await rig.send(brief, 'a', once);
    const end = Date.now() + 20;
    await eventually(() => assertOrder(Date.now(), '>', end));
    await rig.send(brief, 'a', once);
    assertSame(idsOf(await rig.drain(brief)), ['a', 'a']);
  });

  it('gives every subscription one copy of a repeated publication', async (trial) => {
    const rig = await start(trial);
    const news = topicSpec('news');
    const subscriptions = ['audit', 'mail'].map((name) => subscriptionSpec(news, name, true));
    await rig.provider.declare([news, ...subscriptions]);
    await rig.send(news, ['a', 'a', 'b'], once);
    for (const subscription of subscriptions) {
      assertSame(idsOf(await (await rig.read(subscription)).take(2)), ['a', 'b']);
    }
  });

  it('still settles the deliveries of a commit whose send is a duplicate', async (trial) => {
    const rig = await start(trial);
    await rig.send(other, 'x', once);
    await rig.send(work, 'a');
    await rig.provider.commit([outgoing(other, 'x', once)], [acknowledge(await (await rig.read(work)).next())]);
    await rig.restart();
    assertSame(idsOf([...(await rig.drain(work)), ...(await rig.drain(other))]), ['x']);
  });

  it('does not remember the ids of a refused commit', async (trial) => {
    const rig = await start(trial);
    const sends = [outgoing(work, 'a', once), outgoing(queueSpec(temporaryName()), 'b')];
    await assert.rejects(rig.provider.commit(sends, []));
    await rig.send(work, 'a', once);
    assertSame(idsOf(await rig.drain(work)), ['a']);
  });

  it('lets a repeated id through when the send does not ask for de-duplication', async (trial) => {
    const rig = await trial.start(work);
    await rig.send(work, 'a', { deduplicate: rig.provider.capabilities.deduplication });
    await rig.send(work, ['a', 'a']);
    assertSame(idsOf(await rig.drain(work)), ['a', 'a', 'a']);
  });
}
