import { join } from 'node:path';
import { createApp, queue, remote } from 'beanpost';
import Sqlite from 'better-sqlite3';
import { describe, expect, it, onTestFinished } from 'vitest';
import { systemClock } from '../../src/core/clock.js';
import { Broker } from '../../src/provider/built-in/broker.js';
import { MemoryStore } from '../../src/provider/built-in/memory-store.js';
import { STORE_FILE } from '../../src/provider/store-file.js';
import { acknowledge, idsOf, numbered, outgoing, queueSpec } from '../provider/rig.js';
import { tempFolder } from '../support/folders.js';
import { freshDatabase, runSql, sharedPostgres } from '../support/postgres.js';
import { testEnvironment } from '../support/providers.js';
import { startServer, TOKEN } from '../support/remote.js';
import { eventually } from '../support/wait.js';
import {
  idsIn,
  isConnected,
  jobs,
  openRig,
  outcomeOf,
  proxiedServer,
  proxyTo,
  reaches,
  runProgram,
} from './support.js';

const done = queueSpec('done');
const volatile = { persistent: false };

describe('a commit whose answer was lost', () => {
  it('is not made twice, and those that never arrived follow in their order', async () => {
    const { server, proxy, provider } = await proxiedServer();
    const rig = await openRig(provider, jobs);
    const ids = numbered('m', 60);
    const send = (some: string[]) => some.map((id, n) => rig.send(jobs, id, n % 2 ? volatile : {}));
    proxy.loseAnswers();
    const made = send(ids.slice(0, 20));
    await reaches(server, 'jobs', { current: 20 });
    proxy.stall();
    const held = send(ids.slice(20, 40));
    await eventually(() => expect(proxy.isHolding()).toBe(true));
    proxy.refuse();
    await isConnected(rig, 'down');
    const waiting = send(ids.slice(40));
    proxy.pass();
    await Promise.all([...made, ...held, ...waiting]);
    expect(await idsIn(server)).toEqual(ids);
  });

  it('resolves if it settled a message, and reports the message lost if it never arrived', async () => {
    const { server, proxy, provider } = await proxiedServer();
    const rig = await openRig(provider, jobs, done);
    await rig.send(jobs, ['a', 'b']);
    const [a, b] = await (await rig.read(jobs)).take(2);
    const forward = (delivery: typeof a) =>
      outcomeOf(
        rig.provider.commit([outgoing(done, `${delivery?.envelope.id}'`)], delivery ? [acknowledge(delivery)] : []),
      );
    proxy.loseAnswers();
    const made = forward(a);
    await reaches(server, 'done', { current: 1 });
    proxy.stall();
    const missed = forward(b);
    proxy.refuse();
    proxy.pass();
    expect([await made, await missed]).toEqual(['done', 'DELIVERY_LOST']);
    expect([await idsIn(server), await idsIn(server, 'done')]).toEqual([['b'], ["a'"]]);
  });

  it('is made once if it was waiting for room', async () => {
    const narrow = queueSpec('jobs', { quota: { messages: 1, wait: 60_000 } });
    const { server, proxy, provider, direct } = await proxiedServer();
    const [rig, taker] = [await openRig(provider, narrow), await openRig(direct)];
    await rig.send(narrow, 'first');
    const waiting = rig.send(narrow, 'second');
    await rig.stats(narrow);
    proxy.cut();
    await eventually(() => expect(proxy.attempts()).toBe(2));
    await rig.stats(narrow);
    const reader = await taker.read(narrow);
    await taker.settle(acknowledge(await reader.next()));
    await waiting;
    await taker.settle(acknowledge(await reader.next()));
    await rig.send(narrow, 'third');
    expect(await idsIn(server)).toEqual(['third']);
  });

  it('is in doubt after a memory: server has restarted, which gets its destinations again', async () => {
    const { server, proxy, provider, restart } = await proxiedServer();
    const rig = await openRig(provider, jobs, done);
    proxy.loseAnswers();
    const doubtful = outcomeOf(rig.send(jobs, 'a'));
    await reaches(server, 'jobs', { current: 1 });
    proxy.refuse();
    const next = await restart();
    const later = rig.send(jobs, 'b');
    proxy.pass();
    expect(await doubtful).toBe('OUTCOME_UNKNOWN');
    await later;
    expect([await idsIn(next.server), await idsIn(next.server, 'done')]).toEqual([['b'], []]);
  });

  it('is in doubt at its deadline, and one that is reported as not sent never goes out', async () => {
    const { server, proxy, provider } = await proxiedServer();
    const rig = await openRig(provider, jobs);
    const send = (id: string, time: number) =>
      outcomeOf(rig.provider.commit([outgoing(jobs, id)], [], systemClock.elapsed() + time));
    proxy.loseAnswers();
    const written = send('written', 100);
    await reaches(server, 'jobs', { current: 1 });
    proxy.refuse();
    await isConnected(rig, 'down');
    expect([await send('late', 20), await written]).toEqual(['NOT_SENT', 'OUTCOME_UNKNOWN']);
    proxy.pass();
    await rig.send(jobs, 'marker');
    expect(await idsIn(server)).toEqual(['written', 'marker']);
  });
});

