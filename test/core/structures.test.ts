import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Deadlines } from '../../src/core/deadlines.js';
import { Fifo } from '../../src/core/fifo.js';
import { ManualClock } from './manual-clock.js';

function setUp(onOverdue?: (item: string) => void) {
  const clock = new ManualClock();
  const overdue: string[] = [];
  const deadlines = new Deadlines<string>(clock, 100, (item) => {
    overdue.push(item);
    onOverdue?.(item);
  });
  return { clock, overdue, deadlines };
}

describe('Deadlines', () => {
  it('gives each item the whole limit, with one timer', () => {
    const { clock, overdue, deadlines } = setUp();
    deadlines.watch('a');
    clock.advance(60);
    deadlines.watch('b');
    expect(clock.timers.size).toBe(1);
    clock.advance(99);
    expect(overdue).toEqual(['a']);
    clock.advance(1);
    expect(overdue).toEqual(['a', 'b']);
    expect(clock.timers.size).toBe(0);
  });

  it('forgets items cleared from the front, the middle and the back', () => {
    const { clock, overdue, deadlines } = setUp();
    const watches = [...'abcde'].map((item) => deadlines.watch(item));
    for (const watch of watches) if ('ace'.includes(watch.item)) expect(deadlines.clear(watch)).toBe(true);
    expect(deadlines.items()).toEqual(['b', 'd']);
    clock.advance(100);
    expect(overdue).toEqual(['b', 'd']);
    expect(watches.some((watch) => deadlines.clear(watch))).toBe(false);
    expect(deadlines.size).toBe(0);
  });

  it('times an item that is added while another is reported', () => {
    const { clock, overdue, deadlines } = setUp((item) => item === 'a' && deadlines.watch('b'));
    deadlines.watch('a');
    clock.advance(100);
    expect([overdue, clock.timers.size]).toEqual([['a'], 1]);
    clock.advance(100);
    expect(overdue).toEqual(['a', 'b']);
  });

  it('hands back its items and leaves no timer when it closes', () => {
    const { clock, deadlines } = setUp();
    deadlines.watch('a');
    expect(deadlines.close()).toEqual(['a']);
    expect([deadlines.size, clock.timers.size]).toEqual([0, 0]);
  });
});

describe('Fifo', () => {
  it('behaves like an array through long runs of pushes, shifts and filters', () => {
    const steps = fc.array(fc.tuple(fc.constantFrom('push', 'shift', 'retain'), fc.integer({ min: 1, max: 700 })));
    const property = fc.property(steps, (runs) => {
      const fifo = new Fifo<number>();
      let model: number[] = [];
      let next = 0;
      for (const [action, count] of runs) {
        if (action === 'push') {
          for (let index = 0; index < count; index++) fifo.push(next + index);
          model.push(...Array.from({ length: count }, () => next++));
        } else if (action === 'shift') {
          const expected = Array.from({ length: count }, () => model.shift());
          expect(Array.from({ length: count }, () => fifo.shift())).toEqual(expected);
        } else {
          fifo.retain((item) => item % count !== 1);
          model = model.filter((item) => item % count !== 1);
        }
        expect([fifo.size, fifo.first, fifo.last, fifo.at(1)]).toEqual([
          model.length,
          model[0],
          model.at(-1),
          model[1],
        ]);
      }
      expect([...fifo]).toEqual(model);
    });
    fc.assert(property, { seed: 1, numRuns: 50 });
  });
});
