import { queue } from 'beanpost';
import { z } from 'zod';

export const signups = queue('signups', { schema: z.object({ email: z.email() }) });

export const quotes = queue('quotes', {
  schema: z.object({ seats: z.int().positive() }),
  reply: z.object({ cents: z.int() }),
});
