import { type AppOptions, BusinessError, type Context, MessageDriven, queue, type Role, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { RIGHTS, type Right } from '../../src/server/rights.js';
import { messagesIn, startApp } from '../support/apps.js';
import { eventually, gate } from '../support/wait.js';
import { client, notes, OPERATOR, orderBean, routes, spare } from './support.js';

/** An app with one user for each role, of the same name. */
async function withRoles(roles: Record<string, Role>, options: AppOptions = {}) {
  const tokenOf = (name: string) => `the-token-of-user-${name}`;
  const users = Object.fromEntries(Object.keys(roles).map((role) => [role, { token: tokenOf(role), role }]));
  const http = { port: 0, token: OPERATOR, broker: true, users, roles };
  const app = await startApp({ destinations: [notes, spare], http, ...options });
  return { app, as: (name: string) => client(app.http.url, tokenOf(name)) };
}

const grant = (rights: readonly Right[], ...names: string[]) =>
  Object.fromEntries(rights.map((right) => [right, names]));
const refused = (text: string) => ({
  status: 403,
  error: { code: 'ACCESS_REFUSED', message: expect.stringContaining(text) },
});
const parkedFrom = (origin: string) =>
  `${JSON.stringify({ id: origin, body: 1, failure: { reason: 'error', origin, attempts: 1, timestamp: 1, error: { name: 'Error', message: 'no' } } })}\n`;

/** For each route, the rights that it needs, on what, and the status of a call that has them. */
const NEEDS: Record<string, [rights: Right[], on: string, status?: number, body?: object | string]> = {
  'GET /providers': [['browse'], '*'],
  'GET /bridges': [['browse'], '*'],
  'GET /connections': [['browse'], '*'],
  'GET /asyncapi': [['browse'], '*'],
  'GET /destinations/:name/failures': [['browse'], 'notes'],
  'GET /destinations/:name/export': [['browse'], 'notes'],
  'GET /destinations/:name/messages': [['browse'], 'notes'],
  'POST /destinations/:name/messages': [['send'], 'notes'],
  'POST /destinations/:name/request': [['send'], 'notes', 504],
  'POST /destinations/:name/import': [['send'], 'notes', 200, '{"body":1}'],
  'POST /destinations/:name/receive': [['receive'], 'notes', 204, ''],
  'POST /destinations/:name/replay': [['manage'], 'notes'],
  'POST /destinations/:name/move': [['manage'], 'notes', 400, { to: 'notes' }],
  'POST /destinations/:name/purge': [['manage'], 'notes'],
  'POST /destinations/:name/pause': [['manage'], 'notes'],
  'POST /destinations/:name/resume': [['manage'], 'notes'],
  'DELETE /destinations/:name': [['manage'], 'notes'],
  'POST /beans/:name/concurrency': [['manage'], 'orders', 200, { concurrency: 2 }],
  'POST /beans/:name/resume': [['manage'], 'orders'],
  'POST /connections/:name/close': [['manage'], '*', 404],
  'POST /backup': [['manage', 'browse'], '*', 501],
};
const FILTERED = ['GET /overview', 'GET /destinations', 'GET /beans', 'GET /destinations/:name'];
const BY_RECEIPT = ['acknowledge', 'retry', 'reject', 'extend'].map((verb) => `POST /receipts/:name/${verb}`);

describe('rights over HTTP', () => {
  it('are tested for every route', () => {
    const all = routes.map(({ method, path }) => `${method} ${path}`);
    expect(all.toSorted()).toEqual([...Object.keys(NEEDS), ...FILTERED, ...BY_RECEIPT].toSorted());
  });

  it.each(Object.entries(NEEDS))(
    'open %s only to the right on the name',
    async (route, [rights, on, status = 200, body = {}]) => {
      const without = (right: Right) =>
        grant(
          RIGHTS.filter((each) => each !== right),
          '*',
        );
      const roles = {
        granted: grant(rights, on),
        // Enough to see the bean, and every destination.
        elsewhere: { ...grant(RIGHTS, 'spare', 'note', 'notes.*'), send: ['spare', 'orders'] },
        ...Object.fromEntries(rights.map((right) => [`lacks-${right}`, without(right)])),
      };
      const { as } = await withRoles(roles, { beans: [orderBean().PlaceOrder] });
      const [method = '', pattern = ''] = route.split(' ');
      const path = `api${pattern.replace('beans/:name', 'beans/PlaceOrder').replace(':name', 'notes')}`;
      const query = /request|receive/.test(path) ? '?timeout=1' : '';
      const statusOf = async (user: string) =>
        (await as(user).call(method, path + query, method === 'GET' ? undefined : body)).status;
      for (const user of Object.keys(roles).slice(1)) expect(await statusOf(user), user).toBe(403);
      expect(await statusOf('granted')).toBe(status);
    },
  );

  it("show one destination's figures for any right, and its schema for browse", async () => {
    const roles = { none: {}, ...Object.fromEntries(RIGHTS.map((right) => [right, grant([right], 'orders')])) };
    const { as } = await withRoles(roles, { beans: [orderBean().PlaceOrder] });
    for (const right of RIGHTS) {
      const { status, schema } = await as(right).get('api/destinations/orders');
      expect([status, schema !== undefined], right).toEqual([200, right === 'browse']);
      expect((await as(right).get('api/destinations/orders.errors')).status).toBe(200);
      expect((await as(right).get('api/destinations/orders.errors/messages')).status).toBe(403);
    }
    // What exists and what does not are refused alike.
    for (const name of ['orders', 'absent'])
      expect(await as('none').get(`api/destinations/${name}`)).toMatchObject(refused(name));
  });

  it("keep others' names out of lists and hints, and a bean's messages from a sender", async () => {
    const [secrets, news, held] = [queue('secrets'), topic('news'), gate()];
    class Relay {
      async onMessage(text: unknown, ctx: Context) {
        ctx.send(secrets, text);
        if (text === 'hold') await held.opened;
      }
    }
    class SecretBean {
      onMessage() {}
    }
    MessageDriven(notes, { errorDestination: queue('secret-errors') })(Relay);
    MessageDriven(news, { subscription: 'secret' })(SecretBean);
    const { app, as } = await withRoles({ ann: { send: ['no*', 'news', 'secreta'] } }, { beans: [Relay, SecretBean] });
    await app.send(notes, 'pass');
    await app.send(notes, 'hold', { id: 'secret-id' });
    await messagesIn(app, secrets, 1);
    await eventually(async () =>
      expect((await app.admin.beans())[0]?.handlers).toMatchObject([{ messageId: 'secret-id' }]),
    );
    const ann = as('ann');
    const { user, ...overview } = await ann.get('api/overview');
    expect(user.rights).toEqual({ send: ['no*', 'news', 'secreta'], receive: [], browse: [], manage: [] });
    expect(overview).toMatchObject({ destinations: [{ name: 'news' }, { name: 'notes' }], beans: [{ name: 'Relay' }] });
    expect(overview.connections).toBeUndefined();
    const lists = ['destinations', 'beans', 'destinations/news', 'destinations/nothing'].map((path) =>
      ann.text(`api/${path}`),
    );
    expect([JSON.stringify(overview), ...(await Promise.all(lists))].join()).not.toMatch(/secret|spare/i);
    expect((await ann.get('api/destinations/secreta')).error.message).toContain('known: ');
    expect((await ann.get('api/destinations/secreta')).error.message).not.toContain('secrets');
    expect(await ann.post('api/beans/SecretBean/resume')).toMatchObject({
      status: 404,
      error: { message: expect.stringContaining('(known: Relay)') },
    });
    held.open();
  });

  it('keep metrics and the causes of bad health for those who browse everything', async () => {
    const { as } = await withRoles({ all: { browse: ['*'] }, most: { ...grant(RIGHTS, '*'), browse: ['n*'] } });
    expect((await as('all').call('GET', 'metrics')).status).toBe(200);
    expect(await as('most').get('metrics')).toMatchObject(refused('"browse" on "*"'));
    expect(await as('all').text('health/ready')).toBe('{"status":"up","problems":[]}');
    expect(await as('most').text('health/ready')).toBe('{"status":"up"}');
  });
});

describe('indirect routes', () => {
  it("need a right on a move's target, whether or not it exists", async () => {
    const roles = {
      one: { manage: ['notes'], browse: ['*'], receive: ['spare'] },
      both: { manage: ['notes'], send: ['spare'] },
    };
    const { app, as } = await withRoles(roles);
    await app.send(notes, 'kept');
    for (const to of ['spare', 'spar'])
      expect(await as('one').post('api/destinations/notes/move', { to })).toMatchObject(refused(`"${to}"`));
    await messagesIn(app, notes, 1);
    expect(await as('both').post('api/destinations/notes/move', { to: 'spare' })).toMatchObject({ count: 1 });
  });

  it("need a right on each replayed message's origin, and replay the others", async () => {
    const dead = queue('dead');
    const { app, as } = await withRoles(
      { ann: { manage: ['dead'], send: ['notes'] } },
      { destinations: [dead, notes, spare] },
    );
    await app.admin.import(dead, parkedFrom('spare') + parkedFrom('notes'));
    expect(await as('ann').post('api/destinations/dead/replay', { id: 'spare', text: '2' })).toMatchObject(
      refused('"spare"'),
    );
    expect(await as('ann').post('api/destinations/dead/replay')).toMatchObject(refused('Others replayed: 1'));
    expect(await messagesIn(app, dead, 1)).toMatchObject([{ id: 'spare', body: 1 }]);
    await messagesIn(app, notes, 1);
    await messagesIn(app, spare, 0);
  });

  it('need a right on the addresses in a send and in each imported line', async () => {
    const { app, as } = await withRoles({ one: { send: ['notes'] }, both: { send: ['notes', 'spare'] } });
    const lines = ['{"body":1,"replyTo":"spare"}', '{"body":1,"replyPath":["spare"]}', parkedFrom('spare')];
    const calls = (user: string) => [
      () => as(user).raw('destinations/notes/messages?replyTo=spare', 'hello'),
      ...lines.map((line) => () => as(user).post('api/destinations/notes/import', `{"body":0}\n${line}`)),
    ];
    for (const call of calls('one')) expect(await call()).toMatchObject(refused('on "spare"'));
    await messagesIn(app, notes, 0);
    for (const call of calls('both')) expect(await call()).toMatchObject({ status: 200 });
  });

  it('need rights on a topic and on its subscription, to receive and to delete', async () => {
    const roles = {
      topic: grant(['receive', 'manage'], 'news'),
      subscription: grant(['receive', 'manage'], 'news.*'),
      both: grant(['receive', 'manage'], 'news', 'news.mine'),
    };
    const { app, as } = await withRoles(roles);
    const receive = (user: string) => as(user).raw('destinations/news/receive?subscription=mine&timeout=0');
    expect(await receive('topic')).toMatchObject(refused('"news.mine"'));
    expect(await receive('subscription')).toMatchObject(refused('"news"'));
    expect(await receive('both')).toMatchObject({ status: 204 });
    expect(await as('subscription').raw('destinations/news.mine/receive?timeout=0')).toMatchObject({ status: 400 });
    await eventually(async () => expect((await app.admin.stats('news.mine')).consumers).toBe(0));
    expect((await as('topic').call('DELETE', 'api/destinations/news', {})).status).toBe(403);
    expect((await as('both').call('DELETE', 'api/destinations/news', {})).status).toBe(200);
  });

  it('are open to a receiver for its reply and its parking, by a receipt that is its own alone', async () => {
    const { app, as } = await withRoles({ ann: { receive: ['notes'] }, bob: grant(RIGHTS, '*') });
    const asking = [app.request(notes, 1), app.request(notes, 2).catch((error) => error)];
    const take = async () => (await as('ann').raw('destinations/notes/receive')).receipt;
    const [first, second] = [await take(), await take()];
    for (const route of BY_RECEIPT)
      expect((await as('bob').raw(route.slice(6).replace(':name', first))).status).toBe(410);
    expect((await as('ann').raw(`receipts/${first}/acknowledge`, '"one"')).status).toBe(200);
    expect((await as('ann').raw(`receipts/${second}/reject`)).status).toBe(200);
    expect(await Promise.all(asking)).toEqual(['one', expect.any(BusinessError)]);
    await messagesIn(app, 'notes.errors', 1);
  });
});
