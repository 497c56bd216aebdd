import { BeanpostError, type Context, MessageDriven, queue, Service, Session } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, fail, inMemory, wrap } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { eventually, gate } from '../support/wait.js';

const [jobs, out] = [queue('jobs'), queue('out')];
const once = { redelivery: { attempts: 1 } };

describe.each(['returned', 'thrown'])('a send that nobody awaits, after its handler has %s', (ending) => {
  // The test runner fails on an uncaught exception or an unhandled rejection.
  it.each(['an injected Session', 'ctx.session'])('is refused and logged, through %s', async (way) => {
    const late = gate();
    @MessageDriven(jobs, { inject: [Session], ...once })
    class Job {
      constructor(readonly session: Session) {}
      onMessage(_: unknown, ctx: Context) {
        void late.opened.then(() => void (way === 'ctx.session' ? ctx.session : this.session).send(out, 'late'));
        if (ending === 'thrown') fail();
      }
    }
    const { lines, logger } = recordLogs();
    const app = await startApp({ beans: [Job], logger });
    await app.send(jobs, 1);
    await drained(app, jobs);
    late.open();
    await eventually(() =>
      expect(lines.filter(({ msg }) => msg === 'a late send was refused')).toMatchObject([
        { target: 'out', error: { code: 'TRANSACTION_ENDED' } },
      ]),
    );
    await messagesIn(app, out, 0);
  });
});

describe('a commit that finds the disk full', () => {
  it('is tried again, with no second run and no attempt charged', async () => {
    const real = await inMemory();
    let refusals = 2;
    const provider = wrap(real, {
      commit: (sends, settlements) =>
        settlements.length > 0 && refusals-- > 0
          ? Promise.reject(new BeanpostError('STORE_FULL', 'The disk is full.'))
          : real.commit(sends, settlements),
    });
    let runs = 0;
    const app = await startApp({ provider, beans: [beanOn(jobs, once, (_, ctx) => void ctx.send(out, ++runs))] });
    await app.send(jobs, 1);
    expect(await messagesIn(app, out, 1)).toMatchObject([{ body: 1 }]);
    expect([runs, refusals]).toEqual([1, -1]);
    await messagesIn(app, 'jobs.errors', 0);
  });
});

describe('the sends of a handler', () => {
  it.each(['none', 'bean'] as const)(
    "have the same ids on every attempt, with transaction '%s'",
    async (transaction) => {
      const ids: string[][] = [];
      const bean = beanOn(jobs, { transaction, redelivery: { attempts: 3, delay: 1 } }, async (_, ctx) => {
        const first = await ctx.send(out, 1);
        ids.push([first, await (transaction === 'bean' ? ctx.transaction((tx) => tx.send(out, 2)) : ctx.send(out, 2))]);
        fail();
      });
      const app = await startApp({ beans: [bean] });
      await app.send(jobs, 1);
      await messagesIn(app, 'jobs.errors', 1);
      expect(ids).toEqual(Array(3).fill(ids[0]));
      expect(new Set(ids[0]).size).toBe(2);
    },
  );
});

describe("services with scope 'message'", () => {
  it('can use each other in preDestroy after their handler has timed out', async () => {
    const [finish, flushed] = [gate(), gate<string[]>()];
    @Service({ scope: 'message' })
    class Journal {
      readonly lines: string[] = [];
      preDestroy() {
        flushed.open([...this.lines]);
      }
    }
    @Service({ scope: 'message', inject: [Journal] })
    class Work {
      constructor(readonly journal: Journal) {}
      begin() {
        this.journal.lines.push('begun');
      }
      preDestroy() {
        this.journal.lines.push('ended');
      }
    }
    @MessageDriven(jobs, { inject: [Work], timeout: 20, ...once })
    class Job {
      constructor(readonly work: Work) {}
      onMessage() {
        this.work.begin();
        return finish.opened;
      }
    }
    const app = await startApp({ beans: [Job] });
    await app.send(jobs, 1);
    expect(await messagesIn(app, 'jobs.errors', 1)).toMatchObject([
      { failure: { error: { code: 'HANDLER_TIMEOUT' } } },
    ]);
    finish.open();
    expect(await flushed.opened).toEqual(['begun', 'ended']);
  });
});
