import { once } from 'node:events';
import { connect } from 'amqplib';
import { BusinessError, bridge, queue } from 'beanpost';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished } from 'vitest';
import { FrameReader, MalformedFrame } from '../../src/provider/frames/frame.js';
import { ASK } from '../../src/provider/remote/protocol.js';
import { beanOn, fail, range } from '../container/support.js';
import { idsOf, numbered, queueSpec, retry } from '../provider/rig.js';
import { messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { recordLogs } from '../support/logs.js';
import { freshDatabase, sharedPostgres } from '../support/postgres.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { startServer } from '../support/remote.js';
import { eventually } from '../support/wait.js';
import { call, dialRaw, frameOf, type Part, rawClient } from './raw-client.js';
import { idsIn, jobs, openRig, outcomeOf, reaches, tokenOf, usersWith } from './support.js';

const MiB = 1024 * 1024;
const seed = Number(process.env.FUZZ_SEED ?? 7);
const error = { name: 'Error', message: 'broken' };
const settings = {
  ordered: true,
  sort: [{ property: 'n', order: 'desc' }],
  quota: { messages: 1000, wait: 0 },
  threshold: { messages: 1000, low: 0.5, maxRate: 900, minRate: 800, ramp: 10 },
  expiresTo: { kind: 'queue', name: 'late', overrides: { priority: 1, delay: 1 } },
  deduplicationWindow: 10,
};
const headers = {
  properties: { n: 1 },
  priority: 3,
  expiration: 4e12,
  unitOfOrder: 'unit',
  replayCount: 1,
  via: ['mark'],
  failure: { reason: 'error', origin: 'a', attempts: 1, timestamp: 1, error },
};

/** A valid frame, with every kind of item. */
const ITEMS: Part[][] = [
  call(1, 'declare', [
    { kind: 'queue', name: 'a', ...settings },
    { kind: 'subscription', name: 't.s', topic: { kind: 'topic', name: 't' }, durable: true, selector: 'n = 1' },
  ]),
  [ASK.to, { json: { kind: 'queue', name: 'a' } }],
  [ASK.send, 'send', 'id', 1, { body: 'text' }, { json: headers }, { json: { due: 1, deduplicate: true, key: 'key' } }],
  [ASK.to, { json: { kind: 'queue', name: 'parts', gathersFor: 5 } }],
  [
    ASK.send,
    'forward',
    'id',
    1,
    { body: new Uint8Array(3) },
    { json: { unitOfWork: { name: 'w', sequence: 1, last: true } } },
    null,
  ],
  [ASK.commit, 1, 100, 1],
  call(2, 'consume', 3, { name: 'a', selector: 'n > 0', exclusive: false }),
  [ASK.credit, 3, 5],
  call(4, 'recordAttempts', 1, 2),
  [ASK.retry, 1, { json: { delay: 1, attempts: 1, firstError: error } }],
  [ASK.commit, 2, null, 1],
  [ASK.acknowledge, 2],
  [ASK.release, 3],
  [ASK.commit, 3, null, 1],
  [ASK.recall, 3, 1],
  call(5, 'browse', 'a', { cursor: '0', limit: 5 }, { snapshot: 'all' }),
  call(6, 'withdraw', 'a', { limit: 1 }),
  call(7, 'pause', { name: 'a', pauses: ['insertion'], isOn: false }),
  call(8, 'remove', 't.s', true, true),
];

const ODD = [
  null,
  true,
  0,
  -1,
  0.5,
  2 ** 31,
  2 ** 53 - 1,
  1e300,
  '',
  'a',
  't',
  '\0',
  '\ud800',
  '"',
  '__proto__',
  'é'.repeat(127),
  'x'.repeat(300),
  'beanpost.temporary.x',
  [],
  {},
  [[]],
];

const countOf = (each: unknown): number =>
  typeof each !== 'object' || each === null
    ? 1
    : 'body' in each
      ? 0
      : Object.values(each).reduce((sum, item) => sum + countOf(item), 0);
const VALUES = countOf(ITEMS);

/** Replaces the `place`th value of the frame's, however deep it stands. */
function withValue(place: number, value: unknown): Buffer {
  let at = 0;
  const isLeaf = (each: unknown) => typeof each !== 'object' || each === null;
  const visit = (each: unknown, key: string): unknown => {
    if (isLeaf(each)) return key !== 'body' && at++ === place ? value : each;
    if (Array.isArray(each)) return each.map((item) => visit(item, ''));
    if (each instanceof Uint8Array) return each;
    return Object.fromEntries(Object.entries(each as object).map(([name, item]) => [name, visit(item, name)]));
  };
  const items = visit(ITEMS, '') as Part[][];
  return frameOf(...items.map((item) => item.map((part) => (part === value && !isLeaf(part) ? { json: part } : part))));
}

const withBytes = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 }).map((changes) => {
  const frame = frameOf(...ITEMS);
  for (const [at, byte] of changes) frame[at % frame.length] = byte;
  return frame;
});
const cutShort = fc.nat(frameOf(...ITEMS).length).map((length) => frameOf(...ITEMS).subarray(0, length));
const withOddValue = fc
  .tuple(fc.noBias(fc.nat(VALUES - 1)), fc.constantFrom<unknown>(...ODD))
  .map(([place, value]) => withValue(place, value));

