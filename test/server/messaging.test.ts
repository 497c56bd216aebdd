import { type AppOptions, BeanpostError, type Body, BusinessError, MessageDriven, queue, topic } from 'beanpost';
import { describe, expect, it, vi } from 'vitest';
import { z } from 'zod';
import { Broker } from '../../src/provider/built-in/broker.js';
import { MemoryStore } from '../../src/provider/built-in/memory-store.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { memoryProvider, rabbitMqProviders, remoteProvider } from '../support/providers.js';
import { startServer, TOKEN } from '../support/remote.js';
import { eventually, gate } from '../support/wait.js';
import { ADA, client, notes, OPERATOR, orders } from './support.js';

const quotes = queue('quotes', { schema: z.object({ seats: z.number() }), reply: z.object({ cents: z.number() }) });
const ordered = queue('ordered', {
  schema: z.object({ unit: z.string(), n: z.number() }),
  unitOfOrder: ({ unit }) => unit,
});
const FORM = { headers: { 'content-type': 'application/x-www-form-urlencoded' } };
const fault = (status: number, text: string) => ({ status, error: { message: expect.stringContaining(text) } });

class Quote {
  onMessage({ seats }: Body<typeof quotes>) {
    if (seats === 0) throw new Error('the price list is gone');
    if (seats > 9) throw new BusinessError('too many seats', { code: 'SEATS' });
    return { cents: seats * 900 };
  }
}
MessageDriven(quotes, { redelivery: { attempts: 1 } })(Quote);

function callsTo(url: string | undefined, token: string) {
  const { raw } = client(url, token);
  return {
    raw,
    send: (to: string, body: string | Uint8Array, query = '', init?: RequestInit) =>
      raw(`destinations/${to}/messages?${query}`, body, init),
    receive: (from: string, query = '', init?: RequestInit) => raw(`destinations/${from}/receive?${query}`, '', init),
    settle: ({ receipt }: { receipt: string }, verb: string, body = '') => raw(`receipts/${receipt}/${verb}`, body),
  };
}

async function serve(options: AppOptions = {}) {
  const app = await startApp({
    http: { port: 0, token: OPERATOR, users: { ada: { token: ADA, role: 'operator' } } },
    ...options,
  });
  return { app, ...callsTo(app.http.url, OPERATOR) };
}

