import { expect, it } from 'vitest';
import { PrefetchGauge } from '../../src/provider/rabbitmq/prefetch.js';

function sizeAfter(settled: number, starved = false) {
  const gauge = new PrefetchGauge(5);
  for (let count = 0; count < settled; count++) gauge.noteSettled(100);
  gauge.starved = starved;
  return gauge.measure(25, { concurrency: 5, stalled: 0, held: 0, out: 0 });
}

it('keeps its prefetch for a trickle of messages', () => {
  expect(sizeAfter(4)).toBeUndefined();
});

it('deepens its prefetch for a stream, and for a consumer that has run dry with a full window', () => {
  expect(sizeAfter(50)).toBeGreaterThan(100);
  expect(sizeAfter(6, true)).toBeGreaterThan(20);
});
