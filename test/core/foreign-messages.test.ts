import type { Provider } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { createEnvelope } from '../../src/core/message.js';
import { drained, messagesIn } from '../support/apps.js';
import { providers } from '../support/providers.js';
import { eventually } from '../support/wait.js';
import { startReceiver } from './bodies.js';

const JSON_TYPE = 'application/json';
const Order = z.object({ name: z.string(), at: z.date().optional(), n: z.bigint().optional() });
const text = '{"name":"Zoë"}';
const order = { name: 'Zoë' };
const orderAt = (at: string) => `{"name":"Zoë","at":"${at}"}`;

type Foreign = [name: string, schema: z.ZodType | undefined, payload: string | Buffer, contentType: string | undefined];

function putIn(provider: Provider, payload: string | Buffer, contentType: string | undefined) {
  const envelope = createEnvelope('foreign', Date.now(), { payload: Buffer.from(payload), contentType }, {});
  const to = { kind: 'queue', name: 'inbox' } as const;
  return provider.commit([{ to, role: 'send', envelope, due: undefined, deduplicate: false }], []);
}

const readable: [...Foreign, received: unknown][] = [
  ['JSON with no content type', Order, text, undefined, order],
  ['a content type in odd case, with a charset', Order, text, 'Application/JSON; Charset="UTF-8"', order],
  ['a vendor type', undefined, text, 'application/vnd.shop+json;v=2', order],
  ['JSON with a byte order mark and CRLF', Order, '\uFEFF{\r\n"name": "Zoë"\r\n}\r\n', JSON_TYPE, order],
  ['JSON labelled as text', Order, text, 'text/plain', order],
  ['JSON labelled as bytes', Order, text, 'application/octet-stream', order],
  ['JSON in Latin-1 that says so', Order, Buffer.from(text, 'latin1'), `${JSON_TYPE}; charset=ISO-8859-1`, order],
  ['JSON in UTF-16 that says so', Order, Buffer.from(`\uFEFF${text}`, 'utf16le'), `${JSON_TYPE};charset=utf-16`, order],
  ['a time with an offset', Order, orderAt('1970-01-01T01:00:00+01:00'), JSON_TYPE, { ...order, at: new Date(0) }],
  ['a time after a space', Order, orderAt('1970-01-01 00:00:00+00:00'), JSON_TYPE, { ...order, at: new Date(0) }],
  ['a number for a bigint', Order, '{"name":"Zoë","n":7}', JSON_TYPE, { ...order, n: 7n }],
  ['unlabelled digits as the text that the schema wants', z.string(), '1.50', undefined, '1.50'],
  ['unlabelled text as the bytes that the schema wants', z.instanceof(Uint8Array), '12', undefined, Buffer.from('12')],
  ['unlabelled JSON without a schema', undefined, text, undefined, order],
  ['unlabelled text without a schema', undefined, 'hello', undefined, 'hello'],
  ['unlabelled bytes without a schema', undefined, Buffer.from([255]), undefined, Buffer.from([255])],
  ['XML as text', undefined, '<a/>', 'application/xml', '<a/>'],
  ['an empty body without a schema', undefined, '', undefined, undefined],
];

const unreadable: [...Foreign, cause: string][] = [
  ['an empty body', Order, '', JSON_TYPE, 'fails its schema'],
  ['broken JSON', Order, '{"name":', undefined, 'not valid JSON'],
  ['broken JSON without a schema', undefined, '{"name":', JSON_TYPE, 'not valid JSON'],
  ['invalid UTF-8', Order, Buffer.from(text, 'latin1'), JSON_TYPE, 'not valid utf-8'],
  ['an unknown charset', z.string(), 'a', 'text/plain; charset=klingon', 'klingon'],
  ['a time with no offset', Order, orderAt('2024-01-02T03:04:05'), JSON_TYPE, 'body.at'],
  ['a day that does not exist', Order, orderAt('2023-02-30'), JSON_TYPE, 'body.at'],
  ['an ambiguous date', Order, orderAt('01/02/2024'), JSON_TYPE, 'body.at'],
  ['a number too large to be an exact bigint', Order, '{"name":"a","n":9007199254740993}', JSON_TYPE, 'body.n'],
  ['nesting without end', z.json(), `${'['.repeat(20_000)}${']'.repeat(20_000)}`, JSON_TYPE, 'refused'],
  ['a body over the limit', undefined, 'x'.repeat(50_001), 'text/plain', 'over the limit'],
];

describe.each(providers)("another program's messages on $name", (under) => {
  it.each(readable)('reads %s', async (_name, schema, payload, contentType, expected) => {
    const { provider, received } = await startReceiver(under, { schema });
    await putIn(provider, payload, contentType);
    await eventually(() => expect(received).toHaveLength(1));
    expect(received).toStrictEqual([expected]);
  });

  it.each(unreadable)(
    'logs and parks %s once, with its bytes, and goes on',
    async (_name, schema, payload, type, cause) => {
      const { app, provider, inbox, received, lines } = await startReceiver(under, { schema, maxBodySize: 50_000 });
      await putIn(provider, payload, type);
      const [parked] = await messagesIn(app, 'inbox.errors', 1);
      expect(parked?.bytes.equals(Buffer.from(payload))).toBe(true);
      expect(parked).toMatchObject({ contentType: type, failure: { reason: 'invalid', origin: 'inbox' } });
      expect(parked?.failure?.error.message).toContain(cause);
      await putIn(provider, text, undefined);
      await eventually(() => expect(received).toHaveLength(1));
      await drained(app, inbox);
      expect((await app.admin.stats('inbox.errors')).current).toBe(1);
      await eventually(() => expect(lines).toMatchObject([{ messageId: 'foreign', parkedIn: 'inbox.errors' }]));
    },
  );
});
