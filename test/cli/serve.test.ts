import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MessageDriven, queue, remote } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { node, root, tsx } from '../package/project.js';
import { listen } from '../server/hosts.js';
import { messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { eventually } from '../support/wait.js';
import { commandIn } from './support.js';

const TOKEN = 'a-token-for-both-sides';
const jobs = queue('jobs');

type Command = ReturnType<typeof commandIn>;

async function started(cli: Command, command: string, ready: RegExp) {
  const running = cli.start(command);
  const early = running.ended.then(({ err }) => Promise.reject(new Error(err)));
  await Promise.race([eventually(() => expect(running.seen.err).toMatch(ready)), early]);
  return running;
}

async function serve(cli: Command, options = '') {
  const running = await started(cli, `serve --port 0 ${options}`.trim(), /Console: .*\n/);
  return { ...running, url: /BEANPOST_URL=([^\s,]+)/.exec(running.seen.err)?.[1] as string };
}

describe('beanpost serve', () => {
  it('is found beside a worker that has its own console, and keeps its messages through a signal', async () => {
    const cwd = tempFolder();
    const cli = commandIn(cwd);
    // A ws:// URL is for the clients, so the store is the default one.
    const server = await serve(commandIn(cwd, { BEANPOST_URL: (await listen(() => {})).replace('http', 'ws') }));
    expect(server.seen.err).toMatch(/Serving the store in .*\.beanpost\n.*\nToken: +in .*token/);
    const withUrl = commandIn(cwd, { BEANPOST_URL: server.url });
    const module = `import { createApp, MessageDriven, queue } from ${JSON.stringify(join(root, 'dist/index.js'))};
      class Work { onMessage() {} }
      MessageDriven(queue('work'))(Work);
      export default createApp({ beans: [Work] });`;
    writeFileSync(join(cwd, 'worker.mjs'), module);
    await started(withUrl, 'run worker.mjs', /The console is at/);
    const [[listed], table, changed] = await Promise.all([
      cli.json('connections'),
      withUrl.say('connections'),
      withUrl.say('concurrency Work 3'),
      cli.say('send jobs kept --kind queue'),
    ]);
    expect(listed).toMatchObject({ user: 'operator', consumes: ['work'] });
    expect(table).toMatch(/^CLIENT +USER .*\n.* operator .* work\n$/);
    expect(changed).toContain('concurrency of 3');
    server.child.kill('SIGTERM');
    expect([0, 'SIGTERM']).toContain((await server.ended).code);
    expect(existsSync(join(cwd, '.beanpost/running.json'))).toBe(false);
    await messagesIn(await startApp({ provider: `file:${join(cwd, '.beanpost')}` }), 'jobs', 1);
  });

  it('takes its store, TLS and users from files, and closes a connection by command', async () => {
    const cwd = tempFolder();
    const request =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem -subj /CN=broker.test';
    execFileSync('openssl', request.split(' '), { cwd, stdio: 'pipe' });
    const access = { users: { ann: { token: TOKEN, role: 'worker' } }, roles: { worker: { receive: ['jobs'] } } };
    writeFileSync(join(cwd, 'access.json'), `\ufeff${JSON.stringify(access)}`);
    const cli = commandIn(cwd);
    const server = await serve(cli, '--store file:data --cert cert.pem --key key.pem --access access.json');
    expect(server.url).toMatch(/^wss:/);
    class Work {
      onMessage() {}
    }
    MessageDriven(jobs)(Work);
    const events: string[] = [];
    const tls = { ca: readFileSync(join(cwd, 'cert.pem')), servername: 'broker.test' };
    const worker = await startApp({
      provider: remote({ urls: server.url, token: TOKEN, clientId: 'worker/1', tls }),
      beans: [Work],
      onConnectionEvent: ({ reason }) => events.push(reason ?? ''),
    });
    await expect(worker.send(jobs, 1)).rejects.toMatchObject({ code: 'ACCESS_REFUSED' });
    // The certificate names neither this address nor an authority that the command knows.
    expect(await cli.run('disconnect worker/2')).toMatchObject({
      code: 1,
      err: expect.stringContaining('did you mean "worker/1"'),
    });
    expect(await cli.say('disconnect worker/1')).toContain('Closed');
    await eventually(() => expect(events.join()).toContain('an operator closed the connection'));
    server.child.kill('SIGINT');
    await server.ended;
    expect(readdirSync(join(cwd, '.beanpost'))).toEqual(['token']);
  });

  it('listens without TLS on an address that is not known as loopback, only with --insecure', async () => {
    const cli = commandIn(tempFolder(), { BEANPOST_TOKEN: TOKEN });
    // This spelling of 127.0.0.1 is not taken for loopback, and yet opens nothing to the network.
    const options = '--store memory: --host 0x7f000001';
    expect(await cli.run(`serve --port 0 ${options}`)).toMatchObject({
      code: 2,
      err: expect.stringContaining('--insecure'),
    });
    const { url } = await serve(cli, `${options} --insecure`);
    const app = await startApp({ provider: remote({ urls: url, token: TOKEN }) });
    expect(await app.send(jobs, 'in the clear', { id: 'sent' })).toBe('sent');
    const stranger = startApp({ provider: remote({ urls: url, token: `not-${TOKEN}` }) });
    await expect(stranger).rejects.toMatchObject({ code: 'ACCESS_REFUSED' });
  });

  it('names what is wrong with its options, and shows no token', async () => {
    const cwd = tempFolder();
    writeFileSync(join(cwd, 'cut.json'), `{"users":{"ann":{"token":${TOKEN}`);
    writeFileSync(join(cwd, 'slip.json'), JSON.stringify({ users: { ann: { token: TOKEN, role: 'viever' } } }));
    const { port } = new URL(await listen(() => {}));
    const cases = [
      ['--port 0 --host 0.0.0.0', '--insecure'],
      ['--port 0 --cert cut.json --key cut.json', 'TLS needs a certificate and its own key'],
      [`--port 0 --store ws://127.0.0.1:${port}`, '--store must be'],
      ['--port 0 --access cut.json', 'cut.json must be a JSON object'],
      ['--port 0 --access slip.json', 'slip.json: option "users.ann.role" names no role (did you mean "viewer"?)'],
      [`--port ${port}`, 'choose another --port'],
    ];
    const ends = await Promise.all(cases.map(([options]) => commandIn(cwd).run(`serve ${options}`)));
    expect(ends).toMatchObject(cases.map(([, text]) => ({ code: 2, err: expect.stringContaining(text as string) })));
    expect(JSON.stringify(ends)).not.toContain(TOKEN.slice(0, 8));
  });
});

it('runs the example of a web process and a worker', async () => {
  const output = await node(root, [tsx, 'examples/web-and-worker/main.ts'], { BEANPOST_URL: `file:${tempFolder()}` });
  expect(output).toMatch(
    /first@example.com"}: 202 .*\n.*not an address"}: 400 .*\nworker: welcomed first@example.com\n/,
  );
  expect(output).toMatch(/: 200 {"cents":2700}\n.*: 422 .*by contract.*\nstopped$/);
});
