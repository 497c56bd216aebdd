import { type Codec, mapCodec, objectCodec, streamCodec, xmlCodec } from 'beanpost';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { BodyFault } from '../../src/core/body/body-fault.js';
import { memoryProvider } from '../support/providers.js';
import { nest, startReceiver } from './bodies.js';

const encode = (codec: Codec, body: unknown) => codec.encode(body, { expectsReply: false });
const decode = (codec: Codec, wire: string | Uint8Array, type?: string) => codec.decode(Buffer.from(wire), type);
const receiver = (codec: Codec, schema?: z.ZodType) => startReceiver(memoryProvider, { codec, schema });

describe('mapCodec', () => {
  it('has a readable form', () => {
    const body = new Map<string, unknown>([
      ['__proto__', 'a'],
      ['n', 1n],
      ['b', Buffer.from('hi')],
      ['z', -0],
    ]);
    const wire = '{"__proto__":"a","n":{"$bigint":"1"},"b":{"$bytes":"aGk="},"z":{"$number":"-0"}}';
    expect(encode(mapCodec(), body)).toBe(wire);
    expect(decode(mapCodec(), wire)).toEqual(body);
  });

  it('runs the transforms of a schema once', async () => {
    const { deliver } = await receiver(
      mapCodec(),
      z.map(
        z.string(),
        z.number().transform((n) => n + 1),
      ),
    );
    expect(await deliver(new Map([['a', 1]]))).toEqual(new Map([['a', 2]]));
  });

  it('names what it refuses', async () => {
    const { refusal } = await receiver(mapCodec());
    expect((await refusal(new Map([['when', new Date()]]))).message).toContain('body.when is an instance of Date');
    expect((await refusal(new Map([[1, 1]]))).message).toContain('a name that is a number');
    expect(await refusal({})).toMatchObject({ code: 'INVALID_BODY' });
  });

  it.each(['[]', '', '{"a":[]}', '{"a":{"$bytes":"!"}}', '{"a":{"$bigint":"1.5"}}'])('does not read %s', (wire) => {
    expect(() => decode(mapCodec(), wire)).toThrow(BodyFault);
  });
});

describe('streamCodec', () => {
  it('keeps order and types, whatever else the schema would take', async () => {
    const either = z.union([z.bigint(), z.string(), z.number()]);
    const { deliver } = await receiver(streamCodec(), z.tuple([z.null(), z.instanceof(Uint8Array), z.nan()], either));
    const body = [null, Buffer.from([0, 255]), Number.NaN, '12', 12, 12n];
    expect(await deliver(body)).toEqual(body);
  });

  it('names what it refuses', async () => {
    const { refusal } = await receiver(streamCodec());
    expect((await refusal([1, undefined])).message).toContain('body[1] is undefined');
    expect(() => decode(streamCodec(), '{}')).toThrow('not a stream');
  });
});

describe('objectCodec', () => {
  it('carries structured values under a schema', async () => {
    const schema = z.object({
      at: z.date(),
      tags: z.set(z.string()),
      stock: z.map(z.date(), z.bigint()),
      any: z.unknown(),
    });
    const { deliver } = await receiver(objectCodec(), schema);
    const any = [
      new Float64Array([1.5, 2]).subarray(1),
      Buffer.from('a'),
      new ArrayBuffer(2),
      { $ref: 0, u: undefined },
    ];
    const body = { at: new Date(1), tags: new Set(['a']), stock: new Map([[new Date(2), 3n]]), any };
    expect(await deliver(body)).toStrictEqual(body);
  });

  it.each([undefined, z.unknown()])('keeps cycles and shared references', async (schema) => {
    const { deliver } = await receiver(objectCodec(), schema);
    const body: Record<string, unknown> = { date: new Date(1), bytes: Buffer.from('a'), 7: new Set() };
    body.links = new Map([[body, body.bytes]]);
    const copy = (await deliver(body)) as { links: Map<unknown, unknown>; bytes: Buffer };
    expect(copy.links.get(copy)).toBe(copy.bytes);
  });

  it('round-trips any data', () => {
    const kinds = { withBigInt: true, withMap: true, withSet: true, withTypedArray: true };
    const value = fc.anything({ ...kinds, key: fc.constantFrom('a', '1', '$', '$$', '$ref', '__proto__') });
    fc.assert(
      fc.property(value, (body) => void expect(decode(objectCodec(), encode(objectCodec(), body))).toEqual(body)),
      { seed: 1, numRuns: 500 },
    );
  });

  it('names what would change', async () => {
    class Money {}
    class Stock extends Map {}
    const { refusal } = await receiver(objectCodec());
    const getter = Object.defineProperty({}, 'x', { enumerable: true, get: () => expect.unreachable() });
    for (const [a, fault] of [
      [new Map([['k', [new Money()]]]), 'body.a.k[0] is an instance of Money'],
      [new Stock(), 'body.a is an instance of Stock'],
      [() => {}, 'body.a is a function'],
      [getter, 'body.a.x is a getter'],
      [new Array(2), 'body.a[0] is a hole'],
      [Object.assign([1], { x: 1 }), 'body.a.x is a property added'],
      [{ [Symbol('s')]: 1 }, 'symbol'],
      [nest(256, 1), 'nested more than 256 deep'],
    ] as const) {
      expect((await refusal({ a })).message).toContain(fault);
    }
  });

  it.each([
    '{"$ref":0}',
    '[{"$ref":"length"}]',
    '{"$Function":"1"}',
    '{"$map":[1]}',
    '{"$date":"1"}',
    '{"$Int32Array":"AA=="}',
  ])('does not read %s', (wire) => expect(() => decode(objectCodec(), wire)).toThrow(BodyFault));

  it('bounds the depth of what it reads', () => {
    expect(() => decode(objectCodec(), '['.repeat(1e5) + ']'.repeat(1e5))).toThrow('nested more than');
  });
});

