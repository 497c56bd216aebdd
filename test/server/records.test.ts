import { type App, BeanpostError, builtIn, queue } from 'beanpost';
import { describe, expect, it, vi } from 'vitest';
import { messagesIn, startApp } from '../support/apps.js';
import { numbered, orders } from './support.js';

async function exported(app: App, name: string) {
  let text = '';
  for await (const piece of app.admin.export(name)) text += piece;
  return text;
}

describe('an import', () => {
  it.each([
    ['{"body":{"total":"1"}}', 'body.total'],
    ['{"body":{"total":1}', 'not one whole JSON object'],
    ['{"total":1}', 'one of "body", "text" and "base64"'],
    ['[{"body":{"total":1}}]', 'must be an object'],
    ['{"body":{"total":1},"priorty":9}', 'did you mean "priority"'],
    ['{"body":{"total":1},"properties":{"a":[]}}', 'property "a"'],
    ['{"base64":"e30"}', 'padded base64'],
    ['{"text":"{}","compression":"gzip"}', 'only with "base64"'],
    ['{"body":{"total":12345678901234567891}}', '12345678901234567891 would not stay exact'],
    ['{"body":{"total":1,"far":1e999}}', '1e999 would not stay exact'],
    [Buffer.from('{"body":{"total":1,"by":"José"}}', 'latin1'), 'not UTF-8'],
  ])('names the bad line %s, and stores nothing', async (line, fault) => {
    const app = await startApp({ destinations: [orders] });
    const importing = app.admin.import(orders, ['{"body":{"total":1}}\n\n', line, '\n{"body":{"total":2}}']);
    await expect(importing).rejects.toThrow(/^Line 3: .* Nothing was imported\.$/);
    await expect(importing).rejects.toThrow(fault);
    expect(await app.admin.stats(orders)).toMatchObject({ total: 0 });
  });

  it('checks the last line of a long file before it stores the first', async () => {
    const app = await startApp({ destinations: [queue('notes')] });
    await expect(app.admin.import('notes', `${numbered(25_000)}oops`)).rejects.toThrow('Line 25001');
    expect(await app.admin.stats('notes')).toMatchObject({ total: 0 });
  });

  it('stores none of a short file that its quota has no room for', async () => {
    const app = await startApp({ destinations: [queue('notes', { quota: { messages: 5000 } })] });
    await expect(app.admin.import('notes', numbered(10_000))).rejects.toThrow('No message was imported');
    expect(await app.admin.stats('notes')).toMatchObject({ total: 0 });
  });

  it('says where to go on when the store fails during a long file', async () => {
    const provider = builtIn({ store: 'memory:' });
    const app = await startApp({ provider, destinations: [queue('notes')] });
    const full = new BeanpostError('STORE_FULL', 'The disk is full.');
    const onProgress = (count: number) => count === 2000 && vi.spyOn(provider, 'commit').mockRejectedValueOnce(full);
    await expect(app.admin.import('notes', numbered(11_000), { onProgress })).rejects.toThrow('"fromLine": 2001');
    expect(await app.admin.import('notes', numbered(11_000), { fromLine: 2001 })).toBe(9000);
    const { messages } = await app.admin.browse('notes', { limit: 20_000 });
    expect(messages.map(({ body }) => body)).toEqual([...Array(11_000).keys()]);
  });

  it('takes a byte order mark, CRLF, blank lines, long lines and digits in text', async () => {
    const app = await startApp({ destinations: [queue('notes')] });
    const bodies = ['é'.repeat(100_000), 'a\u2028b', { note: '\\":12345678901234567891', n: 2 ** 53 }];
    await app.admin.import('notes', `\ufeff${bodies.map((body) => JSON.stringify({ body })).join('\r\n \r\n')}`);
    expect((await messagesIn(app, 'notes', 3)).map(({ body }) => body)).toEqual(bodies);
  });

  it("keeps a bridge's headers, and the exact text of JSON that a parser would change", async () => {
    const app = await startApp({ destinations: [queue('notes')] });
    const record = { id: 'a', timestamp: 1, via: ['one'], replyPath: ['back'], contentType: 'application/json' };
    const line = `${JSON.stringify({ ...record, text: '{ "id": 12345678901234567891 }' })}\n`;
    await app.admin.import('notes', line);
    expect(await exported(app, 'notes')).toBe(line);
  });
});
