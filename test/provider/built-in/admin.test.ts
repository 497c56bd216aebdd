import { describe, expect, it } from 'vitest';
import { subscriptionSpec, temporaryName } from '../../../src/core/destination-spec.js';
import { acknowledge, idsOf, outgoing, queueSpec, release, topicSpec } from '../rig.js';
import { stores } from '../stores.js';
import { startBroker } from './broker-rig.js';

const work = queueSpec('work', { ordered: true });
const all = { cursor: undefined, limit: 100 };
const overQuota = { code: 'QUOTA_EXCEEDED' };

describe.each(stores)('the built-in broker on the $name store', (store) => {
  async function oneInEachState() {
    const rig = await startBroker(store, work);
    await rig.send(work, ['running', 'blocked'], { unitOfOrder: 'a', payload: 'é' });
    await rig.send(work, 'delayed', { due: rig.clock.now() + 1000, payload: new Uint8Array(3) });
    await rig.send(work, 'ready', { payload: '' });
    const reader = await rig.read(work);
    return { rig, reader, running: await reader.next() };
  }

  it('counts exactly, and starts again from what it finds at a restart', async () => {
    const { rig, running } = await oneInEachState();
    expect(await rig.stats(work)).toMatchObject({ current: 2, pending: 2, total: 4, bytes: 7, consumers: 1 });
    await rig.settle(acknowledge(running));
    expect(await rig.stats(work)).toMatchObject({ current: 2, pending: 1, total: 4, bytes: 5 });
    await rig.restart();
    expect(await rig.stats(work)).toMatchObject({ current: 2, pending: 1, total: 3, bytes: 5, consumers: 0 });
  });

  it('counts neither a duplicate nor a refused send', async () => {
    const rig = await startBroker(store, work);
    await rig.send(work, ['a', 'a'], { deduplicate: true });
    const sends = [outgoing(work, 'b'), outgoing(queueSpec(temporaryName()), 'c')];
    await expect(rig.provider.commit(sends, [])).rejects.toThrow();
    expect(await rig.stats(work)).toMatchObject({ current: 1, total: 1, bytes: 1 });
  });

  it('browses messages in every state, and changes nothing', async () => {
    const { rig, reader } = await oneInEachState();
    await rig.quiet();
    const before = [await rig.stats(work), rig.store.writes];
    expect(idsOf(await rig.browse(work))).toEqual(['running', 'blocked', 'delayed', 'ready']);
    expect([await rig.stats(work), rig.store.writes]).toEqual(before);
    expect(await rig.available(reader)).toMatchObject([{ envelope: { id: 'ready' }, deliveryCount: 1 }]);
  });

  it('goes on from a cursor whose message has left, and refuses one it never gave', async () => {
    const rig = await startBroker(store, work);
    await rig.send(work, ['a', 'b', 'c', 'd']);
    const { admin } = rig.provider;
    const { cursor } = await admin.browse('work', { cursor: undefined, limit: 2 });
    await rig.settle(...(await (await rig.read(work)).take(3)).map(acknowledge));
    expect(await admin.browse('work', { cursor, limit: 2 })).toMatchObject({
      items: [{ envelope: { id: 'd' } }],
      cursor: undefined,
    });
    await expect(admin.browse('work', { cursor: 'x', limit: 2 })).rejects.toMatchObject({ code: 'INVALID_OPTION' });
  });

  it('withdraws waiting messages only, and keeps them from consumers until they are released', async () => {
    const { rig, reader, running } = await oneInEachState();
    const { items } = await rig.provider.admin.withdraw('work', all, () => true);
    expect(idsOf(items)).toEqual(['blocked', 'delayed', 'ready']);
    await rig.settle(acknowledge(running));
    expect(await rig.available(reader)).toEqual([]);
    await rig.settle(...items.map(release));
    expect(idsOf(await rig.available(reader))).toEqual(['blocked', 'ready']);
    await rig.advance(1000);
    expect(idsOf(await rig.available(reader))).toEqual(['delayed']);
  });

  it('removes a withdrawn message from the middle of its unit without freeing the next', async () => {
    const rig = await startBroker(store, work);
    await rig.send(work, ['a1', 'a2', 'a3'], { unitOfOrder: 'a' });
    const { items } = await rig.provider.admin.withdraw('work', all, ({ id }) => id === 'a2');
    await rig.settle(...items.map(acknowledge));
    const reader = await rig.read(work);
    const heads = await rig.available(reader);
    expect(idsOf(heads)).toEqual(['a1']);
    await rig.settle(...heads.map(acknowledge));
    expect(idsOf(await rig.available(reader))).toEqual(['a3']);
  });

  it('holds concurrent sends to a quota, and frees room only on acknowledgement', async () => {
    const small = queueSpec('small', { quota: { messages: 2, wait: 0 } });
    const rig = await startBroker(store, small);
    const results = await Promise.allSettled(['a', 'b', 'c'].map((id) => rig.send(small, id)));
    expect(results).toMatchObject([{ status: 'fulfilled' }, { status: 'fulfilled' }, { reason: overQuota }]);
    await rig.restart();
    const delivery = await (await rig.read(small)).next();
    await expect(rig.send(small, 'd')).rejects.toMatchObject(overQuota);
    await rig.settle(acknowledge(delivery));
    await rig.send(small, 'e');
    expect(idsOf(await rig.browse(small))).toEqual(['b', 'e']);
  });

  it('refuses a whole commit that passes a quota of bytes, but not a move or a reply', async () => {
    const small = queueSpec('small', { quota: { bytes: 4, wait: 0 } });
    const rig = await startBroker(store, small);
    await expect(rig.send(small, ['ab', 'cd', 'e'])).rejects.toMatchObject(overQuota);
    await rig.send(small, 'four');
    await rig.send(small, 'moved', { role: 'move' });
    await rig.send(small, 'reply', { role: 'reply' });
    expect(idsOf(await rig.browse(small))).toEqual(['four', 'moved', 'reply']);
  });

  it('shows the backlog of an abandoned subscription, and limits it by a quota added later', async () => {
    const news = topicSpec('news');
    const abandoned = subscriptionSpec(news, 'abandoned', true);
    const rig = await startBroker(store, news, abandoned);
    await rig.send(news, ['a', 'b']);
    const limited = topicSpec('news', { quota: { messages: 3, wait: 0 } });
    const active = subscriptionSpec(limited, 'active', true);
    await rig.restart([limited, active]);
    await rig.send(limited, 'c');
    await expect(rig.send(limited, 'd')).rejects.toMatchObject({
      ...overQuota,
      message: expect.stringContaining('news.abandoned'),
    });
    expect(await rig.stats(abandoned)).toMatchObject({ current: 3, bytes: 3, consumers: 0 });
    expect(await rig.stats(active)).toMatchObject({ current: 1 });
    expect((await rig.stats(news))?.subscriptions).toContain('news.abandoned');
  });

  it('remembers the kind of each name through a restart', async () => {
    const rig = await startBroker(store, work);
    await rig.restart([]);
    await expect(rig.provider.declare([topicSpec('work')])).rejects.toMatchObject({ code: 'DESTINATION_CONFLICT' });
  });
});
