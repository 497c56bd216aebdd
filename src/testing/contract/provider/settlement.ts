import assert from 'node:assert/strict';
import { temporaryName } from '../../../core/destination-spec.js';
import type { Delivery } from '../../../provider/provider.js';
import { assertHas, assertOrder, assertSame } from '../assertions.js';
import type { DefineCase } from '../cases.js';
import {
  acknowledge,
  idsOf,
  outgoing,
  type ProviderTrial,
  queueSpec,
  type Reader,
  type Rig,
  release,
  retry,
} from '../rig.js';
import { comparable } from '../samples.js';

const work = queueSpec('work');
const out = queueSpec('out');
const lost = { code: 'DELIVERY_LOST' };

export function settlementCases(it: DefineCase<ProviderTrial>): void {
  async function holdingOne(trial: ProviderTrial): Promise<{ rig: Rig; reader: Reader; delivery: Delivery }> {
    const rig = await trial.start(work, out);
    await rig.send(work, 'a');
    const reader = await rig.read(work);
    return { rig, reader, delivery: await reader.next() };
  }

  it('keeps the sends and the acknowledgement of one commit through a restart', async (trial) => {
    const { rig, delivery } = await holdingOne(trial);
    await rig.provider.commit([outgoing(out, 'x'), outgoing(out, 'y')], [acknowledge(delivery)]);
    await rig.restart();
    assertSame(await rig.drain(work), []);
    assertSame(idsOf(await rig.drain(out)), ['x', 'y']);
  });

  it('leaves the deliveries of a refused commit for the caller to settle', async (trial) => {
    const { rig, reader, delivery } = await holdingOne(trial);
    const sends = [outgoing(out, 'x'), outgoing(queueSpec(temporaryName()), 'y')];
    await assert.rejects(rig.provider.commit(sends, [acknowledge(delivery)]), {
      code: 'UNKNOWN_DESTINATION',
    });
    await rig.settle(retry(delivery));
    assertHas(await reader.next(), { envelope: { id: 'a' }, attempts: 1 });
    if (rig.provider.capabilities.atomicCommit) assertSame(await rig.drain(out), []);
  });

  it('applies no part of a commit that holds a lost delivery', async (trial) => {
    const { rig, reader, delivery } = await holdingOne(trial);
    rig.needs('atomicCommit');
    await rig.settle(acknowledge(delivery));
    await rig.send(work, 'b');
    const other = await reader.next();
    const commit = rig.provider.commit([outgoing(out, 'x')], [acknowledge(other), acknowledge(delivery)]);
    await assert.rejects(commit, lost);
    await rig.settle(release(other));
    assertSame(idsOf([await reader.next()]), ['b']);
    assertSame(await rig.drain(out), []);
  });

  it('settles deliveries in any order, and only those named', async (trial) => {
    const rig = await trial.start(work);
    await rig.send(work, ['a', 'b', 'c', 'd']);
    const deliveries = await (await rig.read(work)).take(4);
    await rig.settle(
      ...deliveries
        .filter((_, index) => index % 2 === 1)
        .reverse()
        .map(acknowledge),
    );
    await rig.restart();
    assertSame(idsOf(await rig.drain(work)).sort(), ['a', 'c']);
  });

  for (const restart of ['', ' after a restart']) {
    it(`brings a retry back with its attempts and first error${restart}`, async (trial) => {
      const { rig, reader, delivery } = await holdingOne(trial);
      const firstError = { name: 'Error', message: 'no', code: 'E1' };
      await rig.settle({ kind: 'retry', delivery, delay: 0, attempts: 7, firstError });
      if (restart) await rig.restart();
      const again = await (restart ? await rig.read(work) : reader).next();
      assert.equal(again.attempts, 7);
      assertOrder(again.deliveryCount, '>', 1);
      assertSame(comparable([again.envelope]), comparable([{ ...delivery.envelope, firstError }]));
    });
  }

  it('charges nothing for a release', async (trial) => {
    const { rig, reader, delivery } = await holdingOne(trial);
    await rig.settle(release(delivery));
    assertHas(await reader.next(), { envelope: { id: 'a' }, attempts: 0 });
  });

  it('hands what a closed consumer held to a waiting one, as interrupted and uncharged', async (trial) => {
    const { rig, reader } = await holdingOne(trial);
    const taking = (await rig.read(work)).next();
    await reader.close();
    assertHas(await taking, { envelope: { id: 'a' }, attempts: 0, interrupted: true });
    assertOrder((await taking).deliveryCount, '>', 1);
  });

  it('keeps an unsettled message interrupted and uncharged through restarts', async (trial) => {
    const { rig } = await holdingOne(trial);
    await rig.restart();
    await rig.read(work);
    await rig.restart();
    assertHas(await rig.drain(work), [{ envelope: { id: 'a' }, attempts: 0, interrupted: true }]);
  });

  it('finishes a settlement made just before its consumer closes', async (trial) => {
    const { rig, reader, delivery } = await holdingOne(trial);
    await Promise.all([rig.settle(acknowledge(delivery)), reader.close()]);
    assertSame(await rig.drain(work), []);
  });

  it('keeps recorded attempts when the delivery is never settled', async (trial) => {
    const { rig, delivery } = await holdingOne(trial);
    await rig.provider.recordAttempts(delivery, 3);
    await rig.restart();
    assertHas(await rig.drain(work), [{ envelope: { id: 'a' }, attempts: 3, interrupted: true }]);
  });

  it('lets a retry overrule recorded attempts', async (trial) => {
    const { rig, delivery } = await holdingOne(trial);
    await rig.provider.recordAttempts(delivery, 3);
    await rig.settle(retry(delivery));
    await rig.restart();
    assertHas(await rig.drain(work), [{ attempts: 1 }]);
  });

  it('undoes recorded attempts on a release', async (trial) => {
    const { rig, delivery } = await holdingOne(trial);
    await rig.provider.recordAttempts(delivery, 3);
    await rig.settle(release(delivery));
    await rig.restart();
    assertHas(await rig.drain(work), [{ attempts: 0 }]);
  });

  it('leaves nothing behind when a delivery with recorded attempts is acknowledged', async (trial) => {
    const { rig, delivery } = await holdingOne(trial);
    await rig.provider.recordAttempts(delivery, 3);
    await rig.settle(acknowledge(delivery));
    await rig.restart();
    assertSame(await rig.drain(work), []);
  });

  it('refuses to settle a delivery twice, even while the first commit is under way', async (trial) => {
    const { rig, reader, delivery } = await holdingOne(trial);
    const first = rig.settle(acknowledge(delivery));
    await assert.rejects(rig.settle(retry(delivery)), lost);
    await first;
    await assert.rejects(rig.settle(release(delivery)), lost);
    await assert.rejects(rig.provider.recordAttempts(delivery, 2), lost);
    assertSame(await rig.drain(work, reader), []);
  });

  it('refuses the delivery of a closed consumer, and leaves the message with its new holder', async (trial) => {
    const { rig, reader, delivery } = await holdingOne(trial);
    await reader.close();
    const successor = await rig.read(work);
    const again = await successor.next();
    await assert.rejects(rig.settle(acknowledge(delivery)), lost);
    await rig.settle(retry(again));
    assertHas(await successor.next(), { envelope: { id: 'a' }, attempts: 1 });
  });
}