describe('the frame decoder', () => {
  it('throws nothing but MalformedFrame, and gives only what it promises', () => {
    const noise = fc.uint8Array().map((bytes) => Buffer.from(bytes));
    const reads = {
      count: (frame: FrameReader) => Number.isSafeInteger(frame.count()),
      text: (frame: FrameReader) => typeof frame.text() === 'string',
      blob: (frame: FrameReader) => frame.blob().length >= 0,
      json: (frame: FrameReader) => !(frame.json() instanceof Uint8Array),
    };
    const readerOf = (part: Part) =>
      typeof part === 'string'
        ? reads.text
        : typeof part === 'number'
          ? reads.count
          : part && typeof part === 'object' && 'body' in part
            ? reads.blob
            : reads.json;
    const decodes = (bytes: Buffer) => {
      try {
        const frame = new FrameReader(bytes);
        for (let at = 0; frame.next() !== undefined; at++)
          for (const part of ITEMS[at]?.slice(1) ?? []) expect(readerOf(part)(frame)).toBe(true);
        expect(frame.offset).toBe(bytes.length);
        return true;
      } catch (thrown) {
        if (thrown instanceof MalformedFrame) return false;
        throw thrown;
      }
    };
    expect(decodes(frameOf(...ITEMS))).toBe(true);
    const outcomes = fc
      .sample(fc.oneof(noise, withBytes, cutShort, withOddValue), { seed, numRuns: 1000 })
      .map(decodes);
    expect(new Set(outcomes)).toEqual(new Set([true, false]));
  });
});

