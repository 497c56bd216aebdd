// npm run bench:interfaces: start-up, the bridge, HTTP, the CLI and the console, each with a small and a large input.
import { strict as assert } from 'node:assert';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { Agent, type IncomingMessage, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { chromium } from 'playwright-core';
import { bridge, createApp, queue, remote } from '../../dist/index.js';
import { chromiumPath, HOW_TO_GET_CHROMIUM } from '../console/chromium.js';
import { freePort, startServer, stopServer } from '../support/servers.js';
import { addBean, fill, inFolder, inParallel, machine, Tally, timed, whole } from './features-rig.js';
import { CONCURRENCY, Order, order } from './subject.js';
import { median } from './workloads.js';

const token = 'the-token-of-the-benchmark';
const dist = (file: string) => fileURLToPath(new URL(`../../dist/${file}`, import.meta.url));
const node = (...args: string[]) => promisify(execFile)(process.execPath, args);
const row = (name: string, ...cells: string[]) => console.log(`| ${name} | ${cells.join(' | ')} |`);
const ms = (seconds: number) => `${whole(seconds * 1000)} ms`;
const work = queue('work', { schema: Order });
const SIZES = [1000, 100_000];

async function medianOf(runs: number, run: () => Promise<unknown>) {
  const times: number[] = [];
  while (times.length < runs) times.push(await timed(run));
  return median(times);
}

async function inTurn<T>(inputs: T[], measure: (input: T) => Promise<string>) {
  const cells: string[] = [];
  for (const input of inputs) cells.push(await measure(input));
  return cells;
}

async function startUp(folder: string) {
  const load = `const { createApp } = await import(${JSON.stringify(dist('index.js'))});`;
  const run = `const app = createApp({ provider: ${JSON.stringify(`file:${folder}`)}, logger: false }); await app.start(); await app.stop();`;
  const programs = { 'Node alone': '', 'with the import': load, 'and a start and stop on a file': load + run };
  console.log('| A whole process | |\n|---|---|');
  for (const [name, program] of Object.entries(programs))
    row(name, ms(await medianOf(7, () => node('--input-type=module', '--eval', program))));
}

async function bridged(count: number) {
  return inFolder(async (folder) => {
    const far = queue('work', { schema: Order, provider: `file:${join(folder, 'far')}` });
    const bridges = [bridge({ from: work, to: far })];
    await using app = createApp({ provider: `file:${join(folder, 'near')}`, bridges, logger: false });
    await app.start();
    const tally = new Tally(count);
    await addBean(app, far, {}, tally.note);
    const send = () => inParallel(CONCURRENCY, count, (id) => app.send(work, order(id)));
    return whole(count / (await timed(() => send().then(() => tally.finished(app, far)))));
  });
}

async function overHttp(url: string) {
  const agent = new Agent({ keepAlive: true });
  const post = async (path: string, body = '') => {
    const call = request(`${url}/api/${path}`, {
      method: 'POST',
      agent,
      headers: { authorization: `Bearer ${token}` },
    });
    const [response] = (await once(call.end(body), 'response')) as [IncomingMessage];
    assert.equal(response.statusCode, 200);
    return JSON.parse(await text(response));
  };
  const sizes = [
    { count: 10_000, body: JSON.stringify(order(1)) },
    { count: 200, body: JSON.stringify({ text: 'x'.repeat(1_000_000) }) },
  ];
  const settle = async () => post(`receipts/${(await post('destinations/calls/receive')).receipt}/acknowledge`);
  const rate = async (count: number, call: () => Promise<unknown>) =>
    whole(count / (await timed(() => inParallel(32, count, call))));
  console.log('\n| HTTP with 32 callers, per second | 200 B | 1 MB |\n|---|---|---|');
  row(
    'send',
    ...(await inTurn(sizes, ({ count, body }) => rate(count, () => post('destinations/calls/messages', body)))),
  );
  row('receive and acknowledge', ...(await inTurn(sizes, ({ count }) => rate(count, settle))));
  agent.destroy();
}

async function operate(url: string, folder: string) {
  await using app = createApp({ provider: remote({ urls: url.replace('http', 'ws'), token }), logger: false });
  await app.start();
  for (const size of SIZES) await fill(size, (id) => app.send(queue(`q${size}`), order(id)));
  const cli = (...args: string[]) => timed(() => node(dist('cli/main.js'), ...args, '--url', url)).then(ms);
  const file = (size: number) => join(folder, `${size}.jsonl`);
  console.log(`\n| With this many waiting | ${SIZES.map(whole).join(' | ')} |\n|---|---|---|`);
  row('CLI browse', ...(await inTurn(SIZES, (size) => cli('browse', `q${size}`))));
  row('CLI export', ...(await inTurn(SIZES, (size) => cli('export', `q${size}`, file(size)))));
  row('CLI purge', ...(await inTurn(SIZES, (size) => cli('purge', `q${size}`, '--yes'))));
  row('CLI import', ...(await inTurn(SIZES, (size) => cli('import', `q${size}`, file(size)))));
  for (const size of SIZES) assert.equal((await app.admin.stats(`q${size}`)).current, size, 'messages imported');
  await using browser = await chromium.launch({ executablePath: chromiumPath ?? assert.fail(HOW_TO_GET_CHROMIUM) });
  const page = await browser.newPage();
  await page.goto(url);
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
  const open = async (size: number) => {
    await page.goto(`${url}/#/destinations`);
    const link = page.getByRole('link', { name: `q${size}`, exact: true });
    await link.waitFor();
    return timed(() => link.click().then(() => page.getByText('customer-').first().waitFor())).then(ms);
  };
  row("the console's page of messages", ...(await inTurn(SIZES, open)));
}

process.env.BEANPOST_TOKEN = token;
console.log(`${machine}\n`);
await inFolder(startUp);
console.log(`\n| Per second, for this many | ${SIZES.map(whole).join(' | ')} |\n|---|---|---|`);
row('a bridge between two files', ...(await inTurn(SIZES, bridged)));
await inFolder(async (folder) => {
  const port = await freePort();
  const command = [dist('cli/main.js'), 'serve', '--port', `${port}`];
  const server = await startServer(process.execPath, command, /ws:\/\//, { cwd: folder });
  try {
    await overHttp(`http://127.0.0.1:${port}`);
    await operate(`http://127.0.0.1:${port}`, folder);
  } finally {
    await stopServer(server);
  }
});
