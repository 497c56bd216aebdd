import { BusinessError, type Context, MessageDriven, Producer, queue, Service, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { providers } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';
import { beanOn, beforeCommits, bodiesIn, input, output, withCode } from './fixtures.js';

const numbers = queue('numbers', { schema: z.number() });

describe.each(providers)("a handler's sends on $name", (under) => {
  async function start(...[handle, options]: [Parameters<typeof beanOn>[1], Parameters<typeof beanOn>[2]?]) {
    const app = await startApp({ provider: (await under.setUp())(), beans: [beanOn(input, handle, options)] });
    await app.send(input, 'go');
    return app;
  }

  async function failureIn(app: Awaited<ReturnType<typeof start>>) {
    return (await messagesIn(app, 'in.errors', 1))[0]?.failure;
  }

  it('are held until it returns', async () => {
    const [sent, finish] = [gate(), gate()];
    const app = await start(async (_body, { send }) => {
      await send(output, 'held');
      await send(output, 'at once', { outsideTransaction: true });
      sent.open();
      await finish.opened;
    });
    await sent.opened;
    expect(await bodiesIn(app, output)).toEqual(['at once']);
    finish.open();
    expect(await messagesIn(app, output, 2)).toMatchObject([{ body: 'at once' }, { body: 'held' }]);
  });

  it('leave only from the attempt that succeeds', async () => {
    const app = await start((_body, { send, setRollbackOnly, message }) => {
      send(output, message.deliveryCount);
      if (message.deliveryCount === 1) throw new Error('no');
      if (message.deliveryCount === 2) setRollbackOnly();
    });
    expect(await messagesIn(app, output, 1)).toMatchObject([{ body: 3 }]);
  });

  it('never leave if it marks every attempt rollback-only, and the message is parked', async () => {
    const app = await start((_body, ctx) => {
      ctx.setRollbackOnly();
      ctx.send(output, 1);
    });
    expect(await failureIn(app)).toMatchObject({ attempts: 3, error: { code: 'ROLLED_BACK' } });
    expect(await bodiesIn(app, output)).toEqual([]);
  });

  it('never leave if it catches the failure of a transaction that joined its own', async () => {
    const app = await start(async (_body, ctx) => {
      ctx.send(output, 1);
      await ctx.transaction(() => Promise.reject(new Error('inner'))).catch(() => {});
    });
    expect((await failureIn(app))?.error.stack).toContain('Caused by Error: inner');
    expect(await bodiesIn(app, output)).toEqual([]);
  });

  it("leave at once with transaction: 'none', which has nothing to begin or roll back", async () => {
    const errors: unknown[] = [];
    const app = await start(
      async (_body, ctx) => {
        await ctx.send(output, 1);
        await ctx.transaction(() => {}).catch((error) => errors.push(error));
        ctx.setRollbackOnly();
      },
      { transaction: 'none', redelivery: { attempts: 1 } },
    );
    expect((await failureIn(app))?.error.code).toBe('NO_TRANSACTION');
    expect(errors).toMatchObject([withCode('NO_TRANSACTION', "transaction: 'bean'")]);
    expect(await bodiesIn(app, output)).toEqual([1]);
  });

  it("commit in groups of its own with transaction: 'bean'", async () => {
    const app = await start(
      async (_body, ctx) => {
        await ctx.transaction(() => void ctx.send(output, 'kept'));
        await ctx.transaction(() => {
          ctx.send(output, 'dropped');
          throw new BusinessError('no');
        });
      },
      { transaction: 'bean' },
    );
    expect((await failureIn(app))?.reason).toBe('business');
    expect(await bodiesIn(app, output)).toEqual(['kept']);
  });

  it.each(['required', 'none'] as const)('fail the attempt if one fails unawaited (%s)', async (transaction) => {
    const app = await start((_body, ctx) => void ctx.send(numbers, 'one' as never), { transaction });
    expect(await failureIn(app)).toMatchObject({ reason: 'error', attempts: 3, error: { code: 'INVALID_BODY' } });
  });

  it.each(['required', 'none'] as const)('leave a caught failure to the handler (%s)', async (transaction) => {
    const app = await start(
      async (_body, ctx) => {
        const sending = ctx.send(numbers, 'one' as never);
        await ctx.send(output, 'other', { outsideTransaction: true });
        try {
          await sending;
        } catch {
          ctx.send(numbers, 1);
        }
      },
      { transaction },
    );
    await messagesIn(app, numbers, 1);
    await drained(app, input);
    expect([await bodiesIn(app, output), await bodiesIn(app, 'in.errors')]).toEqual([['other'], []]);
  });

  it('are waited for outside a transaction, so that a refusal by the broker fails the attempt', async () => {
    const provider = beforeCommits((await under.setUp())(), (bodies) => {
      if (bodies.includes('refused')) throw new Error('broker says no');
    });
    const bean = beanOn(input, (_body, ctx) => void ctx.send(output, 'refused'), { transaction: 'none' });
    const app = await startApp({ provider, beans: [bean] });
    await app.send(input, 'go');
    expect((await failureIn(app))?.error.message).toBe('broker says no');
  });

  it("are refused and logged when late, and never join the next message's transaction", async () => {
    const [secondRunning, tried] = [gate(), gate<Promise<string>[]>()];
    const { logger, lines } = recordLogs();
    const bean = beanOn(input, async (body, ctx) => {
      if (body === 'first') {
        const late = () => [ctx.send(output, 'late'), ctx.session.send(output, 'late'), app.send(output, 'late')];
        void secondRunning.opened.then(() => tried.open(late()));
        return;
      }
      secondRunning.open();
      await tried.opened;
      ctx.send(output, 'second');
    });
    const app = await startApp({ provider: (await under.setUp())(), beans: [bean], logger });
    await app.send(input, 'first', { id: 'first' });
    await app.send(input, 'second');
    expect(await messagesIn(app, output, 1)).toMatchObject([{ body: 'second' }]);
    // They have had no handler until now, so an unhandled rejection would already have failed the run.
    for (const send of await tried.opened) await expect(send).rejects.toMatchObject(withCode('TRANSACTION_ENDED'));
    expect(lines.filter((line) => line.target === 'out')).toMatchObject(Array(3).fill({ messageId: 'first' }));
  });

  it('join its transaction from a callback that has lost the async context', async () => {
    const [running, finish] = [gate<Context>(), gate()];
    const app = await start(async (_body, ctx) => {
      running.open(ctx);
      await finish.opened;
    });
    await (await running.opened).send(output, 1);
    expect(await bodiesIn(app, output)).toEqual([]);
    finish.open();
    expect(await messagesIn(app, output, 1)).toMatchObject([{ body: 1 }]);
  });

  it("join each message's own transaction through a Producer several services deep", async () => {
    @Service({ inject: [Producer] })
    class Mailer {
      constructor(readonly producer: Producer) {}
    }
    const all = gate();
    let running = 0;
    @Service({ inject: [Mailer] })
    class Billing {
      constructor(private readonly mailer: Mailer) {}
      async bill(n: number) {
        if (++running === 6) all.open();
        await all.opened;
        await this.mailer.producer.send(output, n);
      }
    }
    @MessageDriven(numbers, { inject: [Billing], concurrency: 6 })
    class Bill {
      constructor(private readonly billing: Billing) {}
      async onMessage(n: number) {
        await this.billing.bill(n);
        if (n % 2) throw new BusinessError('odd');
      }
    }
    const app = await startApp({ provider: (await under.setUp())(), beans: [Bill] });
    for (let n = 0; n < 6; n++) await app.send(numbers, n);
    await messagesIn(app, 'numbers.errors', 3);
    expect((await messagesIn(app, output, 3)).map(({ body }) => body).sort()).toEqual([0, 2, 4]);
  });

  it('keep their ids across attempts, and differ by target, position, subscription and replay', async () => {
    const news = topic('news');
    const runs: Record<string, string[][]> = { a: [], b: [] };
    const beans = Object.entries(runs).map(([subscription, ids]) => {
      const handle = async (_body: unknown, { send }: Context) => {
        if (ids.length === 1) await send(queue('other'), 'shifts no id');
        ids.push([await send(output, 1), await send(output, 1), await send(numbers, 1)]);
        throw new Error('no');
      };
      return beanOn(news, handle, { subscription });
    });
    const app = await startApp({ provider: (await under.setUp())(), beans });
    await app.send(news, 1);
    await messagesIn(app, 'news.a.errors', 1);
    await app.admin.replay('news.a.errors');
    await eventually(() => expect([runs.a?.length, runs.b?.length]).toEqual([6, 3]));
    const [first, , , replayed] = runs.a ?? [];
    expect(runs.a).toEqual([first, first, first, replayed, replayed, replayed]);
    expect(new Set([first, replayed, runs.b?.[0]].flat()).size).toBe(9);
  });
});
