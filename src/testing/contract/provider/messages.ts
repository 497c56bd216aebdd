import assert from 'node:assert/strict';
import { assertHas, assertSame, eventually } from '../assertions.js';
import type { DefineCase } from '../cases.js';
import { idsOf, numbered, type ProviderTrial, queueSpec, retry } from '../rig.js';
import { comparable, samples } from '../samples.js';

const work = queueSpec('work');

export function messagesCases(it: DefineCase<ProviderTrial>): void {
  for (const when of ['to a waiting consumer', 'from a backlog', 'after a restart']) {
    it(`delivers every field and kind of payload unchanged ${when}`, async (trial) => {
      const ordered = queueSpec('ordered', { ordered: true });
      const rig = await trial.start(ordered);
      const early = when === 'to a waiting consumer' ? await rig.read(ordered) : undefined;
      for (const envelope of samples) await rig.send(ordered, envelope.id, { ...envelope, role: 'forward' });
      if (when === 'after a restart') await rig.restart();
      const deliveries = await (early ?? (await rig.read(ordered))).take(samples.length);
      assertSame(comparable(deliveries.map(({ envelope }) => envelope)), comparable(samples));
    });
  }

  it('marks a first delivery as untried', async (trial) => {
    const rig = await trial.start(work);
    await rig.send(work, 'a');
    assertHas(await (await rig.read(work)).next(), { attempts: 0, deliveryCount: 1, interrupted: false });
  });

  it('delivers in the order of the commits, even when none was awaited', async (trial) => {
    const rig = await trial.start(work);
    const reader = await rig.read(work);
    const ids = numbered('m', 300);
    const taking = reader.take(ids.length);
    await Promise.all(ids.map((id) => rig.send(work, id)));
    assertSame(idsOf(await taking), ids);
  });

  it('gives each message to one of several competing consumers', async (trial) => {
    const rig = await trial.start(work);
    const ids = numbered('m', 200);
    const shares = [(await rig.read(work)).pull(ids.length), (await rig.read(work)).pull(ids.length)];
    await rig.send(work, ids);
    await eventually(() => assertSame(idsOf(shares.flat()).sort(), ids.toSorted()));
  });

  it('never wakes a consumer from inside next', async (trial) => {
    const rig = await trial.start(work);
    await rig.send(work, numbered('m', 50));
    const reader = await rig.read(work);
    const next = reader.consumer.next.bind(reader.consumer);
    let depth = 0;
    let deepest = 0;
    reader.consumer.next = () => {
      deepest = Math.max(deepest, ++depth);
      const delivery = next();
      depth--;
      return delivery;
    };
    await reader.take(50);
    assert.equal(deepest, 1);
  });

  it('delivers and retries a message that is not persistent', async (trial) => {
    const rig = await trial.start(work);
    await rig.send(work, 'a', { persistent: false });
    const reader = await rig.read(work);
    await rig.settle(retry(await reader.next()));
    assertHas(await reader.next(), { envelope: { id: 'a', persistent: false }, attempts: 1 });
  });

  it('finishes the commits already made when it closes, and can be closed again', async (trial) => {
    const rig = await trial.start(work);
    const sending = rig.send(work, ['a', 'b']);
    await Promise.all([rig.provider.close(), rig.provider.close(), sending]);
    await rig.restart();
    assertSame(idsOf(await rig.drain(work)), ['a', 'b']);
  });

  it('refuses commits and hands out nothing once closed', async (trial) => {
    const rig = await trial.start(work);
    const reader = await rig.read(work);
    await rig.send(work, 'a');
    await rig.provider.close();
    assert.equal(reader.consumer.next(), undefined);
    await assert.rejects(rig.send(work, 'b'), { name: 'BeanpostError' });
    await rig.restart();
    assertSame(idsOf(await rig.drain(work)), ['a']);
  });
}
