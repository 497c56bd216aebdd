import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import type { Delivery } from '../../../src/provider/provider.js';
import type { Reader } from '../rig.js';
import { idsOf, outgoing, queueSpec, retry, typeSelector } from '../rig.js';
import type { StoreUnderTest } from '../stores.js';
import { memoryStore, sqliteStore } from '../stores.js';
import { BrokerRig } from './broker-rig.js';
import { ReferenceQueue } from './reference-queue.js';

/** What each consumer selects. */
const TYPES = [undefined, undefined, 'red', 'blue'];
const expired = queueSpec('work.expired');

const sometimes = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 2 });
const wait = fc.constantFrom(10, 20, 50);
const consumer = fc.nat(TYPES.length - 1);
const message = fc.record({
  priority: fc.constantFrom(4, 4, 0, 9),
  type: fc.constantFrom('red', 'blue'),
  rank: fc.nat(3),
  unit: sometimes(fc.constantFrom('a', 'b')),
  delay: fc.oneof(fc.constant(0), fc.constant(0), wait),
  life: sometimes(wait),
  persistent: fc.constantFrom(true, true, true, false),
});
const kind = <Kind extends string>(...kinds: Kind[]) => fc.constantFrom(...kinds);
const step = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({ kind: kind('send'), messages: fc.array(message, { minLength: 1, maxLength: 12 }) }),
  },
  { weight: 6, arbitrary: fc.record({ kind: kind('take'), consumer, count: fc.constantFrom(1, 1, 3, 50) }) },
  {
    weight: 6,
    arbitrary: fc.record({
      kind: kind('acknowledge', 'retry', 'release'),
      pick: fc.nat(9),
      delay: fc.constantFrom(0, 20),
    }),
  },
  { weight: 2, arbitrary: fc.record({ kind: kind('advance'), wait }) },
  { weight: 2, arbitrary: fc.record({ kind: kind('close'), consumer }) },
  { weight: 1, arbitrary: fc.record({ kind: kind('restart') }) },
);

type Step = typeof step extends fc.Arbitrary<infer Value> ? Value : never;

async function play(store: StoreUnderTest, sorted: boolean, steps: readonly Step[]) {
  const work = queueSpec('work', { ordered: true, sort: sorted ? [{ property: 'rank' }] : undefined });
  const rig = new BrokerRig(store, [work, expired]);
  const model = new ReferenceQueue(() => rig.clock.now(), sorted);
  const readers = new Map<number, Reader>();
  const deliveries = new Map<string, Delivery>();
  let sent = 0;

  async function send({ messages }: Extract<Step, { kind: 'send' }>) {
    const now = rig.clock.now();
    const sends = messages.map(({ delay, life, ...fields }) => {
      const { priority, type, persistent, rank, unit } = fields;
      const [id, due, expiration] = [`m${sent++}`, now + delay, life && now + life];
      model.messages.push({ ...fields, id, due, expiration, attempts: 0, interrupted: false, holder: undefined });
      const headers = { priority, type, persistent, expiration, properties: { rank }, unitOfOrder: unit };
      return outgoing(work, id, { ...headers, due: delay > 0 ? due : undefined });
    });
    await rig.provider.commit(sends, []);
  }

  async function take(holder: number, count: number) {
    const type = TYPES[holder];
    const reader = readers.get(holder) ?? (await rig.read(work, type ? typeSelector(type) : undefined));
    readers.set(holder, reader);
    const taken = await rig.available(reader, count);
    for (const delivery of taken) deliveries.set(delivery.envelope.id, delivery);
    expect(taken.map(({ envelope, attempts, interrupted }) => [envelope.id, attempts, interrupted].join())).toEqual(
      model.take(holder, type, count).map(({ id, attempts, interrupted }) => [id, attempts, interrupted].join()),
    );
  }

  async function settle({ kind, pick, delay }: Extract<Step, { pick: number }>) {
    const held = model.messages.filter(({ holder }) => holder !== undefined);
    const chosen = held[pick % held.length];
    if (!chosen) return;
    const delivery = deliveries.get(chosen.id) as Delivery;
    chosen.holder = undefined;
    if (kind === 'acknowledge') model.remove(chosen);
    if (kind === 'retry') {
      Object.assign(chosen, { attempts: chosen.attempts + 1, interrupted: false, due: rig.clock.now() + delay });
    }
    await rig.settle(kind === 'retry' ? retry(delivery, delay) : { kind, delivery });
  }

  async function apply(next: Step) {
    switch (next.kind) {
      case 'send':
        return send(next);
      case 'take':
        return take(next.consumer, next.count);
      case 'advance':
        return rig.clock.advance(next.wait);
      case 'close':
        model.closeConsumer(next.consumer);
        await readers.get(next.consumer)?.close();
        return readers.delete(next.consumer);
      case 'restart':
        for (const holder of readers.keys()) model.closeConsumer(holder);
        readers.clear();
        model.restart();
        return rig.restart();
      default:
        return settle(next);
    }
  }

  await rig.open();
  try {
    for (const next of steps) {
      await apply(next);
      await rig.quiet();
      model.expire();
      expect(await rig.stats(work)).toMatchObject(model.stats());
    }
    await take(0, Number.POSITIVE_INFINITY);
    expect(idsOf(await rig.browse(work))).toEqual(model.messages.map(({ id }) => id));
    expect(idsOf(await rig.browse(expired)).sort()).toEqual(model.expired.map(({ id }) => id).sort());
  } finally {
    await rig.provider.close();
  }
  expect([rig.logged, rig.clock.timers.size]).toEqual([[], 0]);
}

describe('the built-in broker', () => {
  it.for([
    { store: memoryStore, order: 'priority', numRuns: 250 },
    { store: memoryStore, order: 'a sort key', numRuns: 150 },
    { store: sqliteStore, order: 'priority', numRuns: 6 },
  ])('agrees with a reference queue ordered by $order, on the $store.name store', async ({ store, order, numRuns }) => {
    const steps = fc.array(step, { maxLength: 60, size: 'max' });
    const property = fc.asyncProperty(steps, (chosen) => play(store, order !== 'priority', chosen));
    await fc.assert(property, { seed: 3, numRuns });
  });
});
