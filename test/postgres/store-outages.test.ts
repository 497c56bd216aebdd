import { randomUUID } from 'node:crypto';
import { queue } from 'beanpost';
import { describe, expect, it, onTestFinished } from 'vitest';
import { systemClock } from '../../src/core/clock.js';
import { PostgresStore } from '../../src/provider/built-in/postgres/postgres-store.js';
import { Batch } from '../../src/provider/built-in/store.js';
import { envelopeOf } from '../provider/rig.js';
import { testHost } from '../provider/stores.js';
import { drained, startApp } from '../support/apps.js';
import { freshDatabase, ownPostgres, runSql, sharedPostgres } from '../support/postgres.js';
import { untimed } from '../support/time.js';
import { eventually, gate } from '../support/wait.js';
import {
  beanOn,
  blockWrites,
  bodiesIn,
  hasProblem,
  isUp,
  proxiedDatabase,
  sessionsOf,
  startStandby,
  storedIds,
  work,
} from './store-support.js';

async function openStore(url: string, host = testHost()) {
  const store = new PostgresStore(url);
  onTestFinished(() => store.close());
  await store.open(host);
  return store;
}

/** Stores one message under a new key, and claims it. */
function keyedBatch() {
  const row = { seq: 1, queue: 'work', envelope: envelopeOf('a'), due: undefined, attempts: 0, deliveries: 0 };
  const putOnce = [{ key: 'a', until: 10, rows: [{ ...row, claimed: false }] }];
  return Object.assign(new Batch(0), { putOnce, claim: [1] });
}

describe.runIf(sharedPostgres)('a PostgreSQL store in an outage', () => {
  it('loses and repeats nothing when the server crashes and restarts under load, and keeps its owner', async () => {
    const server = await ownPostgres();
    const output = queue('output');
    let runs = 0;
    const forward = beanOn(
      work,
      (body, ctx) => {
        runs++;
        ctx.send(output, body, { id: randomUUID() });
      },
      8,
    );
    const events: string[] = [];
    const onConnectionEvent = ({ type }: { type: string }) => void events.push(type);
    const app = await startApp({ provider: server.url(), beans: [forward], onConnectionEvent });
    const standby = await startStandby(server.url());
    let sent = 0;
    let isSending = true;
    const sending = Array.from({ length: 16 }, async () => {
      while (isSending) await app.send(work, sent++);
    });
    const progress = (from = runs) => eventually(() => expect(runs).toBeGreaterThan(from + 200));
    for (const signal of ['SIGQUIT', 'SIGINT', 'SIGQUIT'] as const) {
      await progress();
      await server.kill(signal);
      await hasProblem(app, /no connection to postgres:\/\/127\.0\.0\.1/);
      await server.start();
      await isUp(app);
    }
    await progress();
    isSending = false;
    await Promise.all(sending);
    await drained(app, work);
    expect(standby.app.health().status).toBe('down');
    await standby.app.stop();
    await app.stop();
    const reopened = await startApp({ provider: server.url() });
    const forwarded = ((await bodiesIn(reopened, 'output')) as number[]).sort((a, b) => a - b);
    expect(forwarded).toEqual(Array.from({ length: sent }, (_, index) => index));
    expect([runs, await bodiesIn(reopened)]).toEqual([sent, []]);
    expect(events.join()).toBe(`connected${',disconnected,connected'.repeat(3)}`);
  });

  it("runs no handler again, though the outage outlasts a sender's patience", async () => {
    const { proxy, proxied } = await proxiedDatabase();
    const [output, finish] = [queue('output'), gate()];
    const runs: unknown[] = [];
    const bean = beanOn(work, async (body, ctx) => {
      runs.push(body);
      await finish.opened;
      ctx.send(output, body, { id: randomUUID() });
    });
    const app = await startApp({ provider: proxied, beans: [bean], producers: { timeout: '2s' } });
    await untimed(() => app.send(work, 'once'));
    await eventually(() => expect(runs).toEqual(['once']));
    proxy.refuse();
    await hasProblem(app, /no connection/);
    finish.open();
    await expect(app.send(queue('other'), 'late')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    proxy.pass();
    await drained(app, work);
    expect([runs, await bodiesIn(app, 'output')]).toEqual([['once'], ['once']]);
  });

  it('does not repeat a write whose answer was lost, and gives that answer', async () => {
    const { url, proxy, proxied } = await proxiedDatabase();
    const store = await openStore(proxied);
    const block = await blockWrites(url);
    const writing = store.write(keyedBatch());
    await block.reached();
    proxy.stall();
    await block.release();
    await eventually(async () => expect(await storedIds(url)).toEqual(['a']));
    proxy.cut();
    proxy.pass();
    const { duplicates, claimed } = await writing;
    expect([duplicates, claimed.get(1)?.envelope.id]).toEqual([[false], 'a']);
    expect((await store.write(keyedBatch())).duplicates).toEqual([true]);
  });

  it('ends its own abandoned session, and repeats the write that was cut short with it', async () => {
    const { url, proxy, proxied } = await proxiedDatabase();
    const store = await openStore(proxied);
    const [abandoned] = await sessionsOf(url);
    const block = await blockWrites(url);
    const writing = store.write(keyedBatch());
    await block.reached();
    proxy.cut();
    await eventually(async () => expect(await sessionsOf(url)).not.toContain(abandoned));
    await block.release();
    expect([(await writing).duplicates, await storedIds(url)]).toEqual([[false], ['a']]);
  });

  it('says that it is cut off while an answer is overdue, and that it is back afterwards', async () => {
    let skipped = 0;
    let returns = 0;
    const clock = { ...systemClock, elapsed: () => systemClock.elapsed() + skipped };
    const store = await openStore(await freshDatabase(), { ...testHost(), clock, onBack: () => void returns++ });
    returns = 0;
    skipped = 11_000;
    expect(store.problem).toMatch(/no answer/);
    await store.read([1]);
    expect([store.problem, returns]).toEqual([undefined, 1]);
  });

  it.each([
    ['53100', 'STORE_FULL'],
    ['XX001', 'STORE_FAILED'],
  ])('fails a write that the server refuses with %s, and goes on in the same session', async (state, code) => {
    const provider = await freshDatabase();
    const app = await startApp({ provider, destinations: [work] });
    const sessions = await sessionsOf(provider);
    await runSql(
      provider,
      `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE SQLSTATE '${state}'; END $$;
      CREATE TRIGGER refuse BEFORE INSERT ON beanpost_broker.messages EXECUTE FUNCTION refuse()`,
    );
    await expect(app.send(work, 'refused', { id: 'a' })).rejects.toMatchObject({ code });
    await runSql(provider, 'DROP FUNCTION refuse CASCADE');
    await app.send(work, 'taken', { id: 'a' });
    expect([await bodiesIn(app), await sessionsOf(provider)]).toEqual([['taken'], sessions]);
  });

  it('stops without waiting for the server, and says which sends may be stored', async () => {
    const { url, proxy, proxied } = await proxiedDatabase();
    const app = await startApp({ provider: proxied, destinations: [work] });
    proxy.stall();
    const sending = app.send(work, 'in doubt').catch((error) => error.code);
    await eventually(() => expect(proxy.isHolding()).toBe(true));
    proxy.refuse();
    await hasProblem(app, /no connection/);
    await app.stop({ timeout: 0 });
    expect([await sending, await storedIds(url)]).toEqual(['OUTCOME_UNKNOWN', []]);
  });
});
