import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { decodeLeniently } from '../../../src/core/body/body-format.js';
import { PARTS_TYPE } from '../../../src/core/body/parts.js';
import type { UnitOfWork } from '../../../src/core/message.js';
import type { Delivery } from '../../../src/provider/provider.js';
import { selectorOf } from '../../../src/selector/selector.js';
import type { Reader } from '../rig.js';
import { idsOf, outgoing, queueSpec, retry } from '../rig.js';
import type { StoreUnderTest } from '../stores.js';
import { memoryStore, sqliteStore } from '../stores.js';
import { BrokerRig } from './broker-rig.js';
import { GATHERING_TIME, type Modelled, ReferenceQueue, type Sent } from './reference-queue.js';

/** A selector, and what it means. */
type Selecting = readonly [text: string | undefined, selects: (message: Modelled) => boolean];

const CONSUMERS: readonly Selecting[] = [
  [undefined, () => true],
  [undefined, () => true],
  ["JMSType = 'red'", ({ type }) => type === 'red'],
  ["JMSType = 'red'", ({ type }) => type === 'red'],
  ["JMSType = 'blue' AND rank > 0", ({ type, rank }) => type === 'blue' && rank > 0],
  ['rank = 0', ({ rank }) => rank === 0],
  ['rank = 1 OR rank = 3', ({ rank }) => rank % 2 === 1],
  ["rank >= 2 OR JMSType LIKE 'b%'", ({ type, rank }) => rank >= 2 || type === 'blue'],
];
const expired = queueSpec('work.expired');

const sometimes = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 2 });
const wait = fc.constantFrom(10, 20, 50);
const consumer = fc.nat(CONSUMERS.length - 1);
const message = fc.record({
  priority: fc.constantFrom(4, 4, 0, 9),
  type: fc.constantFrom('red', 'blue'),
  rank: fc.nat(3),
  unit: sometimes(fc.constantFrom('a', 'b')),
  delay: fc.oneof(fc.constant(0), fc.constant(0), wait),
  life: sometimes(wait),
  persistent: fc.constantFrom(true, true, true, false),
});
const place = fc.constantFrom<[sequence: number, last: boolean]>(
  [1, false],
  [1, false],
  [2, true],
  [2, true],
  [2, false],
  [3, true],
  [1, true],
);
const part = fc.tuple(message, fc.constantFrom('u', 'v', 'w'), place).map(([fields, name, [sequence, last]]) => {
  return { ...fields, unit: undefined, delay: 0 as const, unitOfWork: { name, sequence, last } };
});
const kind = <Kind extends string>(...kinds: Kind[]) => fc.constantFrom(...kinds);
const step = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({ kind: kind('send'), messages: fc.array(message, { minLength: 1, maxLength: 12 }) }),
  },
  { weight: 5, arbitrary: fc.record({ kind: kind('send'), messages: fc.array(part, { minLength: 1, maxLength: 2 }) }) },
  { weight: 8, arbitrary: fc.record({ kind: kind('take'), consumer, count: fc.constantFrom(1, 1, 3, 50) }) },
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

type ValueOf<Arbitrary> = Arbitrary extends fc.Arbitrary<infer Value> ? Value : never;
type Step = ValueOf<typeof step>;

interface Setting {
  readonly store: StoreUnderTest;
  readonly sorted?: boolean;
  readonly memory?: number;
}

/** Each body is its message's id. */
function partsOf({ envelope }: Delivery) {
  return envelope.contentType === PARTS_TYPE ? decodeLeniently(envelope) : undefined;
}

/** Notes in `met` the rarer things that happened, so that a run which misses them fails. */
async function play({ store, sorted = false, memory }: Setting, steps: readonly Step[], met: Set<string>) {
  const work = queueSpec('work', {
    ordered: true,
    gathersFor: GATHERING_TIME,
    sort: sorted ? [{ property: 'rank' }] : undefined,
  });
  const rig = new BrokerRig(store, [work, expired], { memory });
  const model = new ReferenceQueue(() => rig.clock.now(), sorted);
  const readers = new Map<number, Reader>();
  const deliveries = new Map<string, Delivery>();
  let sent = 0;

  async function send(messages: readonly (ValueOf<typeof message> & { unitOfWork?: UnitOfWork })[]) {
    const now = rig.clock.now();
    const modelled = messages.map(({ delay, life, unitOfWork, ...fields }): Sent => {
      const [due, expiration] = [now + delay, life && now + life];
      const fresh = { attempts: 0, interrupted: false, holder: undefined };
      return { ...fields, ...fresh, id: `m${sent++}`, due, expiration, unitOfWork };
    });
    const sends = modelled.map(({ id, priority, type, persistent, expiration, rank, unit, unitOfWork, due }) => {
      const headers = { priority, type, persistent, expiration, properties: { rank }, unitOfOrder: unit, unitOfWork };
      return outgoing(work, id, { ...headers, due: due > now ? due : undefined });
    });
    const committing = rig.provider.commit(sends, []);
    if (model.send(modelled)) return committing;
    met.add('a refused part');
    await expect(committing).rejects.toMatchObject({ code: 'BAD_SEQUENCE' });
  }

  async function take(holder: number, count: number) {
    const [text, selects] = CONSUMERS[holder] as Selecting;
    const reader = readers.get(holder) ?? (await rig.read(work, selectorOf(text)));
    readers.set(holder, reader);
    const taken = await rig.available(reader, count);
    for (const delivery of taken) deliveries.set(delivery.envelope.id, delivery);
    const expected = model.take(holder, selects, count);
    if (expected.some(({ gathered = [] }) => gathered.length > 1)) met.add('a gathered unit');
    expect(taken.map((each) => [each.envelope.id, each.attempts, each.interrupted, partsOf(each)].join())).toEqual(
      expected.map(({ id, attempts, interrupted, gathered }) => [id, attempts, interrupted, gathered].join()),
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
        return send(next.messages);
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
    if (model.expired.some(({ part }) => part)) met.add('an expired part');
    await take(0, Number.POSITIVE_INFINITY);
    expect(idsOf(await rig.browse(work))).toEqual(model.messages.map(({ id }) => id));
    expect(idsOf(await rig.browse(expired)).sort()).toEqual(model.expired.map(({ id }) => id).sort());
  } finally {
    await rig.provider.close();
  }
  expect([rig.logged, rig.clock.timers.size]).toEqual([[], 0]);
}

describe('the built-in broker', () => {
  it.for<Setting & { name: string; numRuns: number }>([
    { name: 'by priority', store: memoryStore, numRuns: 250 },
    { name: 'by a sort key', store: memoryStore, sorted: true, numRuns: 150 },
    { name: 'while it pages', store: memoryStore, memory: 2000, numRuns: 100 },
    { name: 'on SQLite', store: sqliteStore, memory: 2000, numRuns: 8 },
  ])('agrees with a reference queue $name', async ({ numRuns, ...setting }) => {
    const met = new Set<string>();
    const property = fc.asyncProperty(fc.array(step, { maxLength: 70, size: 'max' }), (steps) =>
      play(setting, steps, met),
    );
    await fc.assert(property, { seed: 3, numRuns });
    expect(met).toEqual(new Set(['a gathered unit', 'a refused part', 'an expired part']));
  });
});
