import { performance } from 'node:perf_hooks';
import timers from 'node:timers';

/* Taken at load, so that a runner's fake timers, which replace these later, do not stop the test app. */
const { setImmediate, setTimeout } = timers;

export const realElapsed: () => number = performance.now.bind(performance);

export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

export function realSleep(milliseconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
