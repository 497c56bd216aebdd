import assert from 'node:assert/strict';
import { subscriptionSpec, temporaryName } from '../../../core/destination-spec.js';
import { assertHas, assertSame, eventually } from '../assertions.js';
import type { DefineCase } from '../cases.js';
import { idsOf, outgoing, type ProviderTrial, queueSpec, retry, topicSpec } from '../rig.js';

const work = queueSpec('work');
const news = topicSpec('news');
const audit = subscriptionSpec(news, 'audit', true);
const mail = subscriptionSpec(news, 'mail', true);

export function destinationsCases(it: DefineCase<ProviderTrial>): void {
  for (const role of ['send', 'move'] as const) {
    it(`makes a queue for a ${role} to a new name, and keeps it`, async (trial) => {
      const rig = await trial.start();
      await rig.send(work, 'a', { role });
      await rig.restart([work]);
      assertSame(idsOf(await rig.drain(work)), ['a']);
    });
  }

  it('has an identity that survives a restart, and that no other broker has', async (trial) => {
    const [rig, other] = [await trial.start(), await trial.start()];
    const identity = await rig.provider.identify();
    await rig.restart();
    assert.equal(await rig.provider.identify(), identity);
    assert.notEqual(await other.provider.identify(), identity);
  });

  it('keeps a backlog when its queue is declared again', async (trial) => {
    const rig = await trial.start(work);
    await rig.send(work, 'a');
    await rig.provider.declare([work, work]);
    assertSame(idsOf(await rig.drain(work)), ['a']);
  });

  it('refuses to consume from a name that was never declared', async (trial) => {
    const rig = await trial.start();
    await assert.rejects(rig.read(work), { code: 'UNKNOWN_DESTINATION' });
  });

  it('refuses to give a name to another kind of destination, and keeps the backlog', async (trial) => {
    const rig = await trial.start(work, news, audit);
    const conflict = (name: string): object => ({
      code: 'DESTINATION_CONFLICT',
      message: new RegExp(name.replace('.', '\\.')),
    });
    await rig.send(work, 'a');
    await assert.rejects(rig.provider.declare([topicSpec('work')]), conflict('work'));
    await assert.rejects(rig.send(topicSpec('work'), 'b'), conflict('work'));
    await assert.rejects(rig.provider.declare([queueSpec('news.audit')]), conflict('news.audit'));
    assertSame(idsOf(await rig.drain(work)), ['a']);
  });

  it('copies to each subscription what is published after it is declared', async (trial) => {
    const rig = await trial.start(news);
    await rig.send(news, 'unheard');
    await rig.provider.declare([audit]);
    await rig.send(news, 'a');
    await rig.provider.declare([mail]);
    await rig.send(news, 'b');
    assertSame(idsOf(await (await rig.read(audit)).take(2)), ['a', 'b']);
    assertSame(idsOf(await (await rig.read(mail)).take(1)), ['b']);
  });

  it('collects for a durable subscription while a sender that never declared it publishes', async (trial) => {
    const rig = await trial.start(news, audit);
    await (await rig.read(audit)).close();
    await rig.restart([]);
    await rig.send(news, 'a');
    await rig.restart();
    assertSame(idsOf(await rig.drain(news, await rig.read(audit))), ['a']);
  });

  it('brings a retry or a move to one subscription only', async (trial) => {
    const rig = await trial.start(news, audit, mail);
    await rig.send(news, 'a');
    const reader = await rig.read(audit);
    await rig.settle(retry(await reader.next()));
    assertHas(await reader.next(), { envelope: { id: 'a' }, attempts: 1 });
    await rig.send(queueSpec(audit.name), 'moved', { role: 'move' });
    assertSame(idsOf(await reader.take(1)), ['moved']);
    assertHas(await rig.drain(news, await rig.read(mail)), [{ envelope: { id: 'a' }, attempts: 0 }]);
  });

  it('ends a non-durable subscription, and its backlog, with its last consumer', async (trial) => {
    const live = subscriptionSpec(news, 'live', false);
    const rig = await trial.start(news, live);
    const [first, second] = [await rig.read(live), await rig.read(live)];
    await first.close();
    await rig.send(news, ['a', 'b']);
    assertSame(idsOf(await second.take(1)), ['a']);
    await second.close();
    await eventually(async () => assert.equal(await rig.stats(live), undefined));
    await rig.send(news, 'missed');
    await rig.provider.declare([live]);
    assertSame(await rig.drain(news, await rig.read(live)), []);
  });

  it('forgets non-durable subscriptions and temporary queues at a restart', async (trial) => {
    const live = subscriptionSpec(news, undefined, false);
    const replies = queueSpec(temporaryName());
    const rig = await trial.start(news, live, replies);
    await Promise.all([rig.read(live), rig.read(replies), rig.send(news, 'a'), rig.send(replies, 'b')]);
    await rig.restart([news]);
    await eventually(async () => assertSame([await rig.stats(live), await rig.stats(replies)], [undefined, undefined]));
  });

  it('delivers replies to a temporary queue, and drops them once it has ended', async (trial) => {
    const replies = queueSpec(temporaryName());
    const rig = await trial.start(work, replies);
    const reader = await rig.read(replies);
    await rig.send(replies, 'in time', { role: 'reply' });
    assertSame(idsOf(await reader.take(1)), ['in time']);
    await reader.close();
    await rig.provider.remove(replies.name, true);
    await rig.provider.commit([outgoing(replies, 'late', { role: 'reply' }), outgoing(work, 'a')], []);
    assertSame(idsOf(await rig.drain(work)), ['a']);
    await eventually(async () => assert.equal(await rig.stats(replies), undefined));
  });
}
