import { queue } from 'beanpost';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { memoryProvider, providers } from '../support/providers.js';
import { nest, startReceiver } from './bodies.js';

const at = new Date('2024-02-29T10:20:30.456Z');
const big = 2n ** 80n + 1n;

const Tree = z.object({
  at: z.date(),
  get children() {
    return z.array(Tree);
  },
});
const Chain = z.object({
  tags: z.record(z.string(), z.number()).optional(),
  get next() {
    return Chain.optional();
  },
});
const Event = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('text'), value: z.string() }),
  z.object({ kind: z.literal('time'), value: z.date() }),
  z.object({ kind: z.literal('count'), value: z.bigint() }),
]);
const Day = z.codec(z.iso.date(), z.date(), { decode: (text) => new Date(text), encode: (day) => day.toJSON() });

const circular: Record<string, unknown> = {};
circular.next = circular;
class Money {
  amount = 1;
}
class Lines extends Array {}

type Case = [name: string, schema: z.ZodType | undefined, sent: unknown];

const unchanged: Case[] = [
  ['plain JSON', undefined, { a: [1, 'two', null, { b: false }], '': 1e300 }],
  ['null', undefined, null],
  ['no body', undefined, undefined],
  ['an empty string', undefined, ''],
  ['text that looks like JSON', undefined, '{"a":1}'],
  ['text with a byte order mark, NUL and CRLF', undefined, '\uFEFFa\0b\r\n😀'],
  ['negative zero', undefined, { zeros: [-0, 0, '', []], empty: {} }],
  ['half a surrogate pair inside JSON', undefined, { text: '\ud800' }],
  ['a bare date', z.date(), at],
  ['a bare bigint', z.bigint(), -big],
  ['the earliest and latest dates', z.array(z.date()), [new Date(-8.64e15), new Date(8.64e15)]],
  ['nested dates and bigints', z.object({ a: z.object({ at: z.date(), n: z.int64() }) }), { a: { at, n: 5n } }],
  ['optional and nullable dates', z.array(z.object({ at: z.date().nullish() })), [{ at }, { at: null }, {}]],
  ['a tuple', z.tuple([z.string(), z.date()], z.bigint()), [at.toJSON(), at, 1n, big]],
  ['a record', z.record(z.string(), z.date()), { first: at, constructor: at }],
  ['a catch-all', z.object({ name: z.string() }).catchall(z.bigint()), { name: '1', other: 1n }],
  ['a union', z.array(z.union([z.date(), z.number(), z.bigint(), z.string()])), [at, 5, 5n, 'five']],
  [
    'a union of objects told apart by their keys',
    z.array(z.union([z.object({ from: z.date() }), z.object({ to: z.bigint() }), z.array(z.date())])),
    [{ to: 1n }, { from: at }, [at]],
  ],
  [
    'a union of objects told apart by their types',
    z.array(z.union([z.object({ value: z.date() }), z.object({ value: z.bigint() })])),
    [{ value: 1n }, { value: at }],
  ],
  [
    'a discriminated union',
    z.array(Event),
    [
      { kind: 'text', value: at.toJSON() },
      { kind: 'time', value: at },
      { kind: 'count', value: big },
    ],
  ],
  ['an intersection', z.object({ at: z.date() }).and(z.object({ n: z.bigint() })), { at, n: big }],
  ['a recursive schema', Tree, { at, children: [{ at, children: [{ at, children: [] }] }] }],
  ['a string in a union with an object', z.union([z.object({}), z.string()]), '{}'],
];

