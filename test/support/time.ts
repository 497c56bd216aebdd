import { onTestFinished, vi } from 'vitest';
import { systemClock } from '../../src/core/clock.js';

/** Stops elapsed time, so that no timeout of the product can end, until `release`. `pass` lets only so much go by. */
export function holdTimeouts() {
  let now = performance.now();
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => now);
  const release = () => spy.mockRestore();
  onTestFinished(release);
  const pass = (duration: number) => {
    now += duration;
  };
  return { pass, release };
}

/** For the steps that must succeed in an app whose timeouts are short, since a busy machine can overrun any. */
export async function untimed<T>(work: () => Promise<T>) {
  const { release } = holdTimeouts();
  try {
    return await work();
  } finally {
    release();
  }
}

/** Lets exactly `duration` go by for `work`. A provider gives a send up at 90% of its timeout, and the pool at 100%. */
export async function withTimePassing<T>(duration: number, work: () => Promise<T>) {
  const { pass, release } = holdTimeouts();
  const working = work();
  pass(duration);
  return working.finally(release);
}

/** Gives the product another wall clock, until the result is called. */
export function setWallClock(now: () => number) {
  const spy = vi.spyOn(systemClock, 'now').mockImplementation(now);
  const restore = () => spy.mockRestore();
  onTestFinished(restore);
  return restore;
}

/** Keeps any time to live from running out, until the result is called. */
export function holdWallClock() {
  const now = Date.now();
  return setWallClock(() => now);
}