describe.each(['file', 'PostgreSQL'].slice(0, sharedPostgres ? 2 : 1))('a server on a %s store', (kind) => {
  it('is fed mutated frames, and goes on serving others, writing and starting', async () => {
    const { lines, logger } = recordLogs('error');
    const options = { provider: kind === 'file' ? `file:${tempFolder()}` : await freshDatabase(), logger };
    const { server, url, provider } = await startServer({}, options);
    const bystander = await openRig(provider, jobs);
    const mutants = fc.oneof(
      { arbitrary: withOddValue, weight: 8 },
      { arbitrary: withBytes, weight: 1 },
      { arbitrary: cutShort, weight: 1 },
    );
    let client = await rawClient(url);
    expect(await client.survives(frameOf(...ITEMS))).toBe(true);
    let ended = 0;
    for (const frame of fc.sample(mutants, { seed, numRuns: Number(process.env.FUZZ_RUNS ?? 150) })) {
      if (await client.survives(frame)) continue;
      expect(await client.closed).toMatch(/^a frame was refused/);
      client = await rawClient(url);
      ended++;
    }
    expect(ended).toBeGreaterThan(0);
    await bystander.send(jobs, 'before', { timestamp: -0.5, expiration: Number.MAX_VALUE });
    const [delivery, most] = [await (await bystander.read(jobs)).next(), Number.MAX_SAFE_INTEGER];
    await bystander.provider.recordAttempts(delivery, most);
    await bystander.settle({
      kind: 'retry',
      delivery,
      delay: most,
      attempts: most,
      firstError: { name: '\0', message: '\ud800' },
    });
    await server.stop();

    const next = await startServer({}, options);
    const rig = await openRig(next.provider, jobs);
    await rig.send(jobs, 'after');
    expect(await idsIn(next.server)).toEqual(['before', 'after']);
    for (const name of await rig.provider.admin.list())
      if ((await rig.stats({ name }))?.kind !== 'topic') await rig.browse({ name });
    expect(lines).toEqual([]);
  });
});

describe('a client', () => {
  it('that speaks another version is told which the server does', async () => {
    const { url } = await startServer();
    const [, response] = await once(dialRaw(url, 'beanpost.2'), 'unexpected-response');
    expect([response.statusCode, String((await once(response, 'data'))[0])]).toEqual([
      426,
      expect.stringContaining('speaks beanpost.1'),
    ]);
  });

  it('is refused past the limit on connections, until one ends', async () => {
    const { provider } = await startServer({ broker: { maxConnections: 1 } });
    const first = await openRig(provider);
    await expect(openRig(provider)).rejects.toThrow('http.broker.maxConnections');
    await first.provider.close();
    await eventually(() => openRig(provider));
  });

  it('is refused a large body, and cut off for a large frame or for text', async () => {
    const { server, url, provider } = await startServer({ broker: { maxBodySize: 100 } });
    const rig = await openRig(provider, jobs);
    expect(await outcomeOf(rig.send(jobs, 'a', { payload: 'é'.repeat(51) }))).toBe('MESSAGE_TOO_LARGE');
    const send = (body: string): Part[][] => [
      [ASK.to, { json: jobs }],
      [ASK.send, 'send', 'id', 1, { body }, null, null],
    ];
    const survives = async (frame: Buffer | string) => (await rawClient(url)).survives(frame);
    expect(await survives(frameOf(...send('é'.repeat(51)), [ASK.commit, 1, null, 1]))).toBe(true);
    expect(await survives(frameOf(...send('x'.repeat(17 * MiB))))).toBe(false);
    expect(await survives(frameOf(...send('x'.repeat(MiB)), ...send('more')))).toBe(false);
    expect(await survives('text')).toBe(false);
    await rig.send(jobs, 'b');
    expect(await idsIn(server)).toEqual(['b']);
  });

  it('gets a short refusal for a value with countless faults or levels', async () => {
    const rig = await openRig((await startServer()).provider);
    const wide = (count: number) => ({ ...jobs, ...Object.fromEntries(numbered('key', count).map((key) => [key, 1])) });
    const deep = range(1000).reduce((expiresTo) => ({ ...jobs, expiresTo }), jobs);
    for (const spec of [wide(1000), wide(20_000), deep])
      await expect(rig.provider.declare([spec])).rejects.toMatchObject({
        code: 'INVALID_OPTION',
        message: expect.stringMatching(/^.{1,4000}$/),
      });
  });

  it('that is silent is cut off, while one that is merely idle stays', async () => {
    const { server, url, provider } = await startServer({ broker: { heartbeat: 300 } });
    await openRig(provider);
    const idle = await server.admin.connections();
    await once(dialRaw(url), 'close');
    expect(await server.admin.connections()).toEqual(idle);
  });

  it('that does not read is sent little, whatever it asks for', async () => {
    const { server, url, provider } = await startServer({ broker: { heartbeat: '10m' } });
    const rig = await openRig(provider, jobs, ...numbered('x'.repeat(200), 1000).map((name) => queueSpec(name)));
    await rig.send(jobs, numbered('m', 60), { payload: new Uint8Array(MiB) });
    const [greedy, curious] = [await rawClient(url), await rawClient(url)];
    await greedy.survives(frameOf(call(1, 'consume', 2, { name: 'jobs', exclusive: false })));
    greedy.socket.pause();
    greedy.socket.send(frameOf([ASK.credit, 2, 1000]));
    await eventually(async () => expect((await server.admin.stats('jobs')).pending).toBeGreaterThan(0));
    curious.socket.pause();
    // Each list takes 200 kB, and the last call is answered only after them.
    curious.socket.send(
      frameOf(...range(500).map((n) => call(n + 2, 'list')), call(1, 'withdraw', 'jobs', { limit: 1 })),
    );
    for (const _ of range(20)) await rig.stats(jobs);
    const [, held, withdrawn] = (await server.admin.connections()).map(({ unacknowledged }) => unacknowledged);
    expect(held).toBeLessThan(40);
    expect(withdrawn).toBe(0);
    greedy.socket.terminate();
    curious.socket.terminate();
    await reaches(server, 'jobs', { current: 60 });
  });

  it('cannot leave a message with counts that the next receiver could not add to', async () => {
    const rig = await openRig((await startServer()).provider, jobs);
    await rig.send(jobs, 'a', { replayCount: Number.MAX_SAFE_INTEGER });
    const reader = await rig.read(jobs);
    const delivery = await reader.next();
    await rig.settle({ kind: 'retry', delivery, delay: 0, attempts: Number.MAX_SAFE_INTEGER, firstError: undefined });
    const next = await reader.next();
    await rig.send(jobs, 'b', { replayCount: next.envelope.replayCount + 1 });
    expect(await outcomeOf(rig.settle(retry(next)))).toBe('done');
  });

  it('cannot wedge a unit of work with a part that has no number', async () => {
    const parts = queueSpec('parts', { gathersFor: 60_000 });
    const rig = await openRig((await startServer()).provider, parts);
    const send = (sequence: number, last = false) =>
      outcomeOf(rig.send(parts, `p${sequence}`, { unitOfWork: { name: 'w', sequence, last } }));
    expect([await send(0), await send(2, true), await send(1)]).toEqual(['BAD_SEQUENCE', 'done', 'done']);
    expect(idsOf(await (await rig.read(parts)).take(1))).toEqual(['p2']);
  });
});

