import { BeanpostError, BusinessError, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { beanOn, fail, range, rejectionOf } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { sharedPostgres } from '../support/postgres.js';
import { fileProvider, rabbitMqProviders, remoteProvider } from '../support/providers.js';
import { holdTimeouts } from '../support/time.js';
import { eventually, gate } from '../support/wait.js';
import { aroundCommit, bodiesOf, done, intercept, jobs, redelivery, shop, statementsOn } from './support.js';

describe.runIf(sharedPostgres).each([fileProvider, remoteProvider, ...rabbitMqProviders])(
  'an inbox and outbox on $name',
  (kind) => {
    it('keeps nothing of a failed attempt, and shows no message before its row', async () => {
      const { resources, add, items, outbox } = await shop();
      const seen: unknown[] = [];
      const worker = beanOn(jobs, { resources, redelivery }, async (_, { send, message }) => {
        await add(`attempt ${message.deliveryCount}`);
        send(done, `a${message.deliveryCount}`);
        send(done, `b${message.deliveryCount}`);
        if (message.deliveryCount === 1) fail();
      });
      const watcher = beanOn(done, { concurrency: 1 }, async (body) => {
        seen.push([body, await items()]);
      });
      const app = await startApp({ provider: (await kind.setUp())(), beans: [worker, watcher] });
      await app.send(jobs, 1);
      await eventually(() => expect(seen).toHaveLength(2));
      await drained(app, jobs);
      expect(seen).toEqual([
        ['a2', ['attempt 2']],
        ['b2', ['attempt 2']],
      ]);
      expect(await outbox()).toEqual([]);
    });

    it('repeats no work for a message whose acknowledgement was lost, and still sends what was stored', async () => {
      const { resources, add, items, outbox } = await shop();
      const open = await kind.setUp();
      let runs = 0;
      const worker = beanOn(jobs, { resources }, async (_, { send }) => {
        await add(`run ${++runs}`);
        send(done, runs);
      });
      const deaf = aroundCommit(open(), async (run, sends) => (sends[0]?.to.name === 'jobs' ? run() : fail()));
      const first = await startApp({ provider: deaf, beans: [worker] });
      await first.send(jobs, 1);
      await eventually(async () => expect(await outbox()).toHaveLength(1));
      await first.stop({ timeout: 0 });

      const { logger, lines } = recordLogs('debug');
      const second = await startApp({ provider: open(), beans: [worker], destinations: [done], logger });
      await eventually(() => expect(lines.map(({ msg }) => msg)).toContain('the message has been handled before'));
      await drained(second, jobs);
      expect(bodiesOf(await messagesIn(second, done, 1))).toEqual([1]);
      expect(await items()).toEqual(['run 1']);
    });

    it('parks a message whose commit always fails, or that is always rollback-only', async () => {
      const { db, resources, add, items, sql, outbox } = await shop();
      await sql('CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)');
      const ends: string[] = [];
      const worker = beanOn(jobs, { resources, redelivery }, async (body, ctx) => {
        await add(body);
        ctx.send(done, body);
        ctx.afterCommit(() => ends.push('committed'));
        ctx.afterRollback(() => ends.push('rolled back'));
        if (body === 'clash') await db.query('INSERT INTO once VALUES (1), (1)');
        else ctx.setRollbackOnly();
      });
      const app = await startApp({ provider: (await kind.setUp())(), beans: [worker], destinations: [done] });
      await Promise.all([app.send(jobs, 'clash'), app.send(jobs, 'doomed')]);
      const parked = await messagesIn(app, 'jobs.errors', 2);
      expect(Object.fromEntries(parked.map(({ body, failure }) => [body, failure]))).toMatchObject({
        clash: { attempts: 3, error: { code: '23505' } },
        doomed: { attempts: 3, error: { code: 'ROLLED_BACK' } },
      });
      await eventually(() => expect(ends).toEqual(Array(6).fill('rolled back')));
      expect([await items(), await outbox(), await messagesIn(app, done, 0)]).toEqual([[], [], []]);
    });

    it('keeps the order of each unit, with many handlers at once and some failing', async () => {
      const { resources, add } = await shop();
      const unitOfOrder = (n: unknown) => `unit ${Number(n) % 4}`;
      const [steps, results] = [queue('steps', { unitOfOrder }), queue('results', { unitOfOrder })];
      const failed = new Set();
      const seen: number[] = [];
      const worker = beanOn(steps, { resources, redelivery, concurrency: 8 }, async (n, { send }) => {
        await add(n);
        send(results, n);
        if (Number(n) % 7 === 0 && !failed.has(n) && failed.add(n)) fail();
      });
      const watcher = beanOn(results, {}, (n) => void seen.push(Number(n)));
      const app = await startApp({ provider: (await kind.setUp())(), beans: [worker, watcher] });
      await app.transaction(({ send }) => range(60).forEach((n) => void send(steps, n)));
      await eventually(() => expect(seen).toHaveLength(60));
      for (const unit of range(4))
        expect(seen.filter((n) => n % 4 === unit)).toEqual(range(60).filter((n) => n % 4 === unit));
    });

    it('carries every kind of body and header through the table unchanged', async () => {
      const { resources } = await shop();
      const ranked = queue('ranked', { sort: [{ header: 'priority', order: 'desc' }] });
      const dated = queue('dated', { schema: z.object({ at: z.date(), text: z.string() }) });
      const app = await startApp({ provider: (await kind.setUp())(), destinations: [ranked, dated] });
      const text = `'); DROP TABLE items; -- \\ $1 ? \u0000 é 😀`;
      const options = {
        type: `it's`,
        correlationId: 'c\\',
        priority: 7,
        replyTo: jobs,
        properties: { text: `é'`, yes: true, ratio: 0.5 },
      };
      const bodies = [text, Buffer.from([0, 255, 39]), { list: [null, text] }, { plain: ['a/b -1.5'] }, ''];
      const ids = await app.transaction({ resources }, ({ send }) => {
        send(dated, { at: new Date(5), text }, { timeToLive: '1h' });
        return Promise.all(bodies.map((body) => send(ranked, body, options)));
      });
      const messages = await messagesIn(app, ranked, bodies.length);
      expect(messages).toMatchObject(bodies.map((body, n) => ({ ...options, replyTo: 'jobs', id: ids[n], body })));
      const [message] = await messagesIn(app, dated, 1);
      expect(message).toMatchObject({ body: { at: new Date(5), text }, expiration: expect.any(Number) });
    });

    it('answers a request, and handles a topic message once in each subscription', async () => {
      const { resources, add, items } = await shop();
      const news = topic('news');
      const beans = ['a', 'b'].map((name) =>
        beanOn(news, { subscription: name, resources }, async () => {
          await add(name);
          return name;
        }),
      );
      const app = await startApp({ provider: (await kind.setUp())(), beans });
      const { replies } = await app.gather(news, 1, { count: 2 });
      expect([replies.toSorted(), (await items()).toSorted()]).toEqual([
        ['a', 'b'],
        ['a', 'b'],
      ]);
    });
  },
);

describe.runIf(sharedPostgres)('a bean with an outbox', () => {
  it('takes the round trips of a bare transaction, and two more for a pass of the relay', async () => {
    const { pool, resources, add } = await shop();
    const statements = statementsOn(pool);
    const worker = beanOn(jobs, { resources }, async (body, { send }) => {
      await add(body);
      send(done, body);
    });
    const app = await startApp({ beans: [worker] });
    statements.length = 0;
    await app.send(jobs, 1);
    await drained(app, jobs);
    expect(statements).toEqual([
      expect.stringMatching(/^BEGIN.*beanpost_inbox/),
      expect.stringMatching(/^INSERT INTO items/),
      expect.stringMatching(/beanpost_outbox.*COMMIT$/),
      expect.stringMatching(/pg_advisory_xact_lock/),
      expect.stringMatching(/^DELETE.*COMMIT$/),
    ]);
  });

  it.each([
    ['has happened', ['run 1']],
    ['has not happened', ['run 2']],
  ])('retries a commit whose answer is lost and that %s, even on the last attempt', async (fate, expected) => {
    const { pool, resources, add, items } = await shop();
    let [runs, isArmed] = [0, false];
    intercept(pool, async (text, run) => {
      if (!isArmed || !text.endsWith('COMMIT')) return run();
      isArmed = false;
      if (fate === 'has happened') await run();
      throw new Error('Connection terminated unexpectedly');
    });
    const worker = beanOn(jobs, { resources, redelivery: { attempts: 1, delay: 1 } }, async (_, { send }) => {
      await add(`run ${++runs}`);
      send(done, `run ${runs}`);
      isArmed = runs === 1;
      return `run ${runs}`;
    });
    const app = await startApp({ beans: [worker] });
    expect([await app.request(jobs, 1)]).toEqual(expected);
    expect([await items(), bodiesOf(await messagesIn(app, done, 1))]).toEqual([expected, expected]);
  });

  it('fails the attempt if the handler swallows an SQL error, and names that error', async () => {
    const { db, resources, add, items } = await shop();
    const worker = beanOn(jobs, { resources, redelivery }, async (body, { send }) => {
      await add(body);
      await db.query('SELECT 1 / 0').catch(() => {});
      if (body === 'sends') send(done, body);
    });
    const app = await startApp({ beans: [worker], destinations: [done] });
    await Promise.all([app.send(jobs, 'sends'), app.send(jobs, 'silent')]);
    for (const { failure } of await messagesIn(app, 'jobs.errors', 2)) {
      expect(failure?.error).toMatchObject({ code: 'ROLLED_BACK', message: expect.stringMatching(/division by zero/) });
    }
    expect([await items(), await messagesIn(app, done, 0)]).toEqual([[], []]);
  });

  it('commits a query that nobody awaited, and refuses one that comes late', async () => {
    const { resources, add, items } = await shop();
    const [ended, late] = [gate(), gate<Error>()];
    const worker = beanOn(jobs, { resources }, () => {
      void add('unawaited');
      void ended.opened.then(() => add('late')).catch(late.open);
    });
    const app = await startApp({ beans: [worker] });
    await app.send(jobs, 1);
    await drained(app, jobs);
    ended.open();
    expect(await late.opened).toMatchObject({ code: 'TRANSACTION_ENDED' });
    expect(await items()).toEqual(['unawaited']);
  });

  it('rolls back on a BusinessError, and runs the message again once it is replayed', async () => {
    const { resources, add, items } = await shop();
    let runs = 0;
    const worker = beanOn(jobs, { resources }, async () => {
      await add(`run ${++runs}`);
      if (runs === 1) throw new BusinessError('no');
    });
    const app = await startApp({ beans: [worker] });
    await app.send(jobs, 1);
    await messagesIn(app, 'jobs.errors', 1);
    await app.admin.replay('jobs.errors');
    await eventually(async () => expect(await items()).toEqual(['run 2']));
  });

  it('frees the locks of a handler that times out in a statement, so that its retry can run, and refuses it', async () => {
    const { db, resources, add, items, pool } = await shop();
    const late = gate<Error>();
    const worker = beanOn(jobs, { resources, timeout: 100, redelivery: { attempts: 2, delay: 0 } }, async (_, ctx) => {
      await add(`attempt ${ctx.message.deliveryCount}`);
      if (ctx.message.redelivered) return;
      time.pass(101);
      await db.query('SELECT pg_sleep(600)').catch(() => {});
      await add('late').catch(late.open);
    });
    const app = await startApp({ beans: [worker] });
    const time = holdTimeouts();
    await app.send(jobs, 1);
    await drained(app, jobs);
    expect(await late.opened).toMatchObject({ code: 'TRANSACTION_ENDED' });
    expect(await items()).toEqual(['attempt 2']);
    expect(pool.idleCount).toBe(pool.totalCount);
  });

  it('runs more handlers than its pool has connections', async () => {
    const { resources, add, items } = await shop({}, { max: 1 });
    const worker = beanOn(jobs, { resources, concurrency: 8 }, async (body, { send }) => {
      await add(body);
      send(done, body);
    });
    const app = await startApp({ beans: [worker], destinations: [done] });
    await Promise.all(range(30).map((n) => app.send(jobs, n)));
    await messagesIn(app, done, 30);
    expect(await items()).toHaveLength(30);
  });

  it('commits a batch as one, and parks only the message at fault', async () => {
    const { resources, add, items } = await shop();
    const sizes: number[] = [];
    const settings = { resources, redelivery, concurrency: 1, batch: { size: 8, wait: '50ms' } } as const;
    const worker = beanOn(jobs, settings, async (bodies, { send }) => {
      sizes.push((bodies as number[]).length);
      for (const n of bodies as number[]) await Promise.all([add(n === 5 ? null : n), send(done, n)]);
    });
    const app = await startApp({ beans: [worker], destinations: [done] });
    await app.transaction(({ send }) => range(8).forEach((n) => void send(jobs, n)));
    expect(bodiesOf(await messagesIn(app, 'jobs.errors', 1))).toEqual([5]);
    expect(bodiesOf(await messagesIn(app, done, 7)).toSorted()).toEqual([0, 1, 2, 3, 4, 6, 7]);
    expect([sizes[0], (await items()).toSorted().join('')]).toEqual([8, '0123467']);
  });

  it('leaves out of a batch the messages that it has handled before', async () => {
    const { resources, add, items } = await shop();
    const worker = beanOn(jobs, { resources, batch: { size: 4, wait: '50ms' } }, async (bodies) => {
      for (const body of bodies as string[]) await add(body);
    });
    for (const ids of ['bc', 'abcd']) {
      // Each app has a new broker, which has not seen the ids.
      const app = await startApp({ beans: [worker] });
      await app.transaction(({ send }) => [...ids].forEach((id) => void send(jobs, id, { id })));
      await drained(app, jobs);
    }
    expect((await items()).toSorted()).toEqual([...'abcd']);
  });

  it('rolls back, and frees its connection, if its sends are too large for one statement', async () => {
    const { pool, resources, add, items } = await shop();
    const app = await startApp();
    const body = Buffer.alloc(16 * 1024 * 1024);
    const work = () => Promise.all([add(1), ...range(19).map(() => app.send(done, body))]);
    await expect(app.transaction({ resources }, work)).rejects.toMatchObject({ code: 'MESSAGE_TOO_LARGE' });
    expect([await items(), pool.idleCount]).toEqual([[], pool.totalCount]);
  });

  it('rolls the work back if the provider would refuse a send', async () => {
    const { resources, add, items } = await shop();
    const provider = (await fileProvider.setUp())();
    provider.check = () => fail(new BeanpostError('UNSUPPORTED', 'not here'));
    const app = await startApp({ provider });
    const error = await rejectionOf(app.transaction({ resources }, (tx) => Promise.all([add(1), tx.send(done, 1)])));
    expect([error.code, await items()]).toEqual(['UNSUPPORTED', []]);
  });
});
