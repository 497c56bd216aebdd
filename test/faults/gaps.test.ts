import type { FaultPoint } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn } from '../container/support.js';
import { done, jobs, shop } from '../postgres/support.js';
import { drained, messagesIn } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { sharedPostgres } from '../support/postgres.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { eventually } from '../support/wait.js';
import { startFaultyApp } from './support.js';

describe.runIf(sharedPostgres)('with a database', () => {
  async function setUp(twoPhase: boolean) {
    const db = await shop({ twoPhase });
    const bean = beanOn(jobs, { resources: db.resources, redelivery: { attempts: 1 } }, async (job, ctx) => {
      await db.add(job);
      ctx.send(done, job);
    });
    const made = await startFaultyApp({ provider: `file:${tempFolder()}`, beans: [bean], destinations: [done] });
    return { db, ...made };
  }

  /** At each point: the rows written, those in the outbox, the prepared transactions, and the sends that can be had. */
  const states: [string, boolean, [FaultPoint, ...number[]][]][] = [
    [
      'an outbox',
      false,
      [
        ['begin', 0, 0, 0, 0],
        ['commit', 0, 0, 0, 0],
        ['afterDatabaseCommit', 1, 1, 0, 0],
        ['afterBrokerCommit', 1, 1, 0, 1],
        ['afterCleanUp', 1, 0, 0, 1],
      ],
    ],
    [
      'two phases',
      true,
      [
        ['prepare', 0, 0, 0, 0],
        ['afterPrepare', 0, 0, 1, 0],
        ['afterBrokerCommit', 0, 0, 1, 0],
        ['commit', 0, 0, 1, 0],
        ['afterDatabaseCommit', 1, 0, 0, 0],
        ['afterCleanUp', 1, 0, 0, 1],
      ],
    ],
  ];

  it.each(states)('each point of %s stands where its name says', async (_, twoPhase, expected) => {
    const { db, app, faults } = await setUp(twoPhase);
    const pauses = expected.map(([point]) => faults.inject(point, 'pause'));
    await app.send(jobs, 'a');
    const found: unknown[] = [];
    for (const pause of pauses) {
      await pause.reached;
      const rows = await Promise.all([db.items(), db.outbox(), db.prepared()]);
      found.push([pause.point, ...rows.map(({ length }) => length), (await app.admin.stats(done)).current]);
      pause.release();
    }
    expect(found).toEqual(expected);
  });

  it.each([
    ['afterDatabaseCommit', 'throw', false],
    ['commit', 'throw', true],
    ['afterBrokerCommit', 'drop', true],
  ] as const)(
    '%s:%s does not park work that has committed, even on its last attempt',
    async (point, action, twoPhase) => {
      const { db, app, faults } = await setUp(twoPhase);
      const fault = faults.inject(point, action);
      await app.send(jobs, 'a');
      await messagesIn(app, done, 1);
      await drained(app, jobs);
      expect([fault.count, await db.items(), await db.prepared()]).toEqual([1, ['a'], []]);
      await messagesIn(app, 'jobs.errors', 0);
    },
  );

  it('a commit made while the relay recovers is relayed without waiting for the poll', async () => {
    const { db, app, faults } = await setUp(false);
    const send = (body: string) => app.transaction({ resources: db.resources }, (tx) => tx.send(done, body));
    faults.inject('afterBrokerCommit', 'throw');
    const recovery = faults.inject('afterBrokerCommit', 'pause', { nth: 2 });
    await send('a');
    await recovery.reached;
    await send('b');
    recovery.release();
    await messagesIn(app, done, 2);
  });

  it.each([
    ['begin', 'throw', 'RESOURCE_FAILED', []],
    ['begin', 'drop', 'RESOURCE_FAILED', []],
    ['commit', 'throw', 'RESOURCE_FAILED', []],
    ['commit', 'drop', 'OUTCOME_UNKNOWN', expect.any(Array)],
    ['afterDatabaseCommit', 'throw', 'OUTCOME_UNKNOWN', ['a']],
  ] as const)('%s:%s fails a transaction with %s, and frees its connection', async (point, action, code, items) => {
    const { db, app, faults } = await setUp(false);
    faults.inject(point, action);
    await expect(app.transaction({ resources: db.resources }, () => db.add('a'))).rejects.toMatchObject({ code });
    expect(await db.items()).toEqual(items);
    await eventually(() => expect(db.pool.idleCount).toBe(db.pool.totalCount));
  });
});

describe.each(brokers.slice(-1))('on $name', (broker) => {
  it('acknowledge comes after the sends are confirmed, so a failure there repeats them with their ids', async () => {
    const bean = beanOn(jobs, { redelivery: { attempts: 1 } }, (job, ctx) => void ctx.send(done, job));
    const { app, faults } = await startFaultyApp({
      provider: (await freshVhost(broker)).url,
      beans: [bean],
      destinations: [done],
    });
    faults.inject('acknowledge', 'throw');
    await app.send(jobs, 'a');
    const [first, second] = await messagesIn(app, done, 2);
    expect(second?.id).toBe(first?.id);
  });
});
