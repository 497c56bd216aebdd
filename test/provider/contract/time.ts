import { expect, it } from 'vitest';
import { subscriptionSpec } from '../../../src/core/destination-spec.js';
import type { ProviderUnderTest } from '../../support/providers.js';
import { eventually } from '../../support/wait.js';
import { idsOf, queueSpec, retry, startRig, topicSpec } from '../rig.js';

const HOUR = 3_600_000;
const work = queueSpec('work');
const expired = queueSpec('work.expired');

export function timeContract(underTest: ProviderUnderTest) {
  it.for(['', ', even across a restart'])('delivers a delayed message no earlier than it is due%s', async (restart) => {
    const rig = await startRig(underTest, work);
    await rig.send(work, 'distant', { due: Date.now() + HOUR });
    const due = Date.now() + 150;
    await rig.send(work, 'soon', { due });
    if (restart) await rig.restart();
    const reader = await rig.read(work);
    expect(idsOf(await reader.take(1))).toEqual(['soon']);
    expect(Date.now()).toBeGreaterThanOrEqual(due);
    expect(await rig.drain(work, reader)).toEqual([]);
  });

  it('brings a retry back no earlier than its delay', async () => {
    const rig = await startRig(underTest, work);
    await rig.send(work, 'a');
    const reader = await rig.read(work);
    const delivery = await reader.next();
    const due = Date.now() + 80;
    await rig.settle(retry(delivery, 80));
    expect(await reader.next()).toMatchObject({ envelope: { id: 'a' }, attempts: 1 });
    expect(Date.now()).toBeGreaterThanOrEqual(due);
  });

  it('keeps the delay of a retry through a restart, and delivers others meanwhile', async () => {
    const rig = await startRig(underTest, work);
    await rig.send(work, ['a', 'b']);
    await rig.settle(retry(await (await rig.read(work)).next(), HOUR));
    await rig.restart();
    expect(idsOf(await rig.drain(work))).toEqual(['b']);
  });

  it('moves an expired message out of a queue that nobody reads, with its bytes, origin and cause', async () => {
    const rig = await startRig(underTest, work, expired);
    await rig.send(work, 'a', { expiration: Date.now() + 30, payload: 'body', properties: { n: 1 } });
    await rig.send(work, 'b', { expiration: Date.now() + HOUR });
    const { envelope } = await (await rig.read(expired)).next();
    expect(envelope).toMatchObject({ id: 'a', properties: { n: 1 }, expiration: undefined });
    expect(envelope.failure).toMatchObject({ reason: 'expired', origin: 'work' });
    expect(Buffer.from(envelope.payload).toString()).toBe('body');
    expect(idsOf(await rig.drain(work))).toEqual(['b']);
  });

  it('moves a message that expired while the provider was closed to the chosen destination', async () => {
    const stale = queueSpec('stale');
    const source = queueSpec('source', { expiresTo: stale });
    const rig = await startRig(underTest, source, stale);
    const expiration = Date.now() + 100;
    await rig.send(source, 'a', { expiration });
    await rig.provider.close();
    await eventually(() => expect(Date.now()).toBeGreaterThan(expiration));
    await rig.open();
    expect((await (await rig.read(stale)).next()).envelope).toMatchObject({ id: 'a', failure: { origin: 'source' } });
  });

  it.for(['discard', 'log'] as const)('deletes an expired message under the policy %s', async (expiresTo) => {
    const source = queueSpec('work', { expiresTo });
    const rig = await startRig(underTest, expired);
    const refusal = await rig.provider.declare([source]).catch((error: unknown) => error);
    // A broker that expires messages by itself has nobody to write the log line.
    if (refusal && expiresTo === 'log') return expect(refusal).toMatchObject({ code: 'UNSUPPORTED' });
    expect(refusal).toBeUndefined();
    await rig.send(source, 'a', { expiration: Date.now() + 10 });
    await rig.send(source, 'b');
    await rig.reaches(source, { current: 1, pending: 0 });
    expect(idsOf(await rig.drain(source))).toEqual(['b']);
    expect(await rig.drain(expired)).toEqual([]);
  });

  it('moves what expires in a subscription to a queue named after it', async () => {
    const news = topicSpec('news');
    const parked = queueSpec('news.audit.expired');
    const rig = await startRig(underTest, news, subscriptionSpec(news, 'audit', true), parked);
    await rig.send(news, 'a', { expiration: Date.now() + 10 });
    expect((await (await rig.read(parked)).next()).envelope.failure?.origin).toBe('news.audit');
  });

  it('releases the next message of a unit when its head expires', async () => {
    const ordered = queueSpec('work', { ordered: true });
    const rig = await startRig(underTest, ordered, expired);
    await rig.send(ordered, 'a1', { unitOfOrder: 'a', expiration: Date.now() + 10 });
    await rig.send(ordered, 'a2', { unitOfOrder: 'a' });
    expect(idsOf(await (await rig.read(expired)).take(1))).toEqual(['a1']);
    expect(idsOf(await (await rig.read(ordered)).take(1))).toEqual(['a2']);
  });
}
