import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type App, BeanpostError, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { mountInNode } from '../server/hosts.js';
import { slowBroker } from '../server/slow-broker.js';
import { notes, numbered, OPERATOR, orders, serve, spare } from '../server/support.js';
import { messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { eventually } from '../support/wait.js';
import { appAndCommand, commandIn } from './support.js';

async function contentsOf(app: App, name: string) {
  const { messages } = await app.admin.browse(name);
  return messages.map(({ at: _, ...message }) => message);
}

describe('export and import', () => {
  it('keep every header and byte, from a running app to a stopped one', async () => {
    const mixed = queue('mixed', { unitOfOrder: true, compressAbove: 1000 });
    const gathering = queue('gathering', { unitOfWork: true });
    const options = { destinations: [mixed, gathering, notes] };
    const [from, to] = [await appAndCommand(options), await appAndCommand(options)];
    const { app } = from;
    const properties = { text: '1', number: 1.5, flag: true };
    const headers = { type: 't', correlationId: 'c', replyTo: notes, priority: 9, timeToLive: '1h', properties };
    await app.send(mixed, { n: 1, é: ['😀\u009b'] }, { ...headers, unitOfOrder: 'u' });
    await app.send(mixed, '\ufeffline\r\n\0', { delay: '1h' });
    await app.send(mixed, Buffer.from([0, 255, 10]), { unitOfWork: { name: 'w', sequence: 2, last: true } });
    await app.send(mixed, { long: 'x'.repeat(10_000) });
    await app.send(mixed, '');
    await app.admin.send(mixed, '{ "big": 12345678901234567891 }');
    await app.admin.send(mixed, Buffer.from('é', 'latin1'), { contentType: 'text/plain; charset=latin1' });
    await app.send(gathering, 'a', { unitOfWork: { name: 'whole', sequence: 1 } });
    await app.send(gathering, Buffer.from([255]), { unitOfWork: { name: 'whole', sequence: 2, last: true } });
    await app.send(gathering, 'b', { unitOfWork: { name: 'begun', sequence: 1 } });
    await app.send(orders, { total: -1 });
    await Promise.all([messagesIn(app, 'orders.errors', 1), messagesIn(app, gathering, 1), to.app.stop()]);
    const counts = { mixed: 7, gathering: 2, 'orders.errors': 1 };
    for (const [name, count] of Object.entries(counts)) {
      const file = join(from.cwd, name);
      expect(await from.cli.json('export', name, [file])).toEqual({ count });
      expect(statSync(file).mode & 0o777).toBe(0o600);
      expect(await to.cli.json('import', name, [file])).toEqual({ count });
    }
    const copy = await startApp({ provider: to.provider, ...options });
    // Without the app's module, nothing says to compress a body again.
    const sizeless = (messages: object[]) => messages.map((message) => ({ ...message, size: undefined }));
    for (const name of Object.keys(counts))
      expect(sizeless(await contentsOf(copy, name))).toEqual(sizeless(await contentsOf(app, name)));
    expect(await copy.admin.stats(gathering)).toMatchObject({ current: 1, pending: 1 });
  });

  it('name a bad line of standard input, and overwrite no file', async () => {
    const { app, cli, cwd } = await appAndCommand();
    const { child, ended } = cli.start('import orders -');
    child.stdin.end('{"body":{"total":1}}\n{"body":{}}\n');
    expect(await ended).toMatchObject({ code: 2, err: expect.stringMatching(/Line 2: .*body\.total.*Nothing was/) });
    expect(await app.admin.stats(orders)).toMatchObject({ total: 0 });
    writeFileSync(join(cwd, 'mine'), 'mine');
    expect(await cli.run('export notes mine')).toMatchObject({ code: 2 });
    expect(readFileSync(join(cwd, 'mine'), 'utf8')).toBe('mine');
  });

  it('end at Ctrl-C while they wait for input, with nothing stored', async () => {
    const { app, cwd, provider } = await appAndCommand();
    await app.stop();
    const scratch = tempFolder();
    const { child, ended } = commandIn(cwd, { TMPDIR: scratch }).start('import notes -');
    child.stdin.write(numbered(3));
    await eventually(() => expect(readdirSync(scratch)).toHaveLength(1));
    child.kill('SIGINT');
    expect(await ended).toMatchObject({ code: 1, err: expect.stringContaining('Interrupted') });
    expect(readdirSync(scratch)).toEqual([]);
    expect(await (await startApp({ provider })).admin.stats('notes')).toMatchObject({ current: 0 });
  });

  it('tell why a long upload was refused at its start', async () => {
    const { cli, cwd } = await appAndCommand();
    writeFileSync(join(cwd, 'long'), numbered(500_000));
    expect(await cli.run('import nodes long')).toMatchObject({ code: 1, err: expect.stringContaining('did you mean') });
  });
});

describe('long work', () => {
  async function slowApp() {
    const broker = slowBroker();
    const { app, lines } = await serve({ provider: broker.provider, http: { token: OPERATOR } });
    await app.admin.import(notes, numbered(5000));
    const cwd = tempFolder();
    const cli = commandIn(cwd, { BEANPOST_ADMIN_URL: await mountInNode(app), BEANPOST_TOKEN: OPERATOR });
    return { ...broker, app, lines, cwd, cli };
  }

  it('shows its progress, and Ctrl-C during a move loses nothing', async () => {
    const { app, cli, lines, release } = await slowApp();
    const { child, seen, ended } = cli.start('move notes spare --all');
    await eventually(() => expect(seen.err).toContain('Moved 1,024 messages…\n'));
    child.kill('SIGINT');
    expect(await ended).toMatchObject({ code: 1, out: '', err: expect.stringContaining('Interrupted. Moved 1,024') });
    release();
    await eventually(() => expect(lines.at(-1)).toMatchObject({ action: 'move', code: 'STOPPED' }));
    const pages = await Promise.all([spare, notes].map((each) => app.admin.browse(each, { limit: 5000 })));
    expect(pages.flatMap(({ messages }) => messages.map(({ body }) => body))).toEqual([...Array(5000).keys()]);
  });

  it('leaves no file of an export that breaks off', async () => {
    const { cli, cwd, release } = await slowApp();
    const { ended } = cli.start('export notes notes.jsonl');
    await eventually(() => expect(readdirSync(cwd)).toEqual(['notes.jsonl.partial']));
    release(new BeanpostError('STORE_FAILED', 'The disk is gone.'));
    expect(await ended).toMatchObject({ code: 1, err: expect.stringContaining('broke off') });
    expect(readdirSync(cwd)).toEqual([]);
  });

  it("loses nothing by Ctrl-C on a stopped app's store", async () => {
    const { app, cli, cwd, provider } = await appAndCommand();
    const count = 30_000;
    await app.admin.import(notes, numbered(count));
    await app.stop();
    const { child, ended } = cli.start('move notes spare --all');
    const written = () =>
      readdirSync(join(cwd, '.beanpost')).map((name) =>
        name.endsWith('-wal') ? statSync(join(cwd, '.beanpost', name)).size : 0,
      );
    await eventually(() => expect(child.exitCode !== null || Math.max(...written()) > 100_000).toBe(true));
    child.kill('SIGINT');
    const { err, out } = await ended;
    const { admin } = await startApp({ provider });
    const [left, moved] = [(await admin.stats('notes')).current, (await admin.stats('spare')).current];
    expect(left + moved).toBe(count);
    expect(err + out).toContain(`Moved ${moved.toLocaleString('en-US')} messages`);
  });
});

describe('a backup of a store under load', () => {
  it('opens with all that had been sent, and no half of a transaction', async () => {
    const { app, cli, cwd } = await appAndCommand();
    let [sent, isBusy] = [0, true];
    const load = (async () => {
      for (; isBusy; sent++) await app.transaction(() => Promise.all([app.send(notes, sent), app.send(spare, sent)]));
    })();
    await eventually(() => expect(sent).toBeGreaterThan(50));
    const before = sent;
    const answer = await cli.json('backup copies/one').finally(() => {
      isBusy = false;
    });
    await load;
    expect(answer).toMatchObject({ directory: 'copies/one' });
    const { admin } = await startApp({ provider: `file:${join(cwd, 'copies/one')}` });
    const bodiesIn = async (name: string) =>
      (await admin.browse(name, { limit: 100_000 })).messages.map(({ body }) => body);
    const kept = await bodiesIn('notes');
    expect(kept.length).toBeGreaterThanOrEqual(before);
    expect(kept).toEqual([...kept.keys()]);
    expect(await bodiesIn('spare')).toEqual(kept);
    expect(await cli.run('backup copies/one')).toMatchObject({ code: 2, err: expect.stringContaining('not empty') });
  });
});
