import { inspect } from 'node:util';
import { deserialize, serialize } from 'node:v8';
import { type Codec, type Context, MessageDriven, type Properties, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { memoryProvider, providers } from '../support/providers.js';
import { eventually } from '../support/wait.js';
import { nest, startReceiver } from './bodies.js';

const v8: Codec = { contentType: 'application/x-v8', encode: serialize, decode: (bytes) => deserialize(bytes) };
const plain = queue('plain');

describe.each(providers)('formats on $name', (under) => {
  it('sends JSON, text and bytes with no envelope', async () => {
    const app = await startApp({ provider: (await under.setUp())() });
    for (const body of [{ a: 1 }, 'é', new Uint8Array([9, 0, 255, 9]).subarray(1, 3)]) await app.send(plain, body);
    expect((await messagesIn(app, plain, 3)).map(({ contentType, bytes }) => [contentType, bytes])).toEqual([
      ['application/json', Buffer.from('{"a":1}')],
      ['text/plain', Buffer.from('é')],
      ['application/octet-stream', Buffer.from([0, 255])],
    ]);
  });

  it('delivers bytes as a Buffer, even none', async () => {
    const { deliver } = await startReceiver(under, { schema: z.instanceof(Uint8Array) });
    expect(await deliver(new Uint8Array([0, 255]))).toEqual(Buffer.from([0, 255]));
    expect(await deliver(new Uint8Array())).toEqual(Buffer.alloc(0));
  });

  it('lets a codec carry what JSON cannot, under the schema', async () => {
    const { deliver, refusal } = await startReceiver(under, { codec: v8, schema: z.map(z.string(), z.date()) });
    expect(await deliver(new Map([['a', new Date(5)]]))).toEqual(new Map([['a', new Date(5)]]));
    expect(await refusal(new Set())).toMatchObject({ code: 'INVALID_BODY' });
  });

  it('keeps a void reply away from the codec', async () => {
    const codec: Codec = {
      contentType: 'text/csv',
      encode: (cells) => (cells as string[]).join(),
      decode: (bytes) => bytes.toString().split(','),
    };
    const { app, inbox, received } = await startReceiver(under, { codec });
    expect(await app.request(inbox, ['a', 'b'], { timeout: '10s' })).toBeUndefined();
    expect(received).toEqual([['a', 'b']]);
  });

  it('is not affected by what the sender changes after the call', async () => {
    const app = await startApp({ provider: (await under.setUp())() });
    const [body, bytes, properties] = [{ list: [1] }, Buffer.from([1]), { region: 'eu' }];
    await app.transaction(({ send }) => {
      send(plain, body, { properties });
      send(plain, bytes);
      body.list.push(2);
      bytes.fill(2);
      properties.region = 'us';
    });
    expect(await messagesIn(app, plain, 2)).toMatchObject([
      { body: { list: [1] }, properties: { region: 'eu' } },
      { body: Buffer.from([1]) },
    ]);
  });

  it.each([[[1]], [Buffer.from([1])]])('gives each subscriber and attempt its own copy of %o', async (sent) => {
    const news = topic<number[] | Buffer>('news');
    const seen: unknown[] = [];
    const subscriber = (subscription: string) =>
      MessageDriven(news, { subscription, redelivery: { delay: 0 } })(
        class {
          onMessage(body: number[] | Buffer, { message }: Context) {
            seen.push([body[0], message.properties.region]);
            body[0] = 2;
            Object.assign(message.properties, { region: 'us' });
            if (!message.redelivered) throw new Error('again');
          }
        },
      );
    const app = await startApp({ provider: (await under.setUp())(), beans: [subscriber('a'), subscriber('b')] });
    await app.send(news, sent, { properties: { region: 'eu' } });
    await eventually(() => expect(seen).toHaveLength(4));
    expect(seen).toEqual(Array(4).fill([1, 'eu']));
    expect(sent[0]).toBe(1);
  });

  it('keeps the types of properties, and every header, through a restart', async () => {
    const restart = await under.setUp();
    const properties = { text: '5', empty: '', whole: 5, part: 0.1, huge: 2 ** 60, no: false, 'é.x y': 'a\0😀' };
    const headers = { id: 'one', type: 'Order', correlationId: 'c', priority: 0 };
    const plain = queue('ranked', { sort: [{ header: 'priority', order: 'desc' }] });
    const first = await startApp({ provider: restart() });
    await first.send(plain, 1, { ...headers, properties: { ...properties, absent: undefined }, replyTo: queue('r') });
    await first.stop();
    const [message] = await messagesIn(await startApp({ provider: restart(), destinations: [plain] }), plain, 1);
    expect(message).toMatchObject({ ...headers, replyTo: 'r', persistent: true, expiration: undefined });
    expect(message?.properties).toStrictEqual(properties);
  });

  it('keeps the text of a bad body out of errors, failures and logs', async () => {
    const secret = 'hunter2';
    const strict = queue('pins', { schema: z.object({ pin: z.number(), kind: z.enum(['a']) }) });
    @MessageDriven(strict)
    class Pins {
      onMessage() {}
    }
    const { logger, lines } = recordLogs('trace');
    const app = await startApp({ provider: (await under.setUp())(), beans: [Pins], logger });
    const error = await app.send(strict, { pin: secret, kind: secret } as never).catch((thrown) => thrown);
    await app.send(queue('pins'), { pin: secret, kind: secret });
    await app.send(queue('pins'), `{"pin": ${secret}}`);
    const failures = (await messagesIn(app, 'pins.errors', 2)).map(({ failure }) => failure);
    await eventually(() => expect(lines.filter((line) => line.reason === 'invalid')).toHaveLength(2));
    expect(error.message).toContain('body.pin');
    expect(inspect([error, failures, lines], { depth: 10 })).not.toContain(secret);
  });
});

describe('limits', () => {
  it('counts a body in bytes, and accepts one of exactly the limit', async () => {
    const { deliver, refusal } = await startReceiver(memoryProvider, { maxBodySize: 8 });
    for (const body of ['éééé', ['abcd'], Buffer.alloc(8)]) expect(await deliver(body)).toEqual(body);
    for (const body of ['éééé.', ['abcde'], ['abcdefghi'], Buffer.alloc(9)]) {
      expect(await refusal(body)).toMatchObject({
        code: 'MESSAGE_TOO_LARGE',
        message: expect.stringContaining('maxBodySize'),
      });
    }
  });

  it('refuses a body over 16 MiB by default', async () => {
    const { refusal } = await startReceiver(memoryProvider);
    expect((await refusal(Buffer.alloc(2 ** 24 + 1))).message).toContain('over the limit of 16777216');
  });

  it('refuses a value that shared references make huge, without writing it out', async () => {
    const { refusal } = await startReceiver(memoryProvider, { maxBodySize: 100_000 });
    expect(await refusal(nest(60, 1, (inner) => [inner, inner]))).toMatchObject({ code: 'MESSAGE_TOO_LARGE' });
    expect(await refusal(Array(20_000).fill('x'.repeat(50_000)))).toMatchObject({ code: 'MESSAGE_TOO_LARGE' });
  });

  it('accepts 256 levels of nesting, and no more', async () => {
    const { deliver, refusal } = await startReceiver(memoryProvider);
    expect(await deliver(nest(256, 1))).toEqual(nest(256, 1));
    expect((await refusal(nest(257, 1))).message).toContain('nested more than 256 deep');
  });

  it('lists only the first few faults of a body', async () => {
    const { refusal } = await startReceiver(memoryProvider, { schema: z.array(z.string()) });
    expect((await refusal(Array(1000).fill(1))).message).toMatch(/body\[4\][^;]+; and 995 more\.$/);
  });

  it.each([
    ['nothing', () => undefined],
    ['a promise', async () => 'text'],
    ['a number', () => 5],
  ])('refuses a send whose codec returns %s', async (_name, encode) => {
    const { refusal } = await startReceiver(memoryProvider, { codec: { ...v8, encode: encode as never } });
    expect((await refusal({})).message).toContain('encode() must return a string or a Uint8Array');
  });

  const many = (count: number) => Object.fromEntries(Array.from({ length: count }, (_, index) => [`p${index}`, 1]));

  it.each<[string, unknown, string]>([
    ['a date', { at: new Date() }, 'property "at"'],
    ['a bigint', { n: 1n }, 'property "n"'],
    ['bytes', { file: Buffer.alloc(1) }, 'property "file"'],
    ['NaN', { total: Number.NaN }, 'property "total"'],
    ['null', { none: null }, 'property "none"'],
    ['half a surrogate pair', { text: '\ud800' }, 'property "text"'],
    ['the name __proto__', JSON.parse('{"__proto__":1}'), 'property "__proto__" has a reserved name'],
    ['a reserved name', { 'beanpost-id': 1 }, 'property "beanpost-id" has a reserved name'],
    ['an empty name', { '': 1 }, "a property's name"],
    ['a long name', { ['é'.repeat(128)]: 1 }, "a property's name"],
    ['too many entries', many(257), 'over the limit of 256'],
    ['too much text', { note: 'x'.repeat(32 * 1024) }, 'property "note" takes the properties over'],
    ['a Map for an object', new Map([['a', 1]]), 'option "properties" must be a plain object'],
  ])('refuses properties with %s, and fails only that send', async (_name, properties, fault) => {
    const app = await startApp();
    await expect(app.send(plain, 1, { properties: properties as Properties })).rejects.toThrow(fault);
    await app.send(plain, 2, { properties: many(256) });
    expect(await messagesIn(app, plain, 1)).toMatchObject([{ body: 2, properties: many(256) }]);
  });
});
