import { expect, it } from 'vitest';
import type { ProviderUnderTest } from '../../support/providers.js';
import { eventually } from '../../support/wait.js';
import { idsOf, numbered, queueSpec, retry, startRig } from '../rig.js';
import { comparable, samples } from '../samples.js';

const work = queueSpec('work');

export function messagesContract(underTest: ProviderUnderTest) {
  it.for(['to a waiting consumer', 'from a backlog', 'after a restart'])(
    'delivers every field and kind of payload unchanged %s',
    async (when) => {
      const ordered = queueSpec('ordered', { ordered: true });
      const rig = await startRig(underTest, ordered);
      const early = when === 'to a waiting consumer' ? await rig.read(ordered) : undefined;
      for (const envelope of samples) await rig.send(ordered, envelope.id, { ...envelope, role: 'forward' });
      if (when === 'after a restart') await rig.restart();
      const deliveries = await (early ?? (await rig.read(ordered))).take(samples.length);
      expect(comparable(deliveries.map(({ envelope }) => envelope))).toEqual(comparable(samples));
    },
  );

  it('marks a first delivery as untried', async () => {
    const rig = await startRig(underTest, work);
    await rig.send(work, 'a');
    expect(await (await rig.read(work)).next()).toMatchObject({ attempts: 0, deliveryCount: 1, interrupted: false });
  });

  it('delivers in the order of the commits, even when none was awaited', async () => {
    const rig = await startRig(underTest, work);
    const reader = await rig.read(work);
    const ids = numbered('m', 300);
    const taking = reader.take(ids.length);
    await Promise.all(ids.map((id) => rig.send(work, id)));
    expect(idsOf(await taking)).toEqual(ids);
  });

  it('gives each message to one of several competing consumers', async () => {
    const rig = await startRig(underTest, work);
    const ids = numbered('m', 200);
    const shares = [(await rig.read(work)).pull(ids.length), (await rig.read(work)).pull(ids.length)];
    await rig.send(work, ids);
    await eventually(() => expect(idsOf(shares.flat()).sort()).toEqual(ids.toSorted()));
  });

  it('never wakes a consumer from inside next', async () => {
    const rig = await startRig(underTest, work);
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
    expect(deepest).toBe(1);
  });

  it('delivers and retries a message that is not persistent', async () => {
    const rig = await startRig(underTest, work);
    await rig.send(work, 'a', { persistent: false });
    const reader = await rig.read(work);
    await rig.settle(retry(await reader.next()));
    expect(await reader.next()).toMatchObject({ envelope: { id: 'a', persistent: false }, attempts: 1 });
  });

  it('finishes the commits already made when it closes, and can be closed again', async () => {
    const rig = await startRig(underTest, work);
    const sending = rig.send(work, ['a', 'b']);
    await Promise.all([rig.provider.close(), rig.provider.close(), sending]);
    await rig.restart();
    expect(idsOf(await rig.drain(work))).toEqual(['a', 'b']);
  });

  it('refuses commits and hands out nothing once closed', async () => {
    const rig = await startRig(underTest, work);
    const reader = await rig.read(work);
    await rig.send(work, 'a');
    await rig.provider.close();
    expect(reader.consumer.next()).toBeUndefined();
    await expect(rig.send(work, 'b')).rejects.toMatchObject({ name: 'BeanpostError' });
    await rig.restart();
    expect(idsOf(await rig.drain(work))).toEqual(['a']);
  });
}
