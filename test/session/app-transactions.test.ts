import { createApp, queue, type TransactionContext, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { drained, startApp } from '../support/apps.js';
import { builtInProviders, providers } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';
import { beanOn, beforeCommits, bodiesIn, input, output, withCode } from './fixtures.js';

const numbers = queue('numbers', { schema: z.number() });
const failure = new Error('no');

describe.each(providers)('app.transaction on $name', (under) => {
  const start = async () => startApp({ provider: (await under.setUp())() });

  it('commits the sends of every producer in order, and resolves to what the work returns', async () => {
    const app = await start();
    const session = app.createSession();
    const result = await app.transaction(async ({ send }) => {
      send(output, 1);
      await app.send(output, 2);
      await session.send(output, 3);
      return bodiesIn(app, output);
    });
    expect(result).toEqual([]);
    expect(await bodiesIn(app, output)).toEqual([1, 2, 3]);
  });

  it.each<[string, (tx: TransactionContext) => unknown, object]>([
    ['throws', () => Promise.reject(failure), failure],
    ['is marked rollback-only', ({ setRollbackOnly }) => setRollbackOnly(), withCode('ROLLED_BACK')],
    ['leaves a bad send unawaited', ({ send }) => void send(numbers, 'one' as never), withCode('INVALID_BODY')],
  ])('rejects and sends nothing when the work %s', async (_name, fail, error) => {
    const app = await start();
    const work = (tx: TransactionContext) => tx.send(output, 1).then(() => fail(tx));
    await expect(app.transaction(work)).rejects.toMatchObject(error);
    expect(await bodiesIn(app, output)).toEqual([]);
  });

  it('rejects with the error of a commit that fails', async () => {
    const app = await startApp({ provider: beforeCommits((await under.setUp())(), () => Promise.reject(failure)) });
    await expect(app.transaction(({ send }) => send(output, 1))).rejects.toBe(failure);
  });

  it('times out while the work hangs, aborts its signal and requests, and refuses what it does later', async () => {
    const app = await start();
    const begun = gate<[TransactionContext, Promise<unknown>]>();
    const transaction = app.transaction({ timeout: 20 }, (tx) => {
      tx.send(output, 1);
      begun.open([tx, tx.request(input, 1, { timeout: '1h' }).catch((error) => error)]);
      return gate().opened;
    });
    await expect(transaction).rejects.toMatchObject(withCode('TRANSACTION_TIMEOUT', '20ms'));
    const [tx, request] = await begun.opened;
    expect([tx.signal.reason, await request]).toMatchObject(Array(2).fill(withCode('TRANSACTION_TIMEOUT')));
    await expect(tx.send(output, 2)).rejects.toMatchObject(withCode('TRANSACTION_ENDED', 'rolled back'));
    await expect(tx.request(input, 2)).rejects.toMatchObject(withCode('TRANSACTION_ENDED'));
    await tx.send(output, 'alert', { outsideTransaction: true });
    expect(await bodiesIn(app, output)).toEqual(['alert']);
  });

  it('joins a current transaction, unless told to stay outside it', async () => {
    const app = await start();
    const outer = app.transaction(async ({ send }) => {
      await app.transaction(() => app.send(output, 'joined'));
      await app.transaction({ outsideTransaction: true }, () => send(output, 'apart'));
      throw failure;
    });
    await expect(outer).rejects.toBe(failure);
    expect(await bodiesIn(app, output)).toEqual(['apart']);
  });

  it('keeps the transactions of two apps apart, however they nest', async () => {
    const [a, b] = [await start(), await start()];
    await a.transaction(async () => {
      await b.send(output, 'at once');
      const inner = b.transaction(async () => {
        await a.send(output, 'in a');
        await a.transaction(() => b.send(output, 'in b'));
        throw failure;
      });
      await expect(inner).rejects.toBe(failure);
      expect(await bodiesIn(a, output)).toEqual([]);
    });
    expect([await bodiesIn(a, output), await bodiesIn(b, output)]).toEqual([['in a'], ['at once']]);
  });

  it.each([
    ['commits if it ends before the deadline of stop()', '1m', 'committed', [1]],
    ['is rolled back if it outlasts the deadline of stop()', 0, 'STOPPED', []],
  ])('%s', async (_name, timeout, outcome, stored) => {
    const restart = await under.setUp();
    const app = await startApp({ provider: restart() });
    const finish = gate<string>();
    const work = ({ send }: TransactionContext) => send(output, 1).then(() => finish.opened);
    const transaction = app.transaction(work).catch((error) => error.code);
    const stopping = app.stop({ timeout });
    if (timeout) finish.open('committed');
    await stopping;
    expect(await transaction).toBe(outcome);
    expect(await bodiesIn(await startApp({ provider: restart() }), output)).toEqual(stored);
  });
});

describe.each(providers)('a session on $name', (under) => {
  const start = async () => startApp({ provider: (await under.setUp())() });

  it('sends at once unless it is transacted, and then has nothing to commit', async () => {
    const app = await start();
    const session = app.createSession();
    await session.send(output, 1);
    expect(await bodiesIn(app, output)).toEqual([1]);
    await expect(session.commit()).rejects.toMatchObject(withCode('NO_TRANSACTION', '{ transacted: true }'));
  });

  it('commits and rolls back one group of sends after another', async () => {
    const app = await start();
    const session = app.createSession({ transacted: true });
    session.send(output, 'rolled back');
    await session.rollback();
    session.send(output, 'beside a bad one');
    session.send(numbers, 'one' as never);
    await expect(session.commit()).rejects.toMatchObject(withCode('INVALID_BODY'));
    session.send(output, 'committed');
    const committing = session.commit();
    session.send(output, 'open');
    await committing;
    expect(await bodiesIn(app, output)).toEqual(['committed']);
  });

  it('ignores the surrounding transaction when it is transacted', async () => {
    const app = await start();
    const session = app.createSession({ transacted: true });
    const outer = app.transaction(async () => {
      await session.send(output, 1);
      await session.commit();
      throw failure;
    });
    await expect(outer).rejects.toBe(failure);
    expect(await bodiesIn(app, output)).toEqual([1]);
  });

  it('rolls back when it closes, and refuses further use', async () => {
    const app = await start();
    const session = app.createSession({ transacted: true });
    await session.send(output, 1);
    await session.close();
    await session[Symbol.asyncDispose]();
    await expect(session.send(output, 2)).rejects.toMatchObject(withCode('NOT_RUNNING', 'closed'));
    await expect(session.commit()).rejects.toMatchObject(withCode('NOT_RUNNING'));
    expect(await bodiesIn(app, output)).toEqual([]);
  });

  it('cannot commit once the app has stopped', async () => {
    const app = await start();
    const session = app.createSession({ transacted: true });
    await session.send(output, 1);
    await app.stop();
    await expect(session.commit()).rejects.toMatchObject(withCode('NOT_RUNNING', 'nothing was sent'));
  });
});

it('refuses to send before the app has started, and says what to do', async () => {
  const app = createApp({ provider: 'memory:' });
  for (const call of [app.send(output, 1), app.request(output, 1), app.transaction(() => {})]) {
    await expect(call).rejects.toMatchObject(withCode('NOT_RUNNING', 'app.start()'));
  }
});

describe.each(builtInProviders)('de-duplication on $name', (under) => {
  it('drops a repeated id for each destination, at once, in a transaction and after a restart', async () => {
    const restart = await under.setUp();
    const first = await startApp({ provider: restart() });
    const ids = await Promise.all([1, 2].map((body) => first.send(output, body, { id: 'a' })));
    await first.stop();
    const app = await startApp({ provider: restart() });
    await app.transaction(({ send }) => {
      send(output, 3, { id: 'a' });
      send(output, 4, { id: 'b' });
      send(output, 5, { id: 'b' });
      send(input, 6, { id: 'a' });
    });
    expect(ids).toEqual(['a', 'a']);
    expect([await bodiesIn(app, output), await bodiesIn(app, input)]).toEqual([[1, 4], [6]]);
  });

  it('remembers an id after its message is handled, for every subscription', async () => {
    const news = topic('news');
    const seen: unknown[] = [];
    const beans = ['a', 'b'].map((subscription) => beanOn(news, (body) => void seen.push(body), { subscription }));
    const app = await startApp({ provider: (await under.setUp())(), beans });
    for (const body of [1, 2]) {
      await app.send(news, body, { id: 'a' });
      await drained(app, news);
    }
    expect(seen).toEqual([1, 1]);
  });

  it('forgets an id after the window', async () => {
    const brief = queue('brief', { deduplicationWindow: 50 });
    const app = await startApp({ provider: (await under.setUp())() });
    const before = Date.now();
    await eventually(async () => {
      await app.send(brief, 1, { id: 'a' });
      expect(await bodiesIn(app, brief)).toHaveLength(2);
    });
    expect(Date.now()).toBeGreaterThanOrEqual(before + 50);
  });

  it('does not remember the id of a transaction that a quota refused as a whole', async () => {
    const small = queue('small', { quota: { messages: 1 } });
    const app = await startApp({ provider: (await under.setUp())() });
    const refused = app.transaction(({ send }) => {
      send(output, 1, { id: 'a' });
      send(small, 1);
      send(small, 2);
    });
    await expect(refused).rejects.toMatchObject(withCode('QUOTA_EXCEEDED'));
    await app.send(output, 2, { id: 'a' });
    expect([await bodiesIn(app, output), await bodiesIn(app, small)]).toEqual([[2], []]);
  });

  it('never drops a request', async () => {
    const app = await startApp({ provider: (await under.setUp())(), beans: [beanOn(input, (body) => body)] });
    expect(await Promise.all([1, 2].map((body) => app.request(input, body, { id: 'a' })))).toEqual([1, 2]);
  });
});
