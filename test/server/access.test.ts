import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { ADA, client, notes, OPERATOR, orders, routes as patterns, serve, VIEWER } from './support.js';

const routes = patterns.map(({ method, path }) => ({
  method,
  path: `api${path.replace('beans/:name', 'beans/PlaceOrder').replace(':name', 'notes')}`,
  body: method === 'GET' ? undefined : {},
}));

describe('access', () => {
  it('is refused on every route without a known token', async () => {
    const { app } = await serve();
    expect(routes.length).toBeGreaterThan(20);
    for (const token of [null, `${OPERATOR}x`]) {
      for (const { method, path, body } of [...routes, { method: 'GET', path: 'metrics', body: undefined }]) {
        const { status, headers } = await client(app.http.url, token).call(method, path, body);
        expect([status, headers.get('www-authenticate')], path).toEqual([401, 'Bearer']);
      }
    }
  });

  it('is open to health, and to a page that holds no data', async () => {
    const { app } = await serve({ destinations: [notes] });
    const stranger = client(app.http.url, null);
    expect(await stranger.text('health/live')).toBe('{"status":"alive"}');
    expect(await stranger.text('health/ready')).toBe('{"status":"up"}');
    const page = await stranger.call('GET', '');
    expect(page.headers.get('content-security-policy')).toContain("frame-ancestors 'none'");
    expect(await page.text()).not.toContain(OPERATOR);
  });

  it('lets a viewer look at everything, and change nothing', async () => {
    const { app, lines } = await serve();
    await app.send(notes, 'kept');
    for (const { method, path, body } of routes) {
      const { status } = await client(app.http.url, VIEWER).call(method, path, body);
      expect(status, `${method} ${path}`).toBe(method === 'GET' ? 200 : path.includes('receipts') ? 410 : 403);
    }
    expect(await app.admin.stats(notes)).toMatchObject({ current: 1, paused: [] });
    expect(lines).toContainEqual(
      expect.objectContaining({ user: 'vic', path: '/api/destinations/notes/purge', level: 40 }),
    );
  });

  it("gives another site's page nothing to work with", async () => {
    const { app, api } = await serve();
    await app.send(notes, 'kept');
    const page = client(app.http.url, null);
    const origin = 'https://other.example';
    const path = 'api/destinations/notes/purge';
    const asks = { origin, 'access-control-request-method': 'POST', 'access-control-request-headers': 'authorization' };
    const answers = await Promise.all([
      page.call('OPTIONS', path, undefined, { headers: asks }),
      page.call('POST', path, '{}', { headers: { origin, 'content-type': 'text/plain', cookie: `token=${OPERATOR}` } }),
      page.call('POST', `${path}?token=${OPERATOR}`, '{}', { headers: { origin } }),
      page.call('POST', path, '{}', { headers: { origin, authorization: `Basic ${btoa(`operator:${OPERATOR}`)}` } }),
      api.call('GET', 'api/beans', undefined, { headers: { origin } }),
    ]);
    expect(answers.map(({ status }) => status)).toEqual([401, 401, 401, 401, 200]);
    const names = answers.flatMap(({ headers }) => [...headers.keys()]);
    expect(names.filter((name) => /^access-control|cookie/.test(name))).toEqual([]);
    expect(answers.at(-1)?.headers.get('cache-control')).toBe('no-store');
    await messagesIn(app, notes, 1);
  });

  it('logs who made each change and how it ended, with no body or token', async () => {
    const { app, lines } = await serve();
    const ada = client(app.http.url, ADA);
    await app.send(orders, { total: -1 }, { id: 'bad' });
    await messagesIn(app, 'orders.errors', 1);
    lines.length = 0;
    await ada.raw('destinations/notes/messages?properties.card=secret', 'secret');
    await ada.post('api/destinations/notes/import', '{"body":"secret"}');
    await ada.post('api/destinations/notes/import', 'secret');
    await ada.post('api/destinations/orders.errors/replay', { id: 'bad', body: 'secret' });
    await ada.raw('destinations/orders/messages', '{secret');
    await ada.post('api/destinations/notes/purge', { selector: 'TRUE' });
    const ends = lines.filter(({ options }) => options === undefined).filter(({ action }) => action !== undefined);
    expect(ends.map(({ user, action, target, count, code }) => [user, action, target, code ?? count])).toEqual([
      ['ada', 'import', 'notes', 1],
      ['ada', 'import', 'notes', 'INVALID_BODY'],
      ['ada', 'replay', 'orders.errors', 'INVALID_OPTION'],
      ['ada', 'purge', 'notes', 2],
    ]);
    expect(lines.at(-2)).toMatchObject({ user: 'ada', options: '{"selector":"TRUE"}' });
    expect(JSON.stringify(lines)).not.toMatch(/secret|token-/);
  });
});

describe('the token', () => {
  it('is made once, in a file for its owner alone, and is not logged', async () => {
    const { app, folder, lines } = await serve({ http: { port: 0 } });
    const file = join(folder, 'token');
    const token = readFileSync(file, 'utf8').trim();
    expect([file, join(folder, 'running.json')].map((each) => statSync(each).mode & 0o777)).toEqual([0o600, 0o600]);
    expect(JSON.stringify(lines)).not.toContain(token);
    await app.stop();
    const again = await startApp({ provider: `file:${folder}`, http: { port: 0 } });
    expect((await client(again.http.url, token).call('GET', 'api/beans')).status).toBe(200);
  });

  it('is the same for apps that start together', async () => {
    const tokenFile = join(tempFolder(), 'new/token');
    const apps = await Promise.all([1, 2, 3].map(() => startApp({ http: { tokenFile } })));
    const headers = { authorization: `Bearer ${readFileSync(tokenFile, 'utf8').trim()}` };
    for (const app of apps)
      expect((await app.http.fetch(new Request('http://app/api/beans', { headers }))).status).toBe(200);
  });

  it('comes from BEANPOST_TOKEN before any file', async () => {
    vi.stubEnv('BEANPOST_TOKEN', `${ADA}\n`);
    onTestFinished(() => void vi.unstubAllEnvs());
    const { app } = await serve({ http: { port: 0 } });
    expect((await client(app.http.url, ADA).call('GET', 'api/beans')).status).toBe(200);
    vi.stubEnv('BEANPOST_TOKEN', 'short');
    await expect(serve({ http: {} })).rejects.toThrow('BEANPOST_TOKEN must be 16 to');
  });

  it('stops the start if it is weak, unreadable or shared', async () => {
    const folder = tempFolder();
    const tokenFile = join(folder, 'token');
    writeFileSync(tokenFile, '\n');
    await expect(startApp({ http: { tokenFile } })).rejects.toThrow(`The token in ${tokenFile} must be 16 to`);
    await expect(startApp({ http: { tokenFile: folder } })).rejects.toThrow('cannot be read (EISDIR)');
    await expect(startApp({ http: { tokenFile: join(tokenFile, 'below') } })).rejects.toThrow('No token could be made');
    await expect(startApp({ http: { token: 'short' } })).rejects.toThrow('"http.token" must be 16 to');
    const users = { vic: { token: OPERATOR, role: 'viewer' } } as const;
    await expect(startApp({ http: { token: OPERATOR, users } })).rejects.toThrow('have one token');
  });
});
