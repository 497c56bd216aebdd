import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { request } from 'node:http';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { BeanpostError } from 'beanpost';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { tempFolder } from '../support/folders.js';
import { eventually, gate } from '../support/wait.js';
import { listen } from './hosts.js';
import { slowBroker } from './slow-broker.js';
import { client, LINES, notes, numbered, OPERATOR, serve, spare } from './support.js';

const COUNT = 5000;
const headers = { accept: LINES };

async function serveSlowly() {
  const broker = slowBroker();
  const { app, lines } = await serve({ provider: broker.provider, http: { token: OPERATOR } });
  await app.admin.import(notes, numbered(COUNT));
  const left = gate();
  const url = await listen((incoming, outgoing) => {
    outgoing.on('close', () => setImmediate(left.open));
    return app.http.listener(incoming, outgoing);
  });
  return { ...broker, app, lines, api: client(url), left: left.opened };
}

async function stepsOf(response: Response, onStep: (step: { count: number }) => void) {
  const steps: object[] = [];
  for await (const line of createInterface({ input: Readable.from(response.body ?? []) })) {
    steps.push(JSON.parse(line));
    onStep(JSON.parse(line));
  }
  return steps;
}

describe('long work', () => {
  it('tells its progress in lines, and then that it is done', async () => {
    const { api, release } = await serveSlowly();
    const response = await api.call('POST', 'api/destinations/notes/move', { to: 'spare' }, { headers });
    const steps = await stepsOf(response, ({ count }) => count > 0 && release());
    expect(steps).toContainEqual({ count: 1024 });
    expect(steps.at(-1)).toEqual({ count: COUNT, done: true });
  });

  it('ends a failure with how far it came', async () => {
    const { api, release } = await serveSlowly();
    release(new BeanpostError('STORE_FAILED', 'The disk is gone.'));
    const steps = await stepsOf(await api.call('POST', 'api/destinations/notes/purge', {}, { headers }), () => {});
    expect(steps.at(-1)).toEqual({ count: 1024, error: { code: 'STORE_FAILED', message: 'The disk is gone.' } });
  });

  it.each([LINES, 'application/json'])('stops, and loses nothing, when a client of %s leaves', async (accept) => {
    const { app, api, lines, reached, release, left } = await serveSlowly();
    const leaving = new AbortController();
    const init = { headers: { accept }, signal: leaving.signal };
    api.call('POST', 'api/destinations/notes/move', { to: 'spare' }, init).catch(() => {});
    await reached;
    leaving.abort();
    await left;
    release();
    await eventually(() => expect(lines.at(-1)).toMatchObject({ action: 'move', code: 'STOPPED', count: 2048 }));
    expect(await app.admin.stats(spare)).toMatchObject({ current: 2048 });
    expect(await app.admin.stats(notes)).toMatchObject({ current: COUNT - 2048, pending: 0 });
  });

  it('cuts the connection when an export fails, so that a part cannot pass for the whole', async () => {
    const { api, release } = await serveSlowly();
    const response = await api.call('GET', 'api/destinations/notes/export');
    release(new BeanpostError('STORE_FAILED', 'The disk is gone.'));
    await expect(response.text()).rejects.toThrow('terminated');
  });

  it('stores nothing of an upload that is cut short, and keeps no copy of it or of a backup', async () => {
    const { app, api, lines } = await serve();
    const scratch = tempFolder();
    vi.stubEnv('TMPDIR', scratch);
    onTestFinished(() => void vi.unstubAllEnvs());
    const options = { method: 'POST', headers: { ...headers, authorization: `Bearer ${OPERATOR}` } };
    const upload = request(`${app.http.url}/api/destinations/notes/import`, options).on('error', () => {});
    upload.write(numbered(10));
    await eventually(() => expect(readdirSync(scratch)).toHaveLength(1));
    upload.destroy();
    await eventually(() => expect(lines.at(-1)).toMatchObject({ action: 'import', level: 40 }));
    expect(await api.get('api/destinations/notes')).toMatchObject({ total: 0 });

    await app.send(notes, Buffer.alloc(15_000_000));
    const backup = request(`${app.http.url}/api/backup`, options).on('error', () => {});
    await once(backup.end('{}'), 'response');
    backup.destroy();
    await eventually(() => expect(readdirSync(scratch)).toEqual([]));
  });
});
