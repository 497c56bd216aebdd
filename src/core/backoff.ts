export interface Backoff {
  readonly delay: number;
  readonly maxDelay: number;
}

/** For trying the broker or a dependency again, as opposed to a message. */
export const RECOVERY_BACKOFF: Backoff = { delay: 50, maxDelay: 5_000 };

const JITTER = 0.2;

/** The wait after `failures` failures: doubling from `delay`, never less than `delay` or more than `maxDelay`. */
export function backoffDelay({ delay, maxDelay }: Backoff, failures: number, random: number = Math.random()): number {
  // The base stops short of the cap, so that waits at the cap are still spread.
  const base = Math.max(delay, Math.min(delay * 2 ** Math.min(failures - 1, 64), maxDelay / (1 + JITTER)));
  return Math.min(Math.round(base * (1 + JITTER * random)), maxDelay);
}