describe.each([memoryProvider, remoteProvider, ...rabbitMqProviders])('messaging calls on $name', ({ setUp }) => {
  const start = async (options: AppOptions = {}) => serve({ provider: (await setUp())(), ...options });

  it('carry JSON, text and bytes unchanged through a queue that the first send makes', async () => {
    const { app, send, receive, settle } = await start();
    await send('fresh', '{"id":12345678901234567890}', 'id=a&type=T&properties.zip=01&properties.n:=1.5', FORM);
    await send('fresh', 'a=1&b=é', '', FORM);
    await send('fresh', Uint8Array.of(255, 0));
    const all = [await receive('fresh'), await receive('fresh'), await receive('fresh')];
    expect(all).toMatchObject([
      {
        id: 'a',
        type: 'T',
        properties: { zip: '01', n: 1.5 },
        deliveryCount: 1,
        raw: expect.stringContaining('"body":{"id":12345678901234567890}'),
      },
      { text: 'a=1&b=é', contentType: 'text/plain' },
      { base64: '/wA=' },
    ]);
    for (const each of all) expect((await settle(each, 'acknowledge')).status).toBe(200);
    expect(await settle(all[0], 'acknowledge')).toMatchObject({ status: 410, error: { code: 'DELIVERY_LOST' } });
    expect((await receive('fresh', 'timeout=0')).status).toBe(204);
    await drained(app, 'fresh');
  });

  it('answer a request with its reply, and tell a business error from a failure and a timeout', async () => {
    const { raw } = await start({ beans: [Quote] });
    const ask = (body: string) => raw('destinations/quotes/request', body, FORM);
    expect(await ask('{"seats":2}')).toMatchObject({ status: 200, raw: '{"cents":1800}' });
    expect(await ask('{"seats":10}')).toMatchObject({
      status: 422,
      error: { code: 'BUSINESS_ERROR', businessCode: 'SEATS', message: 'too many seats' },
    });
    expect(await ask('{"seats":0}')).toMatchObject(fault(502, 'the price list is gone'));
    expect(await ask('{"seats":"2"}')).toMatchObject(fault(400, 'body.seats'));
    expect(await raw('destinations/nobody/request?timeout=20ms', '1')).toMatchObject({
      status: 504,
      error: { code: 'REQUEST_TIMEOUT' },
    });
  });

  it('let a receiver answer a request, once its reply passes the schema', async () => {
    const { app, receive, settle } = await start({ destinations: [quotes] });
    const asking = app.request(quotes, { seats: 1 });
    const taken = await receive('quotes');
    for (const reply of ['', '{"cents":"5"}'])
      expect(await settle(taken, 'acknowledge', reply)).toMatchObject(fault(400, 'reply'));
    await settle(taken, 'acknowledge', '{"cents":5}');
    expect(await asking).toEqual({ cents: 5 });
  });

  it('deliver again after a lease and after a retry, and park what is rejected', async () => {
    const { app, send, receive, settle } = await start();
    await send('jobs', '1');
    const first = await receive('jobs', 'lease=1');
    const second = await receive('jobs');
    expect(second).toMatchObject({ id: first.id, redelivered: true });
    expect((await settle(first, 'acknowledge')).status).toBe(410);
    await settle(second, 'retry', 'the printer is off');
    await settle(await receive('jobs'), 'reject?code=PAPER', 'no such paper');
    const failure = {
      reason: 'business',
      origin: 'jobs',
      attempts: 3,
      error: { message: 'no such paper', code: 'PAPER' },
    };
    expect(await messagesIn(app, 'jobs.errors', 1)).toMatchObject([{ id: first.id, failure }]);
  });

  it('hold a unit of order behind its leased message, while others flow', async () => {
    const { send, receive, settle } = await start({ destinations: [ordered] });
    await send('ordered', '{"unit":"a","n":1}');
    const head = await receive('ordered');
    await send('ordered', '{"unit":"a","n":2}');
    await send('ordered', '{"unit":"b","n":3}');
    expect((await receive('ordered')).body.n).toBe(3);
    expect((await receive('ordered', 'timeout=0')).status).toBe(204);
    await settle(head, 'acknowledge');
    expect((await receive('ordered')).body.n).toBe(2);
  });

  it('publish to a topic, for each subscription by its selector', async () => {
    const { send, receive, raw } = await start();
    const north = `subscription=north&selector=${encodeURIComponent("region = 'north'")}`;
    for (const query of [north, 'subscription=all'])
      expect((await receive('news', `${query}&timeout=0`)).status).toBe(204);
    for (const region of ['south', 'north']) await send('news', region, `kind=topic&properties.region=${region}`);
    expect((await receive('news', north)).text).toBe('north');
    expect((await receive('news', 'subscription=all')).text).toBe('south');
    expect(await receive('news')).toMatchObject(fault(400, '?subscription='));
    expect(await send('news', '1', 'kind=queue')).toMatchObject(fault(409, 'is a topic'));
    expect(await raw('destinations/news/request', '1')).toMatchObject(fault(400, 'goes to a queue'));
  });
});

