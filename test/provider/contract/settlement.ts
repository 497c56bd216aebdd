import { expect, it } from 'vitest';
import { temporaryName } from '../../../src/core/destination-spec.js';
import type { ProviderUnderTest } from '../../support/providers.js';
import { acknowledge, idsOf, outgoing, queueSpec, release, retry, startRig } from '../rig.js';
import { comparable } from '../samples.js';

const work = queueSpec('work');
const out = queueSpec('out');
const lost = { code: 'DELIVERY_LOST' };

export function settlementContract(underTest: ProviderUnderTest) {
  async function holdingOne() {
    const rig = await startRig(underTest, work, out);
    await rig.send(work, 'a');
    const reader = await rig.read(work);
    return { rig, reader, delivery: await reader.next() };
  }

  it('keeps the sends and the acknowledgement of one commit through a restart', async () => {
    const { rig, delivery } = await holdingOne();
    await rig.provider.commit([outgoing(out, 'x'), outgoing(out, 'y')], [acknowledge(delivery)]);
    await rig.restart();
    expect(await rig.drain(work)).toEqual([]);
    expect(idsOf(await rig.drain(out))).toEqual(['x', 'y']);
  });

  it('leaves the deliveries of a refused commit for the caller to settle', async () => {
    const { rig, reader, delivery } = await holdingOne();
    const sends = [outgoing(out, 'x'), outgoing(queueSpec(temporaryName()), 'y')];
    await expect(rig.provider.commit(sends, [acknowledge(delivery)])).rejects.toMatchObject({
      code: 'UNKNOWN_DESTINATION',
    });
    await rig.settle(retry(delivery));
    expect(await reader.next()).toMatchObject({ envelope: { id: 'a' }, attempts: 1 });
    if (rig.provider.capabilities.atomicCommit) expect(await rig.drain(out)).toEqual([]);
  });

  it('applies no part of a commit that holds a lost delivery', async ({ skip }) => {
    const { rig, reader, delivery } = await holdingOne();
    skip(!rig.provider.capabilities.atomicCommit);
    await rig.settle(acknowledge(delivery));
    await rig.send(work, 'b');
    const other = await reader.next();
    const commit = rig.provider.commit([outgoing(out, 'x')], [acknowledge(other), acknowledge(delivery)]);
    await expect(commit).rejects.toMatchObject(lost);
    await rig.settle(release(other));
    expect(idsOf([await reader.next()])).toEqual(['b']);
    expect(await rig.drain(out)).toEqual([]);
  });

  it('settles deliveries in any order, and only those named', async () => {
    const rig = await startRig(underTest, work);
    await rig.send(work, ['a', 'b', 'c', 'd']);
    const deliveries = await (await rig.read(work)).take(4);
    await rig.settle(
      ...deliveries
        .filter((_, index) => index % 2 === 1)
        .reverse()
        .map(acknowledge),
    );
    await rig.restart();
    expect(idsOf(await rig.drain(work)).sort()).toEqual(['a', 'c']);
  });

  it.for(['', ' after a restart'])('brings a retry back with its attempts and first error%s', async (restart) => {
    const { rig, reader, delivery } = await holdingOne();
    const firstError = { name: 'Error', message: 'no', code: 'E1' };
    await rig.settle({ kind: 'retry', delivery, delay: 0, attempts: 7, firstError });
    if (restart) await rig.restart();
    const again = await (restart ? await rig.read(work) : reader).next();
    expect(again.attempts).toBe(7);
    expect(again.deliveryCount).toBeGreaterThan(1);
    expect(comparable([again.envelope])).toEqual(comparable([{ ...delivery.envelope, firstError }]));
  });

  it('charges nothing for a release', async () => {
    const { rig, reader, delivery } = await holdingOne();
    await rig.settle(release(delivery));
    expect(await reader.next()).toMatchObject({ envelope: { id: 'a' }, attempts: 0 });
  });

  it('hands what a closed consumer held to a waiting one, as interrupted and uncharged', async () => {
    const { rig, reader } = await holdingOne();
    const taking = (await rig.read(work)).next();
    await reader.close();
    expect(await taking).toMatchObject({ envelope: { id: 'a' }, attempts: 0, interrupted: true });
    expect((await taking).deliveryCount).toBeGreaterThan(1);
  });

  it('keeps an unsettled message interrupted and uncharged through restarts', async () => {
    const { rig } = await holdingOne();
    await rig.restart();
    await rig.read(work);
    await rig.restart();
    expect(await rig.drain(work)).toMatchObject([{ envelope: { id: 'a' }, attempts: 0, interrupted: true }]);
  });

  it('finishes a settlement made just before its consumer closes', async () => {
    const { rig, reader, delivery } = await holdingOne();
    await Promise.all([rig.settle(acknowledge(delivery)), reader.close()]);
    expect(await rig.drain(work)).toEqual([]);
  });

  it('keeps recorded attempts when the delivery is never settled', async () => {
    const { rig, delivery } = await holdingOne();
    await rig.provider.recordAttempts(delivery, 3);
    await rig.restart();
    expect(await rig.drain(work)).toMatchObject([{ envelope: { id: 'a' }, attempts: 3, interrupted: true }]);
  });

  it('lets a retry overrule recorded attempts', async () => {
    const { rig, delivery } = await holdingOne();
    await rig.provider.recordAttempts(delivery, 3);
    await rig.settle(retry(delivery));
    await rig.restart();
    expect(await rig.drain(work)).toMatchObject([{ attempts: 1 }]);
  });

  it('undoes recorded attempts on a release', async () => {
    const { rig, delivery } = await holdingOne();
    await rig.provider.recordAttempts(delivery, 3);
    await rig.settle(release(delivery));
    await rig.restart();
    expect(await rig.drain(work)).toMatchObject([{ attempts: 0 }]);
  });

  it('leaves nothing behind when a delivery with recorded attempts is acknowledged', async () => {
    const { rig, delivery } = await holdingOne();
    await rig.provider.recordAttempts(delivery, 3);
    await rig.settle(acknowledge(delivery));
    await rig.restart();
    expect(await rig.drain(work)).toEqual([]);
  });

  it('refuses to settle a delivery twice, even while the first commit is under way', async () => {
    const { rig, reader, delivery } = await holdingOne();
    const first = rig.settle(acknowledge(delivery));
    await expect(rig.settle(retry(delivery))).rejects.toMatchObject(lost);
    await first;
    await expect(rig.settle(release(delivery))).rejects.toMatchObject(lost);
    await expect(rig.provider.recordAttempts(delivery, 2)).rejects.toMatchObject(lost);
    expect(await rig.drain(work, reader)).toEqual([]);
  });

  it('refuses the delivery of a closed consumer, and leaves the message with its new holder', async () => {
    const { rig, reader, delivery } = await holdingOne();
    await reader.close();
    const successor = await rig.read(work);
    const again = await successor.next();
    await expect(rig.settle(acknowledge(delivery))).rejects.toMatchObject(lost);
    await rig.settle(retry(again));
    expect(await successor.next()).toMatchObject({ envelope: { id: 'a' }, attempts: 1 });
  });
}
