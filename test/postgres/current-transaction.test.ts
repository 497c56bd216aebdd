import { currentTransaction, type TransactionHandle } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, fail, rejectionOf } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { recordLogs } from '../support/logs.js';
import { sharedPostgres } from '../support/postgres.js';
import { gate } from '../support/wait.js';
import { bodiesOf, done, intercept, jobs, redelivery, shop } from './support.js';

const current = () => currentTransaction() as TransactionHandle;

describe.runIf(sharedPostgres).each([
  { name: 'an outbox', twoPhase: false, steps: ['committed in the database'] },
  { name: 'two phases', twoPhase: true, steps: ['prepared', 'decision stored'] },
])('a transaction with $name', ({ twoPhase, steps }) => {
  const start = (options = {}) => startApp({ provider: `file:${tempFolder()}`, destinations: [done], ...options });

  it('can be managed by the bean, and then commits apart from the receipt', async () => {
    const { resources, add, items } = await shop({ twoPhase });
    const worker = beanOn(jobs, { resources, transaction: 'bean', redelivery: { attempts: 1 } }, async (_, ctx) => {
      const write = (name: string) => Promise.all([add(name), ctx.send(done, name)]);
      await ctx.transaction(() => write('kept'));
      await rejectionOf(ctx.transaction(() => write('dropped').then(() => fail())));
      await add('outside');
    });
    const app = await start({ beans: [worker] });
    await app.send(jobs, 1);
    expect(await messagesIn(app, 'jobs.errors', 1)).toMatchObject([{ failure: { error: { code: 'NO_TRANSACTION' } } }]);
    expect([await items(), bodiesOf(await messagesIn(app, done, 1))]).toEqual([['kept'], ['kept']]);
  });

  it('can be suspended for work that outlives its rollback, and resumed from there', async () => {
    const { resources, add, items } = await shop({ twoPhase });
    const app = await start();
    const work = async () => {
      const outer = current();
      await outer.suspend(async () => {
        expect(currentTransaction()).toBeUndefined();
        await expect(add('stray')).rejects.toMatchObject({ code: 'NO_TRANSACTION' });
        await app.send(done, 'at once');
        await app.transaction({ resources }, () => add('audit'));
        await outer.resume(() => Promise.all([add('resumed'), app.send(done, 'resumed')]));
      });
      expect(current().id).toBe(outer.id);
      fail(new Error('on purpose'));
    };
    await expect(app.transaction({ resources }, work)).rejects.toThrow('on purpose');
    expect([await items(), bodiesOf(await messagesIn(app, done, 1))]).toEqual([['audit'], ['at once']]);
  });

  it('tells its status, also after it has ended', async () => {
    const { resources, add } = await shop({ twoPhase });
    const app = await start();
    const committed = await app.transaction({ resources }, () => add(current().status).then(current));
    let doomed!: TransactionHandle;
    const dooming = app.transaction({ resources }, () => {
      doomed = current();
      expect(doomed.status).toBe('active');
      doomed.setRollbackOnly();
      expect(doomed.status).toBe('rollback-only');
    });
    await expect(dooming).rejects.toMatchObject({ code: 'ROLLED_BACK' });
    expect([committed.status, doomed.status]).toEqual(['committed', 'rolled-back']);
    expect(() => committed.resume(() => {})).toThrow(/had ended/);
  });

  it('runs the hooks of its outcome, in order and outside itself, whatever they throw', async () => {
    const { resources, add, items } = await shop({ twoPhase });
    const { logger, lines } = recordLogs('error');
    const calls: unknown[] = [];
    const finished = gate();
    const worker = beanOn(jobs, { resources, redelivery }, async (_, { afterCommit, afterRollback, message }) => {
      await add('row');
      afterRollback(() => calls.push(['rolled back', message.deliveryCount]));
      afterCommit(() => fail());
      afterCommit(async () => calls.push(['committed', await items(), currentTransaction()]));
      current().afterCommit(finished.open);
      if (!message.redelivered) fail();
    });
    const app = await start({ beans: [worker], logger });
    await app.send(jobs, 1);
    await finished.opened;
    expect(calls).toEqual([
      ['rolled back', 1],
      ['committed', ['row'], undefined],
    ]);
    expect(lines).toMatchObject([{ msg: 'a hook threw after its transaction had ended' }]);
  });

  it('says that its outcome is unknown, and runs no hook, if the answer to COMMIT is lost', async () => {
    const { pool, resources, add } = await shop({ twoPhase });
    let handle: TransactionHandle | undefined;
    intercept(pool, async (text, run) => (handle && text === 'COMMIT' ? run().then(() => fail()) : run()));
    const calls: string[] = [];
    const committing = (await start()).transaction({ resources }, ({ afterCommit, afterRollback }) => {
      handle = current();
      afterCommit(() => calls.push('committed'));
      afterRollback(() => calls.push('rolled back'));
      return add(1);
    });
    await expect(committing).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    expect([handle?.status, calls]).toEqual(['unknown', []]);
  });

  it('traces each step under one id, with no body or value', async () => {
    const { resources, add } = await shop({ twoPhase });
    const { logger, lines } = recordLogs('debug');
    const worker = beanOn(jobs, { resources }, async (body, { send }) => [await add(body), send(done, body)]);
    const app = await start({ beans: [worker], logger });
    await app.send(jobs, 'private');
    await drained(app, jobs);
    await app.stop();
    const traced = lines.filter(({ transaction }) => transaction);
    const expected = ['begun', 'for a message', 'resource enlisted', 'send held', 'committing', ...steps, 'committed'];
    expect(traced.map(({ msg }) => msg)).toEqual(expected.map((step) => `transaction: ${step}`));
    expect(new Set(traced.map(({ transaction }) => transaction)).size).toBe(1);
    expect(JSON.stringify(lines)).not.toContain('private');
  });

  it("takes a session's receipt along with its writes", async () => {
    const { resources, add, items } = await shop({ twoPhase });
    const app = await start();
    await app.send(jobs, 'row');
    const consumer = await app.createSession({ redelivery }).createConsumer(jobs);
    const take = (last: () => unknown) =>
      app.transaction({ resources }, async () => add((await consumer.receive())?.body).then(last));
    await rejectionOf(take(fail));
    await take(() => {});
    await drained(app, jobs);
    expect(await items()).toEqual(['row']);
  });
});
