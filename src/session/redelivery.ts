import type { z } from 'zod';
import { type Duration, duration } from '../core/duration.js';
import { optionsOf, wholeNumber } from '../core/options.js';

export interface RedeliveryOptions {
  /** Runs in all, the first included, so 1 means no retry. Default: 10. */
  readonly attempts?: number | undefined;
  /** The wait before the first retry. It doubles each time, plus up to 20% of jitter. Default: `'1s'`. */
  readonly delay?: Duration | undefined;
  /** The longest wait. Default: `'5m'`, or `delay` if that is longer. */
  readonly maxDelay?: Duration | undefined;
}

const DEFAULT_MAX_DELAY = 5 * 60 * 1000;

export const redeliveryOption = optionsOf({
  attempts: wholeNumber(1).default(10),
  delay: duration.optional(),
  maxDelay: duration.optional(),
})
  .refine(({ delay = 0, maxDelay = delay }) => delay <= maxDelay, {
    error: 'must have a "maxDelay" of at least its "delay"',
  })
  .transform(({ attempts, delay, maxDelay = Math.max(delay ?? 0, DEFAULT_MAX_DELAY) }) => ({
    attempts,
    delay: delay ?? Math.min(1000, maxDelay),
    maxDelay,
  }));

export type Redelivery = z.output<typeof redeliveryOption>;

export const DEFAULT_REDELIVERY: Redelivery = redeliveryOption.parse({});
