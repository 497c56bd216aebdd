import ms from 'ms';
import { z } from 'zod';
import { LIMITS } from './limits.js';

/** Milliseconds, or text such as `'500ms'`, `'5s'`, `'10m'`, `'2h'` or `'7d'`. */
export type Duration = number | string;

function toMilliseconds(value: unknown): unknown {
  const text = typeof value === 'string' ? value.trim() : '';
  return text ? ms(text as ms.StringValue) : value;
}

function durationFrom(least: number): z.ZodType<number, unknown> {
  const error = `must be from ${least} ms to 100 years, as milliseconds or as text such as '5s'`;
  return z.preprocess(toMilliseconds, z.number({ error }).min(least, { error }).max(LIMITS.duration, { error }));
}

export const duration: z.ZodType<number, unknown> = durationFrom(0);
export const positiveDuration: z.ZodType<number, unknown> = durationFrom(1);

/** Never rounded to a larger unit, so that a message shows the limit that was set. */
export function formatDuration(milliseconds: number): string {
  const whole = Math.round(milliseconds);
  const short = ms(whole);
  return ms(short as ms.StringValue) === whole ? short : `${whole / 1000}s`;
}