describe.each(brokers.slice(0, 1))('a bridge from $name', (broker) => {
  it('brings another program’s headers, and a worker can park them', async () => {
    const { url } = await freshVhost(broker);
    const work = queue('work');
    const { server, provider } = await startServer(
      usersWith({ bridge: { send: ['work'] }, worker: { receive: ['work'] } }),
    );
    await startApp({
      provider: provider({ token: tokenOf('worker') }),
      beans: [beanOn(work, {}, () => fail(new BusinessError('no')))],
    });
    const to = { destination: work, provider: provider({ token: tokenOf('bridge') }) };
    await startApp({ provider: url, bridges: [bridge({ from: work, to })] });
    const connection = await connect(url);
    onTestFinished(() => connection.close());
    const channel = await connection.createChannel();
    const foreign = [
      Object.fromEntries(numbered('h', 1900).map((name) => [name, 'text'])),
      { 'beanpost-work': 'w' },
      { 'beanpost-failure': JSON.stringify({ reason: 'new', origin: 'elsewhere' }) },
    ];
    for (const each of foreign) channel.sendToQueue('work', Buffer.from('1'), { headers: each });
    const parked = await messagesIn(server, 'work.errors', foreign.length);
    expect(Math.max(...parked.map(({ properties }) => Object.keys(properties).length))).toBeGreaterThan(1000);
  });
});
