import fc from 'fast-check';
import { expect, it } from 'vitest';
import { z } from 'zod';
import { indented } from '../../src/server/console/messages/json-text.js';
import { type Schema, sampleOf } from '../../src/server/console/messages/sample.js';

it('lays out JSON as JSON.stringify does', () => {
  fc.assert(
    fc.property(fc.jsonValue({ maxDepth: 5 }), (value) => {
      expect(indented(JSON.stringify(value))).toBe(JSON.stringify(value, undefined, 2));
    }),
  );
});

it('makes a test message that its schema accepts', () => {
  const schema = z.object({
    id: z.uuid(),
    contact: z.email(),
    day: z.iso.date(),
    country: z.string().length(2),
    note: z.string().min(10).nullable(),
    share: z.number().gt(0).lt(1),
    debt: z.int().negative(),
    payment: z.discriminatedUnion('by', [z.object({ by: z.literal('card') }), z.object({ by: z.literal('cash') })]),
    lines: z.array(z.object({ size: z.enum(['S', 'M']), quantity: z.int().min(5) })).min(2),
    place: z.tuple([z.number(), z.boolean()]),
    both: z.intersection(z.object({ a: z.string() }), z.object({ b: z.string() })),
  });
  const sample = sampleOf(z.toJSONSchema(schema, { target: 'draft-7', io: 'input' }) as Schema);
  expect(schema.safeParse(sample).error).toBeUndefined();
});
