import assert from 'node:assert/strict';
import { subscriptionSpec } from '../../../core/destination-spec.js';
import { assertHas, assertOrder, assertSame, eventually } from '../assertions.js';
import type { DefineCase } from '../cases.js';
import { idsOf, type ProviderTrial, queueSpec, retry, topicSpec } from '../rig.js';

const HOUR = 3_600_000;
const work = queueSpec('work');
const expired = queueSpec('work.expired');

export function timeCases(it: DefineCase<ProviderTrial>): void {
  for (const restart of ['', ', even across a restart']) {
    it(`delivers a delayed message no earlier than it is due${restart}`, async (trial) => {
      const rig = await trial.start(work);
      await rig.send(work, 'distant', { due: Date.now() + HOUR });
      const due = Date.now() + 150;
      await rig.send(work, 'soon', { due });
      if (restart) await rig.restart();
      const reader = await rig.read(work);
      assertSame(idsOf(await reader.take(1)), ['soon']);
      assertOrder(Date.now(), '>=', due);
      assertSame(await rig.drain(work, reader), []);
    });
  }

  it('brings a retry back no earlier than its delay', async (trial) => {
    const rig = await trial.start(work);
    await rig.send(work, 'a');
    const reader = await rig.read(work);
    const delivery = await reader.next();
    const due = Date.now() + 80;
    await rig.settle(retry(delivery, 80));
    assertHas(await reader.next(), { envelope: { id: 'a' }, attempts: 1 });
    assertOrder(Date.now(), '>=', due);
  });

  it('keeps the delay of a retry through a restart, and delivers others meanwhile', async (trial) => {
    const rig = await trial.start(work);
    await rig.send(work, ['a', 'b']);
    await rig.settle(retry(await (await rig.read(work)).next(), HOUR));
    await rig.restart();
    assertSame(idsOf(await rig.drain(work)), ['b']);
  });

  it('moves an expired message out of a queue that nobody reads, with its bytes, origin and cause', async (trial) => {
    const rig = await trial.start(work, expired);
    await rig.send(work, 'a', { expiration: Date.now() + 30, payload: 'body', properties: { n: 1 } });
    await rig.send(work, 'b', { expiration: Date.now() + HOUR });
    const { envelope } = await (await rig.read(expired)).next();
    assertHas(envelope, { id: 'a', properties: { n: 1 }, expiration: undefined });
    assertHas(envelope.failure, { reason: 'expired', origin: 'work' });
    assert.equal(Buffer.from(envelope.payload).toString(), 'body');
    assertSame(idsOf(await rig.drain(work)), ['b']);
  });

  it('moves a message that expired while the provider was closed to the chosen destination', async (trial) => {
    const stale = queueSpec('stale');
    const source = queueSpec('source', { expiresTo: stale });
    const rig = await trial.start(source, stale);
    const expiration = Date.now() + 100;
    await rig.send(source, 'a', { expiration });
    await rig.provider.close();
    await eventually(() => assertOrder(Date.now(), '>', expiration));
    await rig.open();
    assertHas((await (await rig.read(stale)).next()).envelope, { id: 'a', failure: { origin: 'source' } });
  });

  for (const expiresTo of ['discard', 'log'] as const) {
    it(`deletes an expired message under the policy ${expiresTo}`, async (trial) => {
      const source = queueSpec('work', { expiresTo });
      const rig = await trial.start(expired);
      const refusal = await rig.provider.declare([source]).catch((error: unknown) => error);
      // A broker that expires messages by itself has nobody to write the log line.
      if (refusal && expiresTo === 'log') return assertHas(refusal, { code: 'UNSUPPORTED' });
      assert.equal(refusal, undefined);
      await rig.send(source, 'a', { expiration: Date.now() + 10 });
      await rig.send(source, 'b');
      await rig.reaches(source, { current: 1, pending: 0 });
      assertSame(idsOf(await rig.drain(source)), ['b']);
      assertSame(await rig.drain(expired), []);
    });
  }

  it('moves what expires in a subscription to a queue named after it', async (trial) => {
    const news = topicSpec('news');
    const parked = queueSpec('news.audit.expired');
    const rig = await trial.start(news, subscriptionSpec(news, 'audit', true), parked);
    await rig.send(news, 'a', { expiration: Date.now() + 10 });
    assert.equal((await (await rig.read(parked)).next()).envelope.failure?.origin, 'news.audit');
  });

  it('releases the next message of a unit when its head expires', async (trial) => {
    const ordered = queueSpec('work', { ordered: true });
    const rig = await trial.start(ordered, expired);
    await rig.send(ordered, 'a1', { unitOfOrder: 'a', expiration: Date.now() + 10 });
    await rig.send(ordered, 'a2', { unitOfOrder: 'a' });
    assertSame(idsOf(await (await rig.read(expired)).take(1)), ['a1']);
    assertSame(idsOf(await (await rig.read(ordered)).take(1)), ['a2']);
  });
}
