import { expect, it } from 'vitest';
import { subscriptionSpec, temporaryName } from '../../../src/core/destination-spec.js';
import type { ProviderUnderTest } from '../../support/providers.js';
import { eventually } from '../../support/wait.js';
import { idsOf, outgoing, queueSpec, retry, startRig, topicSpec } from '../rig.js';

const work = queueSpec('work');
const news = topicSpec('news');
const audit = subscriptionSpec(news, 'audit', true);
const mail = subscriptionSpec(news, 'mail', true);

export function destinationsContract(underTest: ProviderUnderTest) {
  it.for(['send', 'move'] as const)('makes a queue for a %s to a new name, and keeps it', async (role) => {
    const rig = await startRig(underTest);
    await rig.send(work, 'a', { role });
    await rig.restart([work]);
    expect(idsOf(await rig.drain(work))).toEqual(['a']);
  });

  it('has an identity that survives a restart, and that no other broker has', async () => {
    const [rig, other] = [await startRig(underTest), await startRig(underTest)];
    const identity = await rig.provider.identify();
    await rig.restart();
    expect(await rig.provider.identify()).toBe(identity);
    expect(await other.provider.identify()).not.toBe(identity);
  });

  it('keeps a backlog when its queue is declared again', async () => {
    const rig = await startRig(underTest, work);
    await rig.send(work, 'a');
    await rig.provider.declare([work, work]);
    expect(idsOf(await rig.drain(work))).toEqual(['a']);
  });

  it('refuses to consume from a name that was never declared', async () => {
    const rig = await startRig(underTest);
    await expect(rig.read(work)).rejects.toMatchObject({ code: 'UNKNOWN_DESTINATION' });
  });

  it('refuses to give a name to another kind of destination, and keeps the backlog', async () => {
    const rig = await startRig(underTest, work, news, audit);
    const conflict = (name: string) => ({ code: 'DESTINATION_CONFLICT', message: expect.stringContaining(name) });
    await rig.send(work, 'a');
    await expect(rig.provider.declare([topicSpec('work')])).rejects.toMatchObject(conflict('work'));
    await expect(rig.send(topicSpec('work'), 'b')).rejects.toMatchObject(conflict('work'));
    await expect(rig.provider.declare([queueSpec('news.audit')])).rejects.toMatchObject(conflict('news.audit'));
    expect(idsOf(await rig.drain(work))).toEqual(['a']);
  });

  it('copies to each subscription what is published after it is declared', async () => {
    const rig = await startRig(underTest, news);
    await rig.send(news, 'unheard');
    await rig.provider.declare([audit]);
    await rig.send(news, 'a');
    await rig.provider.declare([mail]);
    await rig.send(news, 'b');
    expect(idsOf(await (await rig.read(audit)).take(2))).toEqual(['a', 'b']);
    expect(idsOf(await (await rig.read(mail)).take(1))).toEqual(['b']);
  });

  it('collects for a durable subscription while a sender that never declared it publishes', async () => {
    const rig = await startRig(underTest, news, audit);
    await (await rig.read(audit)).close();
    await rig.restart([]);
    await rig.send(news, 'a');
    await rig.restart();
    expect(idsOf(await rig.drain(news, await rig.read(audit)))).toEqual(['a']);
  });

  it('brings a retry or a move to one subscription only', async () => {
    const rig = await startRig(underTest, news, audit, mail);
    await rig.send(news, 'a');
    const reader = await rig.read(audit);
    await rig.settle(retry(await reader.next()));
    expect(await reader.next()).toMatchObject({ envelope: { id: 'a' }, attempts: 1 });
    await rig.send(queueSpec(audit.name), 'moved', { role: 'move' });
    expect(idsOf(await reader.take(1))).toEqual(['moved']);
    expect(await rig.drain(news, await rig.read(mail))).toMatchObject([{ envelope: { id: 'a' }, attempts: 0 }]);
  });

  it('ends a non-durable subscription, and its backlog, with its last consumer', async () => {
    const live = subscriptionSpec(news, 'live', false);
    const rig = await startRig(underTest, news, live);
    const [first, second] = [await rig.read(live), await rig.read(live)];
    await first.close();
    await rig.send(news, ['a', 'b']);
    expect(idsOf(await second.take(1))).toEqual(['a']);
    await second.close();
    await eventually(async () => expect(await rig.stats(live)).toBeUndefined());
    await rig.send(news, 'missed');
    await rig.provider.declare([live]);
    expect(await rig.drain(news, await rig.read(live))).toEqual([]);
  });

  it('forgets non-durable subscriptions and temporary queues at a restart', async () => {
    const live = subscriptionSpec(news, undefined, false);
    const replies = queueSpec(temporaryName());
    const rig = await startRig(underTest, news, live, replies);
    await Promise.all([rig.read(live), rig.read(replies), rig.send(news, 'a'), rig.send(replies, 'b')]);
    await rig.restart([news]);
    await eventually(async () =>
      expect([await rig.stats(live), await rig.stats(replies)]).toEqual([undefined, undefined]),
    );
  });

  it('delivers replies to a temporary queue, and drops them once it has ended', async () => {
    const replies = queueSpec(temporaryName());
    const rig = await startRig(underTest, work, replies);
    const reader = await rig.read(replies);
    await rig.send(replies, 'in time', { role: 'reply' });
    expect(idsOf(await reader.take(1))).toEqual(['in time']);
    await reader.close();
    await rig.provider.remove(replies.name, true);
    await rig.provider.commit([outgoing(replies, 'late', { role: 'reply' }), outgoing(work, 'a')], []);
    expect(idsOf(await rig.drain(work))).toEqual(['a']);
    await eventually(async () => expect(await rig.stats(replies)).toBeUndefined());
  });
}