describe('xmlCodec', () => {
  const declared = (encoding: string) => `<?xml version="1.0" encoding="${encoding}"?><a>é</a>`;

  it('carries text under a schema, and declares the encoding it travels in', async () => {
    const { deliver, refusal } = await receiver(xmlCodec(), z.string());
    const xml = '<!DOCTYPE a SYSTEM "absent.dtd">\r\n<a b="[>&#x41;"><!-- <!DOCTYPE [ & --><![CDATA[&x;<]]>\uFFFD</a>';
    expect(await deliver(xml)).toBe(xml);
    expect(await deliver(declared('ISO-8859-1'))).toBe(declared('UTF-8'));
    expect((await refusal('<a>\n<secret></a>')).message).toMatch(/body is not well-formed XML, near line 2\.$/);
  });

  it.each([
    ['UTF-8 with a mark', Buffer.from('\uFEFF<a>é</a>'), 'text/xml; charset=iso-8859-1'],
    ['UTF-16BE with a mark', Buffer.from('\uFEFF<a>é</a>', 'utf16le').swap16(), 'text/xml; charset=utf-16'],
    ['UTF-16LE with none', Buffer.from(declared('UTF-16'), 'utf16le'), undefined],
    ['a charset', Buffer.from(declared('UTF-8'), 'latin1'), 'text/xml; Charset="ISO-8859-1"'],
    ['a declaration', Buffer.from(declared('ISO-8859-1'), 'latin1'), 'application/xml'],
    ['UTF-8 that claims to be UTF-16', Buffer.from(declared('utf-16')), undefined],
  ])('reads %s', (_, bytes, contentType) => {
    expect(decode(xmlCodec(), bytes, contentType)).toMatch(/^<.*a>é<\/a>$/);
  });

  it.each([
    '',
    'text',
    '<a>',
    '<a/><b/>',
    '<a></a></a>',
    '<a b=1/>',
    '<a b="1" b="2"/>',
    '<p:a/>',
    '<a>x & y</a>',
    '<a>&nbsp;</a>',
    '<a>&#0;</a>',
    '<a>\u0001</a>',
    '<a>]]></a>',
    '<!DOCTYPE a [<!ENTITY x "1">]><a/>',
    '<!DOCTYPE a [<!ENTITY % x SYSTEM "absent.dtd"> %x;]><a/>',
  ])('refuses %j both ways', (xml) => {
    expect(() => encode(xmlCodec(), xml)).toThrow(BodyFault);
    expect(() => decode(xmlCodec(), xml)).toThrow(BodyFault);
  });

  it('has limits', () => {
    const deep = (levels: number) => '<a>'.repeat(levels) + '</a>'.repeat(levels);
    const attributes = Array.from({ length: 257 }, (_, index) => ` a${index}=""`).join('');
    const large = `<a><![CDATA[${'é€'.repeat(1_000_000)}]]><!--${'€'.repeat(2_000_000)}--></a>`;
    for (const xml of [deep(256), large]) expect(encode(xmlCodec(), xml) === xml).toBe(true);
    expect(() => encode(xmlCodec(), deep(257))).toThrow('256 levels');
    expect(() => encode(xmlCodec(), `<a${attributes}/>`)).toThrow('256 attributes');
    expect(() => encode(xmlCodec(), `<a>${'x'.repeat(5e6)}</a>`)).toThrow('characters');
  });
});