describe('messaging calls', () => {
  it('select from a queue, send a reply address, and wait for what is not there yet', async () => {
    const { app, send, receive } = await serve({ beans: [Quote] });
    const waiting = receive('answers', `selector=${encodeURIComponent("JMSCorrelationID = 'b'")}`);
    for (const id of ['a', 'b']) await send('quotes', '{"seats":1}', `replyTo=answers&correlationId=${id}`);
    expect(await waiting).toMatchObject({ correlationId: 'b', body: { cents: 900 } });
    await messagesIn(app, 'answers', 1);
  });

  it("leave the settings, the selector and the bodies of a worker's destinations as they are", async () => {
    const { server, provider } = await startServer();
    const { send, receive, settle } = callsTo(server.http.url, TOKEN);
    const sorted = queue('sorted', { unitOfOrder: true, sort: [{ property: 'n' }] });
    const worker = await startApp({ provider: provider(), destinations: [sorted] });
    const session = worker.createSession();
    await session.createConsumer(topic('news'), { subscription: 'big', selector: 'n > 1' });
    await session.close();
    await receive('sorted', 'timeout=0');
    await receive('news', 'subscription=big&timeout=0');
    for (const n of [3, 1, 2]) await send('sorted', `${n}`, `properties.n:=${n}${n < 3 ? '&unitOfOrder=u' : ''}`);
    for (const n of [1, 2]) await send('news', `${n}`, `properties.n:=${n}`);
    const head = await receive('sorted');
    expect([head.body, (await receive('sorted')).body]).toEqual([1, 3]);
    await settle(head, 'acknowledge');
    expect((await receive('sorted')).body).toBe(2);
    expect((await receive('news', 'subscription=big')).body).toBe(2);
    const failure = {
      reason: 'invalid',
      origin: 'sorted',
      attempts: 1,
      timestamp: 1,
      error: { name: 'Error', message: 'no' },
    };
    await server.admin.import(
      'sorted.errors',
      JSON.stringify({ text: '{"cut', contentType: 'application/json', failure }),
    );
    expect(await receive('sorted.errors')).toMatchObject({ text: '{"cut', failure });
  });

  it('give a gathered unit of work as its parts, and park a body that fails a known schema', async () => {
    const { app, send, receive } = await serve({ destinations: [queue('parts', { unitOfWork: true }), orders] });
    await send('parts', 'two', 'unitOfWork.name=w&unitOfWork.sequence=2&unitOfWork.last=true');
    await send('parts', '1', 'unitOfWork.name=w&unitOfWork.sequence=1&id=first');
    expect((await receive('parts')).parts).toMatchObject([{ id: 'first', body: 1 }, { text: 'two' }]);
    await app.send(queue('orders'), { total: 'much' });
    await send('orders', '{"total":1}');
    expect((await receive('orders')).body).toEqual({ total: 1 });
    await messagesIn(app, 'orders.errors', 1);
  });

  it('carry a request and its reply between two callers, as they were written', async () => {
    const { raw, receive, settle } = await serve();
    const asking = raw('destinations/sums/request?unitOfOrder=u', '[9007199254740993]');
    const taken = await receive('sums');
    expect(taken).toMatchObject({ unitOfOrder: 'u', raw: expect.stringContaining('[9007199254740993]') });
    await settle(taken, 'acknowledge', '9007199254740993');
    expect(await asking).toMatchObject({ status: 200, raw: '9007199254740993' });
  });

  it('extend a lease', async () => {
    const { send, receive, settle } = await serve();
    await send('jobs', '1');
    const taken = await receive('jobs');
    expect((await settle(taken, 'extend?lease=1h')).leaseEnds).toBeGreaterThan(taken.leaseEnds + 3_000_000);
    await settle(taken, 'extend?lease=1');
    expect((await receive('jobs')).id).toBe(taken.id);
  });

  it('put a message back, uncharged, when its caller leaves before the answer is whole', async () => {
    const { app, receive } = await serve({ destinations: [notes] });
    await app.send(notes, 'x'.repeat(16_000_000));
    const leaving = new AbortController();
    await client(app.http.url).call('POST', 'api/destinations/notes/receive?lease=1h', undefined, {
      signal: leaving.signal,
    });
    leaving.abort();
    expect(await messagesIn(app, notes, 1)).toMatchObject([{ attempts: 0 }]);
    const impatient = new AbortController();
    const gone = receive('idle', 'timeout=10m', { signal: impatient.signal });
    await eventually(async () => expect((await app.admin.stats('idle')).consumers).toBe(1));
    impatient.abort();
    await expect(gone).rejects.toThrow();
    await eventually(async () => expect((await app.admin.stats('idle')).consumers).toBe(0));
  });

  it('end their waits at a stop, which puts leased messages back uncharged', async () => {
    const provider = await memoryProvider.setUp();
    const { app, send, receive } = await serve({ provider: provider(), destinations: [notes] });
    await send('jobs', '1');
    await receive('jobs', 'lease=1h');
    const headers = { authorization: `Bearer ${OPERATOR}` };
    const waiting = app.http.fetch(
      new Request('http://app/api/destinations/notes/receive?timeout=10m', { method: 'POST', headers }),
    );
    await eventually(async () => expect((await app.admin.stats(notes)).consumers).toBe(1));
    await app.stop();
    expect([204, 503]).toContain((await waiting).status);
    expect(await messagesIn(await startApp({ provider: provider() }), 'jobs', 1)).toMatchObject([{ attempts: 0 }]);
  });

  it("have ceilings for each user, which leave room for another's", async () => {
    const { app, settle } = await serve({ destinations: [notes] });
    const leaving = new AbortController();
    const receive = (name: string, token = OPERATOR, timeout = '10m') =>
      app.http.fetch(
        new Request(`http://app/api/destinations/${name}/receive?lease=1h&timeout=${timeout}`, {
          method: 'POST',
          headers: { authorization: `Bearer ${token}` },
          signal: name === 'idle' ? leaving.signal : undefined,
        }),
      );
    const waiting = Array.from({ length: 257 }, () => receive('idle'));
    expect(await (await Promise.race(waiting)).text()).toContain('has 256 calls waiting');
    expect((await receive('notes', ADA, '0')).status).toBe(204);
    leaving.abort();
    await Promise.all(waiting);

    await app.transaction(({ send }) => Promise.all(Array.from({ length: 1002 }, (_, n) => send(notes, n))));
    const first = (await (await receive('notes')).json()) as { receipt: string };
    for (let count = 1; count < 1000; count++) await receive('notes');
    expect(await (await receive('notes')).text()).toContain('has 1000 leases');
    expect((await receive('notes', ADA)).status).toBe(200);
    await settle(first, 'acknowledge');
    expect((await receive('notes')).status).toBe(200);
  });

  it('have a ceiling on the bodies of calls that are under way', async () => {
    const { app, send } = await serve({ destinations: [notes] });
    const headers = { authorization: `Bearer ${OPERATOR}`, 'content-length': `${64 * 1024 * 1024}` };
    const uploads = Array.from({ length: 4 }, () => new TransformStream());
    const stalled = uploads.map(({ readable: body }) =>
      app.http.fetch(
        new Request('http://app/api/destinations/notes/messages', {
          method: 'POST',
          headers,
          body,
          duplex: 'half',
        } as RequestInit),
      ),
    );
    await eventually(async () => expect(await send('notes', '1')).toMatchObject(fault(429, 'bytes in calls')));
    expect((await callsTo(app.http.url, ADA).send('notes', '1')).status).toBe(200);
    for (const { writable } of uploads) void writable.close();
    await Promise.all(stalled);
    expect((await send('notes', '1')).status).toBe(200);
  });

  it('refuse a faulty call by its cause, and store nothing', async () => {
    const { app, raw } = await serve({ destinations: [notes, orders] });
    const cases: [string, string, string, RequestInit?][] = [
      ['orders/messages', '{"total":"1"}', 'body.total'],
      ['notes/messages', '{"cut":', 'JSON'],
      ['notes/messages', '1', 'compressed', { headers: { 'content-encoding': 'gzip' } }],
      ['notes/messages?priority=high', '1', '"priority"'],
      ['notes/messages?dealy=1s', '1', 'did you mean "delay"'],
      ['notes/messages?id=a&id=b', '1', 'twice'],
      ['notes/messages?properties=1', '1', 'properties.<name>'],
      ['notes/messages?properties.n:=12345678901234567890', '1', 'stays exact'],
      ['notes/messages?kind=exchange', '1', "'queue', 'topic'"],
      ['notes/request?timeout=1h', '1', '10m at most'],
      ['notes/receive?lease=0', '', '"lease"'],
      ['notes/receive?lease=2d', '', '12h at most'],
      ['notes/receive?selector=a%3D', '', 'selector'],
      ['notes/receive', '{"selector":"a = 1"}', 'in the query'],
    ];
    for (const [path, body, text, init] of cases)
      expect(await raw(`destinations/${path}`, body, init), path).toMatchObject(fault(400, text));
    expect(await raw('destinations/notes/receive?subscription=a')).toMatchObject(fault(409, 'is a queue'));
    for (const name of ['notes', 'orders']) expect((await app.admin.stats(name)).total).toBe(0);
  });
});

