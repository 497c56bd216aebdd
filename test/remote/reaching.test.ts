import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request, type Server } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { join } from 'node:path';
import { queue, remote, type TwoPhaseResource } from 'beanpost';
import { describe, expect, it, onTestFinished } from 'vitest';
import { httpOptions } from '../../src/server/http-options.js';
import { beanOn, fail } from '../container/support.js';
import { node, project } from '../package/project.js';
import { startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { startServer, TOKEN } from '../support/remote.js';
import { eventually } from '../support/wait.js';
import { isConnected, jobs, openRig, proxyTo } from './support.js';

async function listen(server: Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `ws://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

async function expectServed(options: Parameters<typeof remote>[0]) {
  const rig = await openRig(() => remote({ token: TOKEN, ...options }), jobs);
  await rig.send(jobs, 'a');
  expect((await (await rig.read(jobs)).next()).envelope.id).toBe('a');
}

describe('a client reaches a server', () => {
  it('over TLS, if it trusts the certificate', async () => {
    const cwd = tempFolder();
    const command =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert -subj /CN=server -addext subjectAltName=IP:127.0.0.1';
    execFileSync('openssl', command.split(' '), { cwd, stdio: 'pipe' });
    const [key, cert] = ['key', 'cert'].map((name) => readFileSync(join(cwd, name)));
    const { url } = await startServer({ tls: { key, cert } });
    expect(url).toMatch(/^wss:/);
    await expect(expectServed({ urls: url })).rejects.toThrow(/self.signed certificate/);
    await expect(expectServed({ urls: url.replace('wss', 'ws'), tls: {} })).rejects.toThrow('must start with wss://');
    await expectServed({ urls: url, tls: { ca: cert } });
  });

  it('through a reverse proxy under a path, and is told of one that passes no WebSockets', async () => {
    const { port } = await startServer();
    const proxy = createServer().on('upgrade', ({ url = '', rawHeaders }, client) => {
      const target = connect(port, '127.0.0.1');
      const head = rawHeaders.map((text, n) => text + (n % 2 ? '\r\n' : ': ')).join('');
      target.write(`GET ${url.replace('/queues', '')} HTTP/1.1\r\n${head}\r\n`);
      client
        .on('error', () => target.destroy())
        .pipe(target.on('error', () => client.destroy()))
        .pipe(client);
    });
    await expectServed({ urls: `${await listen(proxy)}/queues/` });
    const plain = createServer(({ url, headers: { authorization } }, response) =>
      request({ host: '127.0.0.1', port, path: url, headers: { authorization } }, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode as number)),
      ).end(),
    );
    await expect(expectServed({ urls: await listen(plain) })).rejects.toThrow(
      /HTTP 404.*a proxy must pass WebSockets on/,
    );
  });

  it('in a server of the user’s own, whose other WebSockets are left alone', async () => {
    const app = await startApp({ http: { token: TOKEN, broker: true } });
    const own = createServer().on('upgrade', app.http.upgrade);
    own.on(
      'upgrade',
      ({ url }, socket) =>
        url?.startsWith('/chat') && !url.endsWith('/broker') && socket.end('HTTP/1.1 418 Mine\r\n\r\n'),
    );
    const url = await listen(own);
    await expectServed({ urls: `${url}/ops` });
    const headers = { connection: 'upgrade', upgrade: 'websocket' };
    const [response] = await once(request(`${url.replace('ws', 'http')}/chat`, { headers }).end(), 'response');
    expect(response.resume().statusCode).toBe(418);
  });

  it('by the token file that the server has made', async () => {
    const program = `
      import { createApp, queue } from 'beanpost';
      const server = createApp({ logger: false, http: { port: 0, broker: true } });
      await server.start();
      const client = createApp({ logger: false, provider: server.http.url.replace('http', 'ws') });
      await client.start();
      console.log((await server.admin.connections())[0].user);
      await client.stop();
      await server.stop();`;
    expect(await node(project([]), ['--input-type=module', '--eval', program], { BEANPOST_TOKEN: '' })).toBe(
      'operator',
    );
  });
});

describe('a server', () => {
  it('still answers a caller that offers HTTP/2', async () => {
    const { server } = await startServer();
    const headers = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': '' };
    const [response] = await once(request(`${server.http.url}/health/live`, { headers }).end(), 'response');
    expect(response.resume().statusCode).toBe(200);
  });

  it('refuses to listen beyond loopback in the clear, unless told to', () => {
    const http = { port: 0, host: '0.0.0.0', broker: true };
    expect(httpOptions.safeParse(http).error?.issues[0]?.message).toMatch(/beyond loopback.*"tls", or "insecure"/);
    expect(httpOptions.safeParse({ ...http, insecure: true }).success).toBe(true);
  });

  it('names the right scheme to a client that has the wrong one', async () => {
    const { http } = await startApp({ http: { port: 0, token: TOKEN, broker: true } });
    const url = http.url as string;
    await expect(startApp({ provider: url })).rejects.toThrow('write ws:// in place of http://');
    const provider = remote({ urls: url.replace('http', 'wss'), token: TOKEN });
    await expect(startApp({ provider })).rejects.toThrow('it does not speak TLS; use ws://');
  });

  it('says so if it does not serve its broker', async () => {
    const { provider } = await startServer({ broker: false });
    await expect(openRig(provider)).rejects.toThrow('http: { broker: true }');
  });

  it('takes one client for each id, and that one again before its last connection has been missed', async () => {
    const { server, port, provider } = await startServer();
    const { proxy, url } = await proxyTo(port);
    const clientId = 'wörker 1';
    const rig = await openRig(() => provider({ urls: url, clientId }), jobs);
    await expect(openRig(() => provider({ clientId }))).rejects.toThrow(`The client id "${clientId}" is in use`);
    await rig.send(jobs, 'a');
    const reader = await rig.read(jobs);
    await reader.next();
    proxy.stall();
    proxy.aim(port);
    rig.provider.dropConnection?.();
    expect(await reader.next()).toMatchObject({ deliveryCount: 2 });
    await isConnected(rig, 'up');
    expect(await server.admin.connections()).toMatchObject([{ clientId, consumes: ['jobs'], unacknowledged: 1 }]);
    await rig.provider.close();
    await eventually(() => openRig(() => provider({ clientId })));
  });

  it('is what a second opener of a file store is pointed to', async () => {
    const provider = `file:${tempFolder()}`;
    await startApp({ provider });
    await expect(startApp({ provider })).rejects.toMatchObject({
      code: 'STORE_LOCKED',
      message: expect.stringMatching(/beanpost serve.*provider: 'ws:/),
    });
  });

  it('keeps no two-phase decisions for its clients, which are told at their start', async () => {
    const { provider } = await startServer({}, { provider: `file:${tempFolder()}` });
    const resource: TwoPhaseResource = {
      open: async () => 'ledger',
      begin: () => fail(),
      recover: async () => [],
      commit: () => fail(),
      rollback: () => fail(),
    };
    const beans = [beanOn(queue('jobs'), { resources: [resource] }, () => {})];
    await expect(startApp({ provider: provider(), beans })).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringMatching(/store that this process has opened.*outbox/),
    });
  });
});