const parsed: [...Case, received: unknown][] = [
  ['a default', z.object({ at: z.date().default(at) }), {}, { at }],
  ['a default that its own checks refuse', z.object({ mail: z.email().default('') }), {}, { mail: '' }],
  ['a fallback', z.object({ at: z.date().catch(at) }), { at: 5 }, { at }],
  ['a transform, once', z.object({ n: z.number().transform((n) => n * 2) }), { n: 2 }, { n: 4 }],
  ['an overwrite, once', z.number().overwrite((n) => n + 1), 1, 2],
  ['a transform to a Set', z.array(z.date()).transform((dates) => new Set(dates)), [at], new Set([at])],
  ['a transform in a union', z.array(z.union([z.number(), z.string().transform(Number)])), [1, '2'], [1, 2]],
  ['a transform of keys', z.record(z.string().toUpperCase(), z.number()), { a: 1 }, { A: 1 }],
  ['a zod codec', z.object({ day: Day }), { day: '2024-02-29' }, { day: new Date('2024-02-29') }],
  ['coercion', z.tuple([z.coerce.date(), z.coerce.bigint(), z.coerce.number()]), [+at, '7', '8'], [at, 7n, 8]],
  ['coercion of text before a transform', z.coerce.boolean().transform((yes) => !yes), 'yes', false],
  ['the removal of unknown keys', z.object({ a: z.number() }), { a: 1, other: new Map() }, { a: 1 }],
];

const refused: [...Case, field: string][] = [
  ['a date without a schema', undefined, { order: { at } }, 'body.order.at is a Date'],
  ['a bigint without a schema', undefined, { ids: [1, big] }, 'body.ids[1] is a bigint'],
  ['a date under z.any()', z.object({ extra: z.any() }), { extra: at }, 'body.extra is a Date'],
  ['a date that would be read as text', z.array(z.union([z.string(), z.date()])), [at], 'body[0] is a Date'],
  ['text that would be read as a bigint', z.array(z.union([z.bigint(), z.string()])), ['1'], 'body[0] is a string'],
  ['an invalid date', undefined, { at: new Date(Number.NaN) }, 'body.at is an invalid Date'],
  ['a Map', undefined, { index: new Map() }, 'body.index is a Map'],
  ['a Set that the schema allows', z.object({ tags: z.set(z.string()) }), { tags: new Set() }, 'body.tags is a Set'],
  ['NaN', undefined, { total: Number.NaN }, 'body.total is NaN'],
  ['infinity', undefined, [Number.POSITIVE_INFINITY], 'body[0] is Infinity'],
  ['a class instance', undefined, { price: new Money() }, 'body.price is a Money'],
  ['a subclass of Array', undefined, { lines: new Lines() }, 'body.lines is a Lines'],
  ['bytes inside JSON', undefined, { file: Buffer.from('a') }, 'body.file is a Buffer'],
  ['a function', undefined, { toJSON: () => 1 }, 'body.toJSON is a function'],
  ['a gap in an array', undefined, { list: [1, undefined] }, 'body.list[1] is undefined'],
  ['undefined in a required field', z.object({ data: z.unknown() }), { data: undefined }, 'body.data is undefined'],
  ['half a surrogate pair as text', undefined, 'a\ud800', 'body has half of a surrogate pair'],
  ['a cycle', undefined, circular, 'body.next.next'],
  ['a cycle under a recursive schema', Chain, circular, 'body.next.next'],
  ['nesting without end under a recursive schema', Chain, nest(50_000, {}), 'body.next.next'],
  ['a key that the schema would drop', z.looseObject({}), JSON.parse('{"__proto__":1}'), 'body.__proto__'],
  ['an unknown key of a strict object', z.strictObject({}), { extra: 1 }, '"extra"'],
  ['a field of the wrong type', z.object({ lines: z.array(z.number()) }), { lines: [1, '2'] }, 'body.lines[1]'],
  ['any body under an async schema', z.string().refine(async () => true), 'a', 'a schema cannot be async'],
];

