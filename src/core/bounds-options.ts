import { z } from 'zod';
import type { Amount, Quota, Threshold } from './destination-spec.js';
import { duration } from './duration.js';
import { optionsOf, valueThat, wholeNumber } from './options.js';

const amountShape = { messages: wholeNumber(1).optional(), bytes: wholeNumber(1).optional() };
const rate = valueThat<number>((value) => Number.isFinite(value) && (value as number) >= 1, 'a number of 1 or more');

function namesAmount({ messages, bytes }: Amount): boolean {
  return (messages ?? bytes) !== undefined;
}

export const quotaOption: z.ZodType<Quota<number>> = optionsOf({ ...amountShape, wait: duration.optional() });

export const thresholdOption: z.ZodType<Threshold<number>> = optionsOf({
  ...amountShape,
  low: z.number({ error: 'must be above 0 and at most 1' }).gt(0).max(1).optional(),
  maxRate: rate.optional(),
  minRate: rate.optional(),
  ramp: duration.optional(),
})
  .refine(namesAmount, { error: 'must have "messages" or "bytes"' })
  .refine(({ minRate = 1, maxRate = minRate }) => minRate <= maxRate, {
    error: 'must have a "maxRate" of at least its "minRate"',
  });