const stores = [
  {
    name: 'file',
    make: async () => `file:${tempFolder()}`,
    async logbooks(url: string) {
      const db = new Sqlite(join(url.slice('file:'.length), STORE_FILE));
      const rows = db.prepare('SELECT book FROM logbooks').all();
      db.close();
      return rows as { book: string }[];
    },
  },
  {
    name: 'PostgreSQL',
    make: () => freshDatabase(),
    logbooks: (url: string) => runSql(url, 'SELECT book FROM beanpost_broker.logbooks'),
  },
].slice(0, sharedPostgres ? 2 : 1);

describe.each(stores)('logbooks on a $name store', ({ make, logbooks }) => {
  it('tell what a killed server had stored, and leave in doubt what it had not', async () => {
    const store = await make();
    const first = await runProgram('server', { provider: store });
    const [{ proxy, provider }, beside] = [await proxyTo(first.port), await proxyTo(first.port)];
    const [rig, watcher] = [await openRig(provider, jobs), await openRig(beside.provider)];
    proxy.loseAnswers();
    const outcomes = [rig.send(jobs, 'stored'), rig.send(jobs, 'volatile', volatile)].map(outcomeOf);
    await watcher.reaches(jobs, { current: 2 });
    await watcher.provider.close();
    proxy.stall();
    outcomes.push(outcomeOf(rig.send(jobs, 'held')));
    await first.kill();
    proxy.refuse();
    const next = await eventually(() => startServer({}, { provider: store }));
    proxy.aim(next.port);
    expect(await Promise.all(outcomes)).toEqual(['done', 'OUTCOME_UNKNOWN', 'done']);
    expect(await idsIn(next.server)).toEqual(['stored', 'held']);
  });

  it('stay small, and go with a client that stops', async () => {
    const store = await make();
    const { server, provider } = await startServer({}, { provider: store });
    const [leaving, staying] = [await openRig(provider, jobs), await openRig(provider)];
    await leaving.send(jobs, 'a');
    await leaving.provider.close();
    for (const id of numbered('m', 20)) {
      expect(await outcomeOf(staying.send({ kind: 'topic', name: 'jobs' }, id))).toBe('DESTINATION_CONFLICT');
      await staying.send(jobs, id);
    }
    await server.stop();
    expect((await logbooks(store)).map(({ book }) => JSON.parse(book).runs)).toEqual([[38, 38, 40, 40]]);
  });
});

describe('logbooks', () => {
  it('are dropped a day after their client was last there, and never while it is', async () => {
    let ahead = 0;
    const store = new MemoryStore();
    const broker = new Broker(store);
    await broker.open({ ...testEnvironment(), clock: { ...systemClock, now: () => Date.now() + ahead } });
    onTestFinished(() => broker.close());
    const [idle, dead] = [await broker.logbooks.open('idle'), await broker.logbooks.open('dead')];
    for (const book of [idle, dead]) await book.commit(1, [outgoing(jobs, 'a')], [], undefined);
    dead.close();
    ahead = 25 * 60 * 60 * 1000;
    await broker.logbooks.open('new');
    expect((await broker.logbooks.open('idle')).runs).toEqual([1, 1]);
    expect((await broker.logbooks.open('dead')).runs).toEqual([]);
  });
});

describe('a list of URLs', () => {
  it('is tried in turn, and the error names each', async () => {
    const { url, port } = await startServer();
    const dead = await proxyTo(port);
    dead.proxy.refuse();
    const rig = await openRig(() => remote({ urls: `${dead.url}, ${url}`, token: TOKEN }), jobs);
    expect(idsOf(await rig.browse(jobs))).toEqual([]);
    await expect(openRig(() => remote({ urls: [dead.url, `${dead.url}/b`], token: TOKEN }))).rejects.toMatchObject({
      code: 'CONNECTION_FAILED',
      message: expect.stringContaining(`) or ${dead.url}/b (`),
    });
  });

  it.runIf(sharedPostgres)(
    'leads to the standby of a PostgreSQL store, which knows what the first had stored',
    async () => {
      const database = await freshDatabase();
      const first = await runProgram('server', { provider: database });
      const http = { port: 0, token: TOKEN, broker: true };
      const standby = createApp({ provider: `${database}?standby=true`, logger: false, http });
      onTestFinished(async () => void (await standby.stop({ timeout: 0 })));
      const started = standby.start();
      const standbyUrl = await eventually(() => (standby.http.url as string).replace('http', 'ws'));
      const { proxy, url } = await proxyTo(first.port);
      const rig = await openRig(() => remote({ urls: [standbyUrl, url], token: TOKEN }), jobs);
      proxy.loseAnswers();
      const sent = rig.send(jobs, 'a');
      await eventually(async () =>
        expect(await runSql(database, 'SELECT 1 FROM beanpost_broker.messages')).toHaveLength(1),
      );
      await first.kill();
      proxy.refuse();
      await started;
      await sent;
      await standby.send(queue('jobs'), 1, { id: 'b' });
      expect(idsOf(await (await rig.read(jobs)).take(2))).toEqual(['a', 'b']);
    },
  );
});
