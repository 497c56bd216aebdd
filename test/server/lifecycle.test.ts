import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { createApp, MessageDriven } from 'beanpost';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { startProxy } from '../support/proxy.js';
import { brokers, freshVhost, manage } from '../support/rabbitmq.js';
import { eventually, gate } from '../support/wait.js';
import { mountInNode } from './hosts.js';
import { client, notes, OPERATOR, serve } from './support.js';

describe('the server', () => {
  it('listens on loopback, and leaves its port and no contact behind', async () => {
    const { app, folder } = await serve();
    const { url = '' } = app.http;
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
    const listening = (process.report.getReport() as { libuv: { localEndpoint?: { port: number } }[] }).libuv;
    const { port } = new URL(url);
    expect(listening.find((each) => each.localEndpoint?.port === Number(port))?.localEndpoint).toMatchObject({
      ip4: '127.0.0.1',
    });
    await app.stop();
    expect(existsSync(join(folder, 'running.json'))).toBe(false);
    expect((await serve({ http: { port: Number(port), token: OPERATOR } })).app.http.url).toBe(url);
  });

  it('refuses a port in use, and leaves the store free', async () => {
    const port = Number(new URL((await serve()).app.http.url ?? '').port);
    const provider = `file:${tempFolder()}`;
    await expect(startApp({ provider, http: { port } })).rejects.toThrow(/EADDRINUSE.*"http.port"/);
    expect((await startApp({ provider })).health().status).toBe('up');
  });

  it('is alive but not ready while the app starts and stops', async () => {
    const [built, running, finished] = [gate(), gate(), gate()];
    class Slow {
      postConstruct() {
        return built.opened;
      }
      async onMessage() {
        running.open();
        await finished.opened;
      }
    }
    MessageDriven(notes)(Slow);
    const app = createApp({ provider: `file:${tempFolder()}`, beans: [Slow], logger: false, http: { port: 0 } });
    onTestFinished(async () => void (await app.stop({ timeout: 0 })));
    const starting = app.start();
    await eventually(() => expect(app.http.url).toBeDefined());
    const { call } = client(app.http.url, null);
    const probe = () =>
      Promise.all(['live', 'ready'].map(async (each) => (await call('GET', `health/${each}`)).status));
    expect(await probe()).toEqual([200, 503]);
    built.open();
    await starting;
    expect(await probe()).toEqual([200, 200]);
    await app.send(notes, 1);
    await running.opened;
    const stopping = app.stop();
    expect(await probe()).toEqual([200, 503]);
    finished.open();
    await stopping;
    await expect(probe()).rejects.toThrow('fetch failed');
  });
});

describe.each(brokers)('the server, on $name', (broker) => {
  it('tells of a lost broker and its return, and never of the password', async () => {
    const { vhost } = await freshVhost(broker);
    const password = 'Qz7@Xw8#Vy9:Uk6%';
    await manage(broker, 'PUT', `users/${vhost}`, { password, tags: '' });
    await manage(broker, 'PUT', `permissions/${vhost}/${vhost}`, { configure: '.*', write: '.*', read: '.*' });
    const proxy = await startProxy(broker.port);
    const provider = `amqp://${vhost}:${encodeURIComponent(password)}@127.0.0.1:${proxy.port}/${vhost}`;
    const { app, lines } = await serve({ provider, http: { token: OPERATOR } });
    const url = await mountInNode(app);
    const api = client(url);
    const paths = ['health/ready', 'metrics', 'api/overview', 'api/providers', 'api/asyncapi', 'api/beans?provider=x'];
    const before = await Promise.all(paths.map(api.text));
    proxy.refuse();
    await eventually(async () => expect((await api.call('GET', 'health/ready')).status).toBe(503));
    expect(await client(url, null).text('health/ready')).toBe('{"status":"down"}');
    expect((await api.call('GET', 'health/live')).status).toBe(200);
    const during = await Promise.all([...paths, 'api/destinations/notes'].map(api.text));
    expect(during[0]).toContain(`127.0.0.1:${proxy.port}`);
    expect(during[1]).toContain('beanpost_provider_up{provider="rabbitmq"} 0');
    expect(JSON.stringify([before, during, lines])).not.toMatch(/Qz7|Xw8|Vy9|Uk6/);
    proxy.pass();
    await eventually(async () => expect((await api.call('GET', 'health/ready')).status).toBe(200));
  });
});
