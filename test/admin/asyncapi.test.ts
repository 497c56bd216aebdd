import { Parser } from '@asyncapi/parser';
import { type AppOptions, bridge, createApp, mapCodec, queue, topic, xmlCodec } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { beanOn } from '../session/fixtures.js';

const parser = new Parser();

async function parsed(options: AppOptions) {
  const source = createApp(options).asyncapi({ title: 'Shop', version: '2.0.0' });
  const { document, diagnostics } = await parser.parse(JSON.stringify(source));
  const errors = diagnostics.filter(({ severity }) => severity === 0);
  expect(errors.map(({ message, path }) => `${path.join('/')}: ${message}`)).toEqual([]);
  return document ?? expect.unreachable();
}

async function payloadOf(schema: z.ZodType) {
  const document = await parsed({ destinations: [queue('q', { schema })] });
  return document.channels().get('q')?.messages()[0]?.payload()?.json();
}

describe('app.asyncapi()', () => {
  it('describes beans, replies, topics, bridges and codecs', async () => {
    const charges = queue('charges', { schema: z.object({ sum: z.number() }), reply: z.object({ id: z.string() }) });
    const paid = topic('paid', { schema: z.string() });
    const totals = queue('totals', { codec: mapCodec(), schema: z.map(z.string(), z.bigint()) });
    const document = await parsed({
      beans: [beanOn(charges, () => {}), beanOn(paid, () => {}, { subscription: 'mail' })],
      destinations: [paid, totals, queue('xml', { codec: xmlCodec() })],
      bridges: [bridge({ from: queue('near'), to: queue('far') })],
    });
    const operations = document.operations().all();
    expect(operations.map((each) => `${each.action()} ${each.channels()[0]?.address()}`).sort()).toEqual([
      ...['receive charges', 'receive near', 'receive paid'],
      ...['send far', 'send paid', 'send totals', 'send xml'],
    ]);
    expect(operations[0]?.reply()?.channel()?.messages()[0]?.payload()?.required()).toEqual(['id']);
    const typeOf = (name: string) => document.channels().get(name)?.messages()[0]?.contentType();
    expect([typeOf('charges'), typeOf('totals')]).toEqual(['application/json', mapCodec().contentType]);
    expect(document.info().title()).toBe('Shop');
  });

  it('gives dates, bigints and transformed values as they travel', async () => {
    const length = z.string().transform((text) => text.length);
    const schema = z.object({ at: z.date().min(new Date(0)), sum: z.bigint().min(0n).default(1n), length });
    expect(await payloadOf(schema)).toMatchObject({
      properties: { at: { type: 'string', format: 'date-time' }, sum: { type: 'string' }, length: { type: 'string' } },
    });
  });

  it('follows recursive and named schemas', async () => {
    const Tree: z.ZodType = z.object({ children: z.array(z.lazy(() => Tree)) });
    const Money = z.object({ cents: z.int() }).meta({ id: 'shop/Money' });
    expect(await payloadOf(Tree)).toMatchObject({
      properties: { children: { items: { allOf: [{ required: ['children'] }] } } },
    });
    expect(await payloadOf(z.object({ tree: Tree, price: Money, any: z.json() }))).toMatchObject({
      properties: { tree: { required: ['children'] }, price: { required: ['cents'] } },
    });
  });

  it.each<[string, z.ZodType]>([
    ['bytes', z.instanceof(Uint8Array)],
    ['anything', z.unknown()],
    ['tuples and records', z.tuple([z.record(z.string(), z.number().nullable()), z.enum(['a', 'b']).optional()])],
    ['unions', z.discriminatedUnion('is', [z.object({ is: z.literal('a') }), z.object({ is: z.literal(1n) })])],
    ['formats', z.object({ mail: z.email(), id: z.uuid(), day: z.iso.date(), at: z.date().default(new Date(0)) })],
  ])('takes %s', async (_, schema) => {
    expect(await payloadOf(schema)).toBeDefined();
  });

  it('takes odd names, and an app with nothing in it', async () => {
    const names = ['a/b', 'a_b', 'a b', 'ünï', 'x{y}', 'what?', '__proto__', '100%', 'x-y', 'a~b'];
    const document = await parsed({ destinations: names.map((name) => queue(name, { schema: z.object({}) })) });
    expect(document.channels().map((channel) => channel.json().title)).toEqual(names);
    await parsed({});
  });
});
