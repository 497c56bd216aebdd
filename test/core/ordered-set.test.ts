import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { OrderedSet } from '../../src/core/ordered-set.js';

const ascending = (a: number, b: number) => a - b;

describe('an ordered set', () => {
  it('yields its items in order, repeats included', () => {
    const property = fc.property(fc.array(fc.integer({ min: -20, max: 20 }), { size: 'medium' }), (items) => {
      const set = new OrderedSet<number>(ascending, () => true);
      for (const item of items) set.add(item);
      expect(items.map(() => set.pop())).toEqual(items.toSorted(ascending));
      expect([set.pop(), set.size]).toEqual([undefined, 0]);
    });
    fc.assert(property, { seed: 1 });
  });

  it('always yields the least live item, as items are added, die and come back', () => {
    const step = fc.record({
      kind: fc.constantFrom('add', 'add', 'kill', 'pop'),
      start: fc.nat(3000),
      // Long enough to bring on sweeps.
      count: fc.integer({ min: 1, max: 900 }),
      stride: fc.constantFrom(1, 1, 2, 3000, 1237),
    });
    const property = fc.property(fc.array(step, { maxLength: 30, size: 'max' }), (steps) => {
      const live = new Set<number>();
      const set = new OrderedSet<number>(ascending, (item) => live.has(item));
      const expectPops = (count: number) => {
        const expected = [...live].sort(ascending).slice(0, count);
        const popped = expected.map(() => {
          const item = set.pop();
          live.delete(item as number);
          return item;
        });
        expect(popped).toEqual(expected);
      };
      for (const { kind, start, count, stride } of steps) {
        const items = Array.from({ length: count }, (_, n) => (start + n * stride) % 3001);
        if (kind === 'pop') expectPops(count);
        else if (kind === 'kill') for (const item of items) live.delete(item);
        else for (const item of items) if (!live.has(item) && live.add(item)) set.add(item);
      }
      expectPops(live.size);
      expect(set.peek()).toBeUndefined();
    });
    fc.assert(property, { seed: 2, numRuns: 60 });
  });

  it('does not grow with items that die, or keep coming back, behind a live one', () => {
    const live = new Set([0, 1]);
    const set = new OrderedSet<number>(ascending, (item) => live.has(item));
    set.add(0);
    for (let item = 2; item < 50_000; item++) {
      set.add(item);
      set.add(1);
    }
    expect(set.size).toBeLessThan(2500);
    expect(set.pop()).toBe(0);
  });
});
