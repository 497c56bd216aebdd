import { getRequestListener } from '@hono/node-server';
import { type App, createApp, queue } from 'beanpost';
import express from 'express';
import fastify from 'fastify';
import { Hono } from 'hono';
import { describe, expect, it, onTestFinished } from 'vitest';
import { messagesIn } from '../support/apps.js';
import { listen, mountInNode } from './hosts.js';
import { client, numbered, OPERATOR, serve } from './support.js';

const PATH = '/admin/ops';
const NAMES = ['a/b', 'a/../b', 'two words', '100%', '%2F', '%25', 'a+b?c#d', '<img src=x>', 'é中😀', 'a\\b;c'];

const hosts: Record<string, (app: App) => Promise<string>> = {
  Express: (app) => listen(express().use(PATH, app.http.listener)),
  'Express, behind its parsers': (app) =>
    listen(express().use(express.json(), express.text()).use(PATH, app.http.listener)),
  Fastify: (app) => {
    const server = fastify({ forceCloseConnections: true }).register(app.http.fastify, { prefix: PATH });
    onTestFinished(() => server.close());
    return server.listen({ host: '127.0.0.1', port: 0 });
  },
  Hono: (app) =>
    listen(getRequestListener(new Hono().mount(PATH, app.http.fetch).fetch, { overrideGlobalObjects: false })),
};

describe.each(Object.entries(hosts))('mounted in %s', (_, mount) => {
  it('serves the page, health, metrics and streams under a path, to those with a token', async () => {
    const { app } = await serve({ http: { token: OPERATOR } });
    const url = (await mount(app)) + PATH;
    const api = client(url);
    for (const page of [url, `${url}/`]) expect(await (await fetch(page)).text()).toContain('<title>');
    expect(await api.text('health/ready')).toContain('"up"');
    expect(await api.text('metrics')).toContain('beanpost_provider_up');
    expect((await client(url, null).call('GET', 'api/beans')).status).toBe(401);
    expect(await api.post('api/destinations/notes/import', numbered(3000))).toMatchObject({ count: 3000 });
    expect((await api.text('api/destinations/notes/export')).split('\n')).toHaveLength(3001);
    const noBody = await api.call('POST', 'api/destinations/notes/purge');
    expect(noBody.status).toBe(400);
    expect(await api.post('api/destinations/notes/purge', { id: 'm1' })).toMatchObject({ count: 1 });
    expect((await api.call('DELETE', 'api/destinations/notes', { force: true })).status).toBe(200);
  });

  it('reaches destinations with odd names', async () => {
    const { app } = await serve({ http: { token: OPERATOR }, destinations: NAMES.map((name) => queue(name)) });
    const api = client((await mount(app)) + PATH);
    for (const name of NAMES) {
      const path = `api/destinations/${encodeURIComponent(name)}`;
      expect(await api.post(`${path}/messages`, name, 'text/plain'), name).toMatchObject({ status: 200 });
      expect(await api.get(path)).toMatchObject({ name, current: 1 });
      expect(await messagesIn(app, name, 1)).toMatchObject([{ body: name }]);
    }
  });
});

it("refuses a body that the host's form parser has taken apart", async () => {
  const { app } = await serve({ http: { token: OPERATOR } });
  const api = client(await listen(express().use(express.urlencoded(), app.http.listener)));
  const path = 'api/destinations/notes/messages';
  expect(await api.post(path, '{"id":1}', 'application/x-www-form-urlencoded')).toMatchObject({ status: 400 });
  expect(await api.post(path, '{"id":1}', 'application/json')).toMatchObject({ status: 200 });
  expect(await messagesIn(app, 'notes', 1)).toMatchObject([{ body: { id: 1 } }]);
});

it('answers 503 where it is mounted, before the start and after the stop', async () => {
  const app = createApp({ provider: 'memory:', logger: false, http: { token: OPERATOR } });
  const api = client(await mountInNode(app));
  expect(await api.get('api/beans')).toMatchObject({ status: 503, error: { code: 'NOT_RUNNING' } });
  await app.start();
  expect(await api.text('api/beans')).toBe('[]');
  await app.stop();
  expect(await api.get('api/beans')).toMatchObject({ status: 503 });
});
