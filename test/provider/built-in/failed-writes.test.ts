import { describe, expect, it } from 'vitest';
import { subscriptionSpec } from '../../../src/core/destination-spec.js';
import { BeanpostError } from '../../../src/core/errors.js';
import { acknowledge, idsOf, numbered, outgoing, queueSpec, topicSpec } from '../rig.js';
import { memoryStore } from '../stores.js';
import { type BrokerRig, startBroker } from './broker-rig.js';

const work = queueSpec('work');
const full = new BeanpostError('STORE_FULL', 'full');

function refuse(rig: BrokerRig, what: 'everything' | 'new messages' | 'nothing') {
  rig.store.beforeWrite = ({ put, putOnce }) => {
    if (what === 'everything' || (what === 'new messages' && put.length + putOnce.length > 0)) throw full;
  };
}

describe('the built-in broker, when its store refuses writes', () => {
  it('rejects a send but keeps an acknowledgement that shared its write', async () => {
    const rig = await startBroker(memoryStore, work);
    await rig.send(work, 'a');
    const delivery = await (await rig.read(work)).next();
    refuse(rig, 'new messages');
    const results = await Promise.allSettled([rig.send(work, 'b'), rig.settle(acknowledge(delivery))]);
    expect(results).toMatchObject([{ reason: full }, { status: 'fulfilled' }]);
    expect(await rig.stats(work)).toMatchObject({ current: 0, pending: 0, bytes: 0 });
  });

  it('applies nothing of a failed commit, which can then be repeated', async () => {
    const out = queueSpec('out', { quota: { messages: 1 } });
    const rig = await startBroker(memoryStore, work, out);
    await rig.send(work, 'a');
    const delivery = await (await rig.read(work)).next();
    const forward = () => rig.provider.commit([outgoing(out, 'x', { deduplicate: true })], [acknowledge(delivery)]);
    refuse(rig, 'everything');
    await expect(forward()).rejects.toBe(full);
    expect([await rig.stats(work), await rig.stats(out)]).toMatchObject([{ pending: 1 }, { current: 0 }]);
    refuse(rig, 'nothing');
    await forward();
    await rig.restart();
    expect([await rig.stats(work), await rig.stats(out)]).toMatchObject([{ current: 0 }, { current: 1 }]);
  });

  it('backs off from fetching messages, and delivers them in order once it can', async () => {
    const rig = await startBroker(memoryStore, work);
    await rig.send(work, numbered('m', 20));
    const reader = await rig.read(work);
    refuse(rig, 'everything');
    const { writes } = rig.store;
    const taken = reader.pull(20);
    await rig.quiet();
    expect([taken, rig.store.writes]).toEqual([[], writes + 1]);
    refuse(rig, 'nothing');
    await rig.advance(5000);
    expect(idsOf(taken)).toEqual(numbered('m', 20));
  });

  it('keeps an expired message until its move is stored', async () => {
    const rig = await startBroker(memoryStore, work);
    await rig.send(work, 'a', { expiration: rig.clock.now() + 1 });
    refuse(rig, 'everything');
    await rig.advance(1);
    expect(idsOf(await rig.browse(work))).toEqual(['a']);
    refuse(rig, 'nothing');
    await rig.advance(5000);
    await rig.restart();
    expect([await rig.browse(work), idsOf(await rig.browse({ name: 'work.expired' }))]).toEqual([[], ['a']]);
  });

  it('can start again after collecting for a subscription whose declaration had failed', async () => {
    const news = topicSpec('news');
    const audit = subscriptionSpec(news, 'audit', true);
    const rig = await startBroker(memoryStore, news);
    refuse(rig, 'everything');
    await expect(rig.provider.declare([audit])).rejects.toBe(full);
    refuse(rig, 'nothing');
    await rig.send(news, 'a');
    await rig.restart([news, audit]);
    expect(await rig.stats(audit)).toMatchObject({ kind: 'subscription' });
  });

  it('keeps the settings of a queue whose first send had failed', async () => {
    const stale = queueSpec('stale');
    const source = queueSpec('source', { expiresTo: stale });
    const rig = await startBroker(memoryStore, stale);
    refuse(rig, 'everything');
    await expect(rig.send(source, 'a')).rejects.toBe(full);
    refuse(rig, 'nothing');
    await rig.send(source, 'b', { expiration: rig.clock.now() + 1 });
    await rig.restart();
    await rig.advance(1);
    expect(idsOf(await rig.browse(stale))).toEqual(['b']);
  });
});
