import { performance } from 'node:perf_hooks';
import { detached } from './detached.js';

export interface Timer {
  cancel(): void;
}

export interface Clock {
  /** Wall-clock milliseconds since the epoch. Due and expiry times use it, since they must survive a restart. */
  now(): number;
  /** Milliseconds that only move forward. Timeouts use it. */
  elapsed(): number;
  /** Calls back once `delay` milliseconds have elapsed, outside the caller's async context. */
  after(delay: number, callback: () => void): Timer;
}

/** Node fires a longer timer at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

class SystemTimer implements Timer {
  private handle: NodeJS.Timeout;
  private readonly deadline: number;

  constructor(
    delay: number,
    private readonly callback: () => void,
  ) {
    this.deadline = performance.now() + delay;
    this.handle = detached(() => this.arm(delay));
  }

  cancel(): void {
    clearTimeout(this.handle);
  }

  private arm(delay: number): NodeJS.Timeout {
    return setTimeout(() => this.fire(), Math.min(Math.max(Math.ceil(delay), 0), LONGEST_TIMER));
  }

  private fire(): void {
    const remaining = this.deadline - performance.now();
    if (remaining > 0) this.handle = this.arm(remaining);
    else this.callback();
  }
}

export const systemClock: Clock = {
  now: () => Date.now(),
  elapsed: () => performance.now(),
  after: (delay, callback) => new SystemTimer(delay, callback),
};

/** Resolves to whether `work` ended, well or badly, before the elapsed time reached `deadline`. */
export function endsBy(clock: Clock, deadline: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = clock.after(deadline - clock.elapsed(), () => resolve(false));
    const ended = (): void => {
      timer.cancel();
      resolve(true);
    };
    work.then(ended, ended);
  });
}
