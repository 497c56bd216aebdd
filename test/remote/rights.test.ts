import { inspect } from 'node:util';
import { BusinessError, bridge, queue, type Role, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { sessionsTemporaryName, subscriptionSpec, temporaryName } from '../../src/core/destination-spec.js';
import { beanOn, fail, rejectionOf } from '../container/support.js';
import { acknowledge, outgoing, queueSpec, type Rig, topicSpec } from '../provider/rig.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { recordLogs } from '../support/logs.js';
import { startServer, TOKEN } from '../support/remote.js';
import { eventually } from '../support/wait.js';
import { idsIn, jobs, openRig, outcomeOf, reaches, tokenOf, usersWith } from './support.js';

const REFUSED = 'ACCESS_REFUSED';
const secret = queueSpec('secret');
const news = topicSpec('news');
const page = { cursor: undefined, limit: 10 };
const failureAt = (origin: string) =>
  ({ reason: 'error', origin, attempts: 1, timestamp: 1, error: { name: 'Error', message: 'broken' } }) as const;

async function serverWith(roles: Record<string, Role>) {
  const { server, provider } = await startServer(usersWith(roles));
  const as = (user: string) => provider({ token: tokenOf(user) });
  const operator = await openRig(provider, jobs, secret, news);
  return { server, operator, as, rigOf: (user: string) => openRig(() => as(user)) };
}

describe('each right', () => {
  const deeds: Record<string, (rig: Rig) => Promise<unknown>> = {
    send: (rig) => rig.send(jobs, 'a'),
    consume: async (rig) => (await rig.read(jobs)).close(),
    subscribe: (rig) => rig.provider.declare([subscriptionSpec(news, 'a', true)]),
    unsubscribe: (rig) => rig.provider.remove('news.b', true, true),
    browse: (rig) => rig.browse(jobs),
    stats: (rig) => rig.stats(jobs),
    oldest: (rig) => rig.provider.admin.oldest('jobs'),
    async declare(rig) {
      await rig.provider.declare([queueSpec('jobs.new')]);
      if (!(await rig.stats({ name: 'jobs.new' }))) throw { code: REFUSED };
    },
    temporary: (rig) => rig.provider.declare([queueSpec(temporaryName())]),
    withdraw: (rig) => rig.provider.admin.withdraw('jobs', page, () => false),
    pause: (rig) => rig.provider.pauses.set('jobs', ['consumption'], true),
    breaker: (rig) => rig.provider.pauses.set('jobs', ['outage'], true),
    remove: (rig) => rig.provider.remove('jobs', true),
  };
  const names = ['jobs*', 'news', 'n*.*'];

  it.each<[Role, string]>([
    [{}, ''],
    [{ send: ['job', '*x', 'secret'], receive: ['jobs.x'], browse: ['obs*'], manage: ['*.jobs'] }, 'temporary'],
    [{ send: names }, 'send stats oldest declare temporary'],
    [{ receive: names }, 'consume subscribe unsubscribe stats oldest declare temporary breaker'],
    [{ browse: names }, 'browse stats oldest'],
    [{ manage: names }, 'unsubscribe stats oldest declare temporary withdraw pause breaker remove'],
  ])('%j allows "%s" and nothing else', async (role, expected) => {
    const { operator, rigOf } = await serverWith({ user: role });
    await operator.provider.declare([subscriptionSpec(news, 'b', true)]);
    const rig = await rigOf('user');
    const allowed: string[] = [];
    for (const [name, deed] of Object.entries(deeds)) {
      const outcome = await outcomeOf(deed(rig));
      if (outcome === 'done') allowed.push(name);
      else expect([name, outcome]).toEqual([name, REFUSED]);
    }
    expect(allowed.join(' ')).toBe(expected);
  });

  it('adds up over several roles, and hides the destinations and pauses of others', async () => {
    const roles = { sender: { send: ['jobs'] }, reader: { browse: ['news'] } };
    const users = { both: { token: tokenOf('both'), role: ['sender', 'reader'] } };
    const { server, provider } = await startServer({ roles, users });
    await openRig(provider, jobs, secret, news);
    await server.admin.pause('secret');
    const rig = await openRig(() => provider({ token: tokenOf('both') }));
    expect(await rig.provider.admin.list()).toEqual(['jobs', 'news']);
    expect([...rig.provider.pauses.table]).toEqual([]);
    await expect(rig.send(secret, 'a')).rejects.toThrow('User "both" needs the right "send" on "secret"');
  });
});

describe('an indirect route', () => {
  const worker = { send: ['jobs'], receive: ['jobs', 'news.*'] };

  it.each<[string, (rig: Rig) => Promise<unknown>]>([
    ['a reply address', (rig) => rig.send(jobs, 'a', { replyTo: 'secret' })],
    ['a reply destination', (rig) => rig.provider.commit([{ ...outgoing(jobs, 'a'), replyTo: secret }], [])],
    ['a reply path', (rig) => rig.send(jobs, 'a', { role: 'forward', replyTo: 'jobs', replyPath: ['secret'] })],
    ['a reply to nothing', (rig) => rig.send(secret, 'a', { role: 'reply' })],
    ['a move', (rig) => rig.send(secret, 'a', { role: 'move' })],
    ['another’s error queue', (rig) => rig.send(queueSpec('secret.errors'), 'a', { role: 'move' })],
    [
      'a forged origin',
      (rig) => rig.send(queueSpec('jobs.errors'), 'a', { role: 'move', failure: failureAt('secret') }),
    ],
    ['an expiration destination', (rig) => rig.provider.declare([queueSpec('jobs', { expiresTo: secret })])],
    [
      'a chain of those',
      (rig) => rig.send(queueSpec('jobs', { expiresTo: queueSpec('jobs.expired', { expiresTo: secret }) }), 'a'),
    ],
    ['a subscription without its topic', (rig) => rig.provider.declare([subscriptionSpec(news, 'a', true)])],
    ['one send among allowed ones', (rig) => rig.provider.commit([outgoing(jobs, 'a'), outgoing(secret, 'b')], [])],
  ])('is closed: %s', async (_, deed) => {
    const { server, rigOf } = await serverWith({ worker });
    expect(await outcomeOf(deed(await rigOf('worker')))).toBe(REFUSED);
    expect([await idsIn(server), await idsIn(server, 'secret')]).toEqual([[], []]);
  });

  it('lets a receiver answer at the address that its message names, and nowhere else', async () => {
    const { server, operator, rigOf } = await serverWith({ worker });
    await operator.send(jobs, 'a', { replyTo: 'answers' });
    const rig = await rigOf('worker');
    const receipt = [acknowledge(await (await rig.read(jobs)).next())];
    const reply = (to: string) =>
      outcomeOf(rig.provider.commit([outgoing(queueSpec(to), 'b', { role: 'reply' })], receipt));
    expect([await reply('secret'), await reply('answers')]).toEqual([REFUSED, 'done']);
    expect(await idsIn(server, 'answers')).toEqual(['b']);
  });

  it('gives a forwarded failure no origin to be replayed to that its sender could not reach', async () => {
    const { server, rigOf } = await serverWith({ worker });
    await (await rigOf('worker')).send(jobs, 'a', { role: 'forward', failure: failureAt('secret') });
    await server.admin.replay('jobs');
    expect([await idsIn(server), await idsIn(server, 'secret')]).toEqual([['a'], []]);
  });

  it('lets a mere sender neither change settings nor pass a quota', async () => {
    const { operator, rigOf } = await serverWith({ web: { send: ['jobs'] }, nobody: {} });
    await operator.send(queueSpec('jobs', { quota: { messages: 1, wait: 0 } }), 'a');
    const [web, nobody] = [await rigOf('web'), await rigOf('nobody')];
    const roomy = queueSpec('jobs', { quota: { messages: 100 } });
    await web.provider.declare([roomy]);
    const sends = (['send', 'forward', 'move', 'reply'] as const).map((role) =>
      outcomeOf(web.send(roomy, role, { role })),
    );
    expect(await Promise.all(sends)).toEqual(['QUOTA_EXCEEDED', 'QUOTA_EXCEEDED', REFUSED, REFUSED]);
    expect(await outcomeOf(nobody.send(queueSpec('temporary.errors'), 'a', { role: 'move' }))).toBe(REFUSED);
  });

  it('keeps a temporary queue from every other client, even an operator', async () => {
    const { operator, rigOf } = await serverWith({ web: { send: ['jobs'] } });
    const [owner, other] = [await rigOf('web'), await rigOf('web')];
    const own = queueSpec(sessionsTemporaryName());
    await owner.provider.declare([own]);
    const { provider } = operator;
    const deeds = [
      operator.read(own),
      operator.browse(own),
      provider.declare([own]),
      provider.remove(own.name, true),
      other.send(own, 'a'),
    ];
    expect(await Promise.all(deeds.map(outcomeOf))).toEqual(deeds.map(() => REFUSED));
    await operator.send(own, 'b', { role: 'reply' });
    expect((await (await owner.read(own)).next()).envelope.id).toBe('b');
  });

  it('moves and replays only to where the operator may', async () => {
    const { server, operator, as } = await serverWith({ ops: { manage: ['jobs*'] } });
    await operator.send(queueSpec('jobs.errors'), 'a', { failure: failureAt('jobs') });
    await operator.send(queueSpec('jobs.other'), 'b', { failure: failureAt('secret') });
    const { admin } = await startApp({ provider: as('ops') });
    expect(await admin.replay('jobs.errors')).toBe(1);
    expect([await outcomeOf(admin.replay('jobs.other')), await outcomeOf(admin.move('jobs', 'secret'))]).toEqual([
      REFUSED,
      REFUSED,
    ]);
    await reaches(server, 'jobs.other', { current: 1 });
    expect([await idsIn(server), await idsIn(server, 'secret')]).toEqual([['a'], []]);
  });
});

describe('least privilege', () => {
  const doubler = (n: unknown) => (n === 0 ? fail(new BusinessError('no zero')) : Number(n) * 2);

  it('is enough for a web process and a worker that share their definitions', async () => {
    const orders = queue('orders', {
      quota: { messages: 100 },
      errorDestination: 'failed',
      expirationDestination: 'late',
    });
    const [prices, paid] = [queue('prices'), topic('paid')];
    const { server, as } = await serverWith({
      web: { send: ['orders', 'prices'] },
      worker: { receive: ['orders', 'prices', 'paid', 'paid.*'], send: ['paid', 'failed', 'late'] },
    });
    const web = await startApp({ provider: as('web'), destinations: [orders, prices, paid] });
    await web.send(orders, 1);
    const beans = [
      beanOn(orders, {}, async (n, ctx) => void ctx.send(paid, doubler(n))),
      beanOn(prices, {}, doubler),
      beanOn(paid, { subscription: 'audit' }, () => fail(new BusinessError('parked'))),
    ].map((type, n) => Object.defineProperty(type, 'name', { value: `Worker${n}` }));
    await startApp({ provider: as('worker'), beans });
    await web.send(orders, 0);
    expect(await web.request(prices, 2)).toBe(4);
    expect(await rejectionOf(web.request(prices, 0))).toBeInstanceOf(BusinessError);
    await drained(server, 'orders');
    expect(await messagesIn(server, 'failed', 1)).toMatchObject([{ body: 0 }]);
    await eventually(async () => expect((await server.admin.browse('paid.audit.errors')).messages[0]?.body).toBe(2));
  });

  it('refuses at its start a worker that could not park what fails', async () => {
    const { as } = await serverWith({ worker: { receive: ['jobs'] } });
    const beans = [beanOn(queue('jobs', { errorDestination: 'failed' }), {}, () => {})];
    await expect(startApp({ provider: as('worker'), beans })).rejects.toThrow('"send" on "failed" to park there');
  });

  it('is enough for a bridge between two servers, one way or with requests', async () => {
    const [out, inbound, logs] = [queue('out'), queue('in'), queue('logs')];
    const here = await startServer(usersWith({ bridge: { receive: ['out', 'logs'], send: ['answers'] } }), {
      provider: `file:${tempFolder()}`,
    });
    const returns = 'beanpost.replies.*';
    const there = await serverWith({
      bridge: { send: ['in', returns], receive: [returns] },
      shipper: { send: ['logs'] },
      worker: { receive: ['in'] },
    });
    await startApp({ provider: there.as('worker'), beans: [beanOn(inbound, {}, doubler)] });
    await startApp({
      provider: here.provider({ token: tokenOf('bridge') }),
      bridges: [
        bridge({ from: out, to: { destination: inbound, provider: there.as('bridge') } }),
        bridge({ from: logs, to: { destination: logs, provider: there.as('shipper') } }),
      ],
    });
    await here.server.send(logs, 'line');
    await here.server.send(out, 5, { replyTo: queue('answers') });
    expect(await here.server.request(out, 2)).toBe(4);
    expect(await rejectionOf(here.server.request(out, 0))).toBeInstanceOf(BusinessError);
    const bodies = [await messagesIn(here.server, 'answers', 1), await messagesIn(there.server, 'logs', 1)];
    expect(bodies.flat().map(({ body }) => body)).toEqual([10, 'line']);
  });
});

describe('a token', () => {
  it('reaches no log, error or printed provider', async () => {
    const { lines, logger } = recordLogs('trace');
    const { server, url, provider } = await startServer(usersWith({ web: {} }), { logger });
    const wrong = tokenOf('stranger');
    const client = provider({ token: tokenOf('web') });
    const app = await startApp({ provider: client, logger });
    const errors = [
      await rejectionOf(startApp({ provider: provider({ token: wrong }), logger })),
      await rejectionOf(app.send(queue('jobs'), 1)),
      await rejectionOf((async () => provider({ urls: `${url}?token=${wrong}` }))()),
      await rejectionOf((async () => provider({ token: `${wrong}\n` }))()),
    ];
    expect(errors.map(({ code }) => code)).toEqual([REFUSED, REFUSED, 'INVALID_OPTION', 'INVALID_OPTION']);
    const shown = inspect([lines, errors, client, await server.admin.connections()], {
      depth: null,
      maxArrayLength: null,
    });
    for (const token of [TOKEN, wrong, tokenOf('web')]) expect(shown).not.toContain(token);
  });
});