describe.each(providers)('bodies on $name', (provider) => {
  it.each(unchanged)('carries %s unchanged', async (_name, schema, sent) => {
    const { deliver } = await startReceiver(provider, { schema });
    expect(await deliver(sent)).toEqual(sent);
  });

  it.each(parsed)('applies %s', async (_name, schema, sent, received) => {
    const { deliver } = await startReceiver(provider, { schema });
    expect(await deliver(sent)).toStrictEqual(received);
  });

  it('refuses what would not arrive unchanged, and stores nothing', async () => {
    const { app, inbox, refusal, deliver, received } = await startReceiver(provider);
    for (const [, schema, sent, field] of refused) {
      if (!schema) expect((await refusal(sent)).message).toContain(field);
    }
    await deliver('last');
    expect(received).toEqual(['last']);
    expect((await app.admin.stats(inbox)).current).toBe(0);
  });

  it('carries a key named __proto__ as data, and alters no prototype', async () => {
    const { deliver } = await startReceiver(provider, { schema: z.object({ at: z.date(), data: z.unknown() }) });
    const text = '{"__proto__":{"admin":true},"constructor":{"prototype":{"admin":true}}}';
    const { data } = (await deliver({ at, data: JSON.parse(text) })) as { data: object };
    expect(JSON.stringify(data)).toBe(text);
    expect('admin' in data).toBe(false);
  });

  it('fixes a default at the send, so that every attempt sees the same one', async () => {
    const schema = z.object({ id: z.uuid().default(() => crypto.randomUUID()), name: z.string().trim() });
    const { app } = await startReceiver(provider, {});
    const unread = queue('unread', { schema });
    await app.send(unread, { name: 'a', secret: 'left behind' } as never);
    const { messages } = await app.admin.browse(unread);
    expect(JSON.parse(String(messages[0]?.bytes))).toEqual({ id: expect.stringMatching(/^[\w-]{36}$/), name: 'a' });
  });
});

describe('a send', () => {
  it.each(refused)('refuses %s, and says where', async (_name, schema, sent, field) => {
    const { refusal } = await startReceiver(memoryProvider, { schema });
    expect(await refusal(sent)).toMatchObject({ code: 'INVALID_BODY', message: expect.stringContaining(field) });
  });

  it.each([
    ['a discriminated union', (options: [z.ZodObject, z.ZodObject]) => z.discriminatedUnion('kind', options)],
    ['a union', (options: [z.ZodObject, z.ZodObject]) => z.union(options)],
  ])('visits the leaf of %s as often at any depth', async (_name, unionOf) => {
    let visits = 0;
    const next: z.ZodType = z.lazy(() => Step.or(z.date().refine(() => ++visits)));
    const tags = z.record(z.string(), z.string()).optional();
    const step = (kind: string) => z.object({ kind: z.literal(kind), tags, next });
    const Step = unionOf([step('left'), step('right')]);
    const { deliver } = await startReceiver(memoryProvider, { schema: Step });
    const visitsAt = async (depth: number) => {
      const body = nest(depth, at, (inner) => ({ kind: 'right', next: inner }));
      visits = 0;
      Step.parse(body);
      const perParse = visits;
      visits = 0;
      expect(await deliver(body)).toEqual(body);
      return visits - 2 * perParse; // The sender and the receiver must each parse it once.
    };
    expect(await visitsAt(8)).toBe(await visitsAt(1));
  });

  it.each<[string, z.ZodType | undefined]>([
    ['no schema', undefined],
    ['a schema of ambiguous types', z.lazy(ambiguous)],
  ])('delivers any value unchanged or refuses it by field name, with %s', async (_name, member) => {
    const { app, inbox, deliver } = await startReceiver(memoryProvider, { schema: member && z.object({ member }) });
    const outcomes = { delivered: 0, refused: 0 };
    const values = fc.oneof(
      fc.jsonValue({ maxDepth: 2, stringUnit: 'binary' }),
      fc.anything({ maxDepth: 2, withBigInt: true, withDate: true, withMap: true, withSet: true }),
      fc.array(fc.oneof(fc.date(), fc.bigInt(), fc.double(), fc.integer().map(String)), { maxLength: 2 }),
    );
    const property = fc.asyncProperty(values, async (value) => {
      const body = { member: value };
      const error = await app.send(inbox, body, { delay: '1h' }).then(
        () => undefined,
        (thrown: Error) => thrown,
      );
      if (error) expect(error).toMatchObject({ code: 'INVALID_BODY', message: expect.stringContaining('body.member') });
      else expect(await deliver(body)).toEqual(body);
      outcomes[error ? 'refused' : 'delivered']++;
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
    expect(Math.min(outcomes.delivered, outcomes.refused)).toBeGreaterThan(10);
  });
});

function ambiguous(): z.ZodType {
  const member: z.ZodType = z.lazy(() => z.union([...scalars, z.array(member), z.record(z.string(), member)]));
  const scalars = [z.null(), z.boolean(), z.number(), z.date(), z.bigint(), z.string()];
  return member;
}