describe.each(['acknowledge', 'retry', 'reject'])('a call to %s', (verb) => {
  async function leased(meddle: (commit: () => Promise<unknown>) => Promise<unknown>) {
    const provider = new Broker(new MemoryStore());
    const calls = await serve({ provider });
    await calls.send('jobs', '1');
    const lease = await calls.receive('jobs');
    const commit = provider.commit.bind(provider);
    vi.spyOn(provider, 'commit').mockImplementationOnce((...given) => meddle(() => commit(...given)) as never);
    return { ...calls, lease };
  }

  it('is answered at its timeout while the broker stores nothing, and takes effect later', async () => {
    const stored = gate();
    const { app, settle, receive, lease } = await leased((commit) => stored.opened.then(commit));
    const answer = await settle(lease, `${verb}?timeout=20ms`);
    stored.open();
    expect(answer).toMatchObject({ status: 503, error: { code: 'OUTCOME_UNKNOWN' } });
    if (verb === 'retry') expect(await receive('jobs')).toMatchObject({ deliveryCount: 2 });
    else await drained(app, 'jobs');
    if (verb === 'reject') await messagesIn(app, 'jobs.errors', 1);
  });

  it('is 410 if the broker has taken the message back', async () => {
    const { settle, lease } = await leased(() => Promise.reject(new BeanpostError('DELIVERY_LOST', 'Taken back.')));
    expect(await settle(lease, verb)).toMatchObject({ status: 410, error: { code: 'DELIVERY_LOST' } });
  });
});
