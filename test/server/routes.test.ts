import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { STORE_FILE } from '../../src/provider/store-file.js';
import { messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { eventually } from '../support/wait.js';
import { notes, numbered, orders, serve } from './support.js';

describe('the API', () => {
  it('lists what the app is made of', async () => {
    const { app, api } = await serve();
    await app.send(notes, 'hello');
    const list = async (path: string) => JSON.parse(await api.text(`api/${path}`));
    const waiting = expect.objectContaining({ name: 'notes', current: 1, bytes: 5 });
    expect(await list('overview')).toMatchObject({
      user: { name: 'operator', role: 'operator' },
      health: { status: 'up' },
      destinations: expect.arrayContaining([waiting]),
      beans: [{ name: 'PlaceOrder' }],
    });
    expect(await list('providers')).toMatchObject([{ name: 'built-in', connection: 'up' }]);
    expect(await list('destinations')).toContainEqual(waiting);
    expect(await list('beans')).toMatchObject([{ name: 'PlaceOrder', concurrency: 1 }]);
    expect(await list('bridges')).toEqual([]);
    expect((await list('asyncapi')).asyncapi).toMatch(/^3\./);
    expect(await list('destinations/orders?provider=built-in')).toMatchObject({ schema: { required: ['total'] } });
  });

  it('sends text and bytes, and pages through their beginnings', async () => {
    const { api } = await serve();
    const path = 'api/destinations/notes/messages';
    expect(await api.raw('destinations/notes/messages?id=a&properties.n:=1', 'aéb')).toMatchObject({
      status: 200,
      id: 'a',
    });
    await api.raw('destinations/notes/messages?id=b', Uint8Array.of(255, 0));
    const first = await api.get(`${path}?limit=1&maxBytes=2`);
    expect(first.messages).toMatchObject([{ id: 'a', text: 'a', truncated: true, size: 4, properties: { n: 1 } }]);
    const second = await api.get(`${path}?cursor=${first.cursor}`);
    expect(second.messages).toMatchObject([{ id: 'b', base64: '/wA=', truncated: false }]);
    expect(second.cursor).toBeUndefined();
    expect((await api.get(`${path}?selector=n%3D1`)).messages).toMatchObject([{ id: 'a' }]);
  });

  it('groups failures, and replays one with a body that passes the schema', async () => {
    const { app, api, placed } = await serve();
    await app.send(orders, { total: -1 }, { id: 'bad' });
    await messagesIn(app, 'orders.errors', 1);
    const path = 'api/destinations/orders.errors';
    expect((await api.get(`${path}/failures`)).groups).toMatchObject([{ count: 1, origin: 'orders' }]);
    expect(await api.post(`${path}/replay`, { id: 'bad', text: '{"total":"1"}' })).toMatchObject({
      status: 400,
      error: { code: 'INVALID_BODY' },
    });
    expect(await api.post(`${path}/replay`, { id: 'bad', text: '{"total":1}' })).toEqual({ status: 200, count: 1 });
    await eventually(() => expect(placed).toEqual([1]));
  });

  it('imports, moves, exports, purges and deletes', async () => {
    const { app, api } = await serve();
    expect(await api.post('api/destinations/notes/import?fromLine=2', numbered(5))).toMatchObject({ count: 4 });
    expect(await api.post('api/destinations/notes/move', { to: 'spare', id: ['m1', 'm3'] })).toMatchObject({
      count: 2,
    });
    const lines = (await api.text('api/destinations/spare/export')).trim().split('\n');
    expect(lines.map((line) => JSON.parse(line).body)).toEqual([1, 3]);
    expect(await api.post('api/destinations/notes/purge', { id: 'm2' })).toMatchObject({ count: 1 });
    expect(await messagesIn(app, notes, 1)).toMatchObject([{ id: 'm4' }]);
    expect((await api.call('DELETE', 'api/destinations/spare', {})).status).toBe(409);
    expect((await api.call('DELETE', 'api/destinations/spare', { force: true })).status).toBe(200);
    expect(await api.text('api/destinations')).not.toContain('spare');
  });

  it('pauses and resumes, and changes a bean', async () => {
    const { app, api } = await serve();
    await api.post('api/destinations/notes/pause', { flow: 'production' });
    expect(await api.post('api/destinations/notes/messages', { text: 'x' })).toMatchObject({
      status: 409,
      error: { code: 'PAUSED' },
    });
    await api.post('api/destinations/notes/resume');
    expect((await app.admin.stats(notes)).paused).toEqual([]);
    await api.post('api/beans/PlaceOrder/concurrency', { concurrency: 7 });
    expect(await app.admin.beans()).toMatchObject([{ concurrency: 7 }]);
    expect(await api.post('api/beans/PlaceOrder/resume')).toEqual({ status: 200 });
  });

  it('answers a backup with a store that opens', async () => {
    const { app, api } = await serve();
    await app.send(notes, 'kept');
    const copy = tempFolder();
    writeFileSync(join(copy, STORE_FILE), Buffer.from(await (await api.call('POST', 'api/backup', {})).arrayBuffer()));
    expect(await messagesIn(await startApp({ provider: `file:${copy}` }), 'notes', 1)).toMatchObject([
      { body: 'kept' },
    ]);
  });

  it('refuses a faulty request by its cause, and changes nothing', async () => {
    const { app, api } = await serve();
    await app.send(notes, 'kept');
    const cases: [string, object | string | undefined, number, string][] = [
      ['destinations/nodes', undefined, 404, 'did you mean "notes"'],
      ['destinations/nodes/export', undefined, 404, 'no destination'],
      ['destinations/notes/messages?limit=many', undefined, 400, '"limit"'],
      ['destinations/notes/messages?maxBytes=', undefined, 400, '"maxBytes"'],
      ['destinations/notes/messages?selector=a%3D', undefined, 400, 'selector'],
      ['destinations/notes/messages?serach=a', undefined, 400, 'did you mean "search"'],
      ['destinations?provider=memory:other', undefined, 400, 'one of: built-in'],
      ['nothing', undefined, 404, 'no GET /api/nothing'],
      ['destinations/notes/purge', '', 400, 'JSON object'],
      ['destinations/notes/purge', [], 400, 'JSON object'],
      ['destinations/notes/purge?id=a', {}, 400, 'belongs in its JSON body'],
      ['destinations/notes/purge', { ids: ['a'] }, 400, 'did you mean "id"'],
      ['destinations/notes/purge', { id: null }, 400, '"id"'],
      ['destinations/notes/move', {}, 400, '"to"'],
      ['destinations/notes/pause', { flows: 'production' }, 400, '"flows"'],
      ['destinations/notes/replay', { body: 1 }, 400, '"text" and "base64"'],
      ['destinations/notes/replay', { text: 1 }, 400, '"text" must be text'],
      ['destinations/notes/replay', { base64: 'not base64!' }, 400, 'base64'],
      ['destinations/notes/messages', { text: 'x'.repeat(80 * 1024 * 1024) }, 413, '64 MiB'],
      ['destinations/notes/import?fromline=2', numbered(2), 400, 'did you mean "fromLine"'],
      ['beans/PlaceOrder/concurrency', { concurrency: 0 }, 400, 'concurrency'],
      ['beans/Nobody/resume', {}, 404, 'Nobody'],
    ];
    for (const [path, body, status, message] of cases) {
      const answer = await (body === undefined ? api.get(`api/${path}`) : api.post(`api/${path}`, body));
      expect(answer, path).toMatchObject({ status, error: { message: expect.stringContaining(message) } });
    }
    expect(await app.admin.stats(notes)).toMatchObject({ current: 1, total: 1, paused: [] });
  });
});
