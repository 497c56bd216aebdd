import { describe, expect, it } from 'vitest';
import { startApp } from '../support/apps.js';
import { freshDatabase, runSql, sharedPostgres } from '../support/postgres.js';
import { eventually, gate } from '../support/wait.js';
import {
  beanOn,
  bodiesIn,
  hasProblem,
  proxiedDatabase,
  runForwarder,
  sessionsOf,
  startStandby,
  storedIds,
  work,
} from './store-support.js';

describe.runIf(sharedPostgres)('the ownership of a PostgreSQL store', () => {
  it('is separate for each schema', async () => {
    const url = await freshDatabase();
    const open = (schema: string) => startApp({ provider: `${url}?schema=${schema}`, destinations: [work] });
    const [left, right] = await Promise.all([open('left'), open('right')]);
    await Promise.all([
      left.send(work, 'to the left', { id: 'same' }),
      right.send(work, 'to the right', { id: 'same' }),
    ]);
    await left.stop();
    expect([await bodiesIn(await open('left')), await bodiesIn(right)]).toEqual([['to the left'], ['to the right']]);
  });

  it('is refused to a second app, until the first stops', async () => {
    const provider = await freshDatabase();
    const owner = await startApp({ provider });
    await expect(startApp({ provider })).rejects.toMatchObject({
      code: 'STORE_LOCKED',
      message: expect.stringMatching(/schema=beanpost_broker is in use by another app.*"schema".*"standby=true"/),
    });
    await owner.send(work, 'kept');
    await owner.stop();
    await eventually(async () => expect(await sessionsOf(provider)).toEqual([]));
    expect(await bodiesIn(await startApp({ provider }))).toEqual(['kept']);
  });

  it('is still awaited by a standby whose first connection is cut', async () => {
    const { url, proxy, proxied } = await proxiedDatabase();
    await startApp({ provider: url });
    const standingBy = startStandby(proxied);
    const asking = `query LIKE '%pg_try_advisory_lock%'`;
    await eventually(async () => expect(await sessionsOf(url, asking)).toHaveLength(1));
    proxy.cut();
    expect((await standingBy).app.health().status).toBe('down');
  });

  it('passes to a standby process when the owner is killed, with nothing lost or repeated', async () => {
    const url = await freshDatabase();
    const owner = runForwarder(url, 'first');
    await eventually(() => expect(owner.reports.length).toBeGreaterThan(50));
    const standby = runForwarder(`${url}?standby=true`, 'second');
    await eventually(() => expect(standby.reports).toEqual(['standing by']));
    await owner.kill();
    await eventually(() => expect(standby.reports.length).toBeGreaterThan(50));
    await standby.kill();
    const rows = await runSql(url, `SELECT convert_from(body, 'UTF8') AS body FROM beanpost_broker.messages`);
    const stored = new Set(rows.map(({ body }) => body.replaceAll('"', '')));
    expect(stored.size).toBe(rows.length);
    expect([...owner.reports, ...standby.reports.slice(1)].filter((body) => !stored.has(body))).toEqual([]);
  });

  it('is not waited for once a standby is stopped, whose process then ends', async () => {
    const url = await freshDatabase();
    const owner = await startApp({ provider: url });
    const standby = runForwarder(`${url}?standby=true`, 'standby');
    await eventually(() => expect(standby.reports).toEqual(['standing by']));
    standby.child.send('stop');
    expect(await standby.closed).toEqual([0, null]);
    expect(standby.reports).toEqual(['standing by', 'STOPPED']);
    await eventually(async () => expect(await sessionsOf(url)).toHaveLength(1));
    await owner.send(work, 'still the owner');
  });

  it('is refused to a standby whose turn comes at a newer format', async () => {
    const url = await freshDatabase();
    const owner = await startApp({ provider: url });
    const standby = await startStandby(url);
    await runSql(url, 'UPDATE beanpost_broker.store SET version = 2');
    await owner.stop();
    await expect(standby.started).rejects.toMatchObject({ code: 'STORE_TOO_NEW' });
  });

  it('fences off a former owner, which can commit nothing and says so', async () => {
    const { url, proxy, proxied } = await proxiedDatabase();
    const [running, finish] = [gate<AbortSignal>(), gate()];
    const bean = beanOn(work, async (_, ctx) => {
      running.open(ctx.signal);
      await finish.opened;
      ctx.send(work, 'from the former owner');
    });
    const former = await startApp({ provider: proxied, beans: [bean] });
    await former.send(work, 'first', { id: 'first' });
    const signal = await running.opened;
    const standby = await startStandby(url);
    expect(standby.app.health().status).toBe('down');
    proxy.refuse();
    await hasProblem(former, /no connection/);
    const waiting = former.send(work, 'during the outage').catch((error) => error.code);
    await standby.started;
    proxy.pass();
    await hasProblem(former, /no longer this app's, since another process has taken it over/);
    expect([await waiting, signal.aborted]).toEqual(['STORE_LOCKED', true]);
    await standby.app.stop();
    await expect(former.send(work, 'with the lock free')).rejects.toMatchObject({ code: 'STORE_LOCKED' });
    finish.open();
    expect(await former.stop()).toEqual({ unfinished: [] });
    expect(await storedIds(url)).toEqual(['first']);
  });

  it("refuses a write in another's epoch even on a live session, as behind a pooler", async () => {
    const provider = await freshDatabase();
    const app = await startApp({ provider, destinations: [work] });
    await runSql(provider, 'UPDATE beanpost_broker.store SET epoch = epoch + 1');
    await expect(app.send(work, 'late')).rejects.toMatchObject({ code: 'STORE_LOCKED' });
    await hasProblem(app, /taken it over/);
    expect(await storedIds(provider)).toEqual([]);
  });

  it.each([
    ['UPDATE beanpost_broker.store SET writes = writes - 1', /it has lost writes/],
    ['DROP SCHEMA beanpost_broker CASCADE', /deleted or replaced/],
  ])('is given up after an outage in which this was done: %s', async (change, problem) => {
    const { url, proxy, proxied } = await proxiedDatabase();
    const app = await startApp({ provider: proxied });
    await app.send(work, 'confirmed');
    proxy.refuse();
    await runSql(url, change);
    proxy.pass();
    await hasProblem(app, problem);
  });
});
