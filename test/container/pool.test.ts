import {
  type BeanSettings,
  BusinessError,
  type Context,
  createApp,
  type Interceptor,
  MessageDriven,
  queue,
} from 'beanpost';
import { describe, expect, it, onTestFinished } from 'vitest';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { eventually, gate } from '../support/wait.js';
import { beanOn, fail, range } from './support.js';

const jobs = queue('jobs');

/** A bean that numbers its instances from 1, and records their lives. */
function counted(settings: BeanSettings, handle: (body: unknown, ctx: Context, instance: number) => unknown) {
  const life = { made: 0, destroyed: [] as number[], canBeMade: true };
  @MessageDriven(jobs, settings)
  class Counted {
    readonly number = life.canBeMade ? ++life.made : fail(new Error('no connection'));
    onMessage(body: unknown, ctx: Context) {
      return handle(body, ctx, this.number);
    }
    preDestroy() {
      life.destroyed.push(this.number);
    }
  }
  return { Counted, life };
}

describe('the pool of instances', () => {
  it('stays at one instance while messages come one at a time', async () => {
    const { Counted, life } = counted({ concurrency: 8 }, () => {});
    const app = await startApp({ beans: [Counted] });
    for (const n of range(5)) await app.request(jobs, n);
    expect(life.made).toBe(1);
  });

  it('grows to its concurrency and no further, each instance with one message and a session of its own', async () => {
    const finish = gate();
    const busy = new Set<number>();
    const owners = new Map<unknown, number>();
    const { Counted, life } = counted({ concurrency: 4, redelivery: { attempts: 1 } }, async (_, ctx, instance) => {
      if (busy.has(instance) || (owners.get(ctx.session) ?? instance) !== instance) fail();
      busy.add(instance);
      owners.set(ctx.session, instance);
      await finish.opened;
      busy.delete(instance);
    });
    const app = await startApp({ beans: [Counted] });
    await Promise.all(range(50).map((n) => app.send(jobs, n)));
    await eventually(() => expect(busy.size).toBe(4));
    finish.open();
    await drained(app, jobs);
    await messagesIn(app, 'jobs.errors', 0);
    expect([life.made, owners.size]).toEqual([4, 4]);
    await app.stop();
    expect(life.destroyed.sort()).toEqual([1, 2, 3, 4]);
  });

  it.each([
    ['replaces an instance after a system error', () => fail(), 2],
    ['keeps an instance after a BusinessError', () => fail(new BusinessError('no')), 1],
    ['keeps an instance after setRollbackOnly', (ctx: Context) => ctx.setRollbackOnly(), 1],
  ])('%s', async (_, misbehave, next) => {
    const { Counted, life } = counted({ redelivery: { attempts: 1 } }, (body, ctx, instance) =>
      body === 'bad' ? misbehave(ctx) : instance,
    );
    const app = await startApp({ beans: [Counted] });
    await app.send(jobs, 'bad');
    await messagesIn(app, 'jobs.errors', 1);
    expect(await app.request(jobs, 'good')).toBe(next);
    expect(life.destroyed).toEqual(next === 1 ? [] : [1]);
  });

  it('charges a message nothing while no instance can be made, and recovers', async () => {
    const { lines, logger } = recordLogs();
    const { Counted, life } = counted({ redelivery: { attempts: 1 } }, (body, ctx) =>
      body === 'bad' ? fail() : ctx.message.deliveryCount,
    );
    const app = await startApp({ beans: [Counted], logger });
    life.canBeMade = false;
    await app.send(jobs, 'bad');
    const answer = app.request(jobs, 'good');
    const setbacks = () => lines.filter(({ msg }) => String(msg).includes('could not make an instance'));
    await eventually(() => expect(setbacks().length).toBeGreaterThan(1));
    expect(setbacks()[0]).toMatchObject({ bean: 'Counted', error: { message: 'no connection' } });
    life.canBeMade = true;
    expect(await answer).toBe(1);
  });

  it('goes on working with the instances it has while it cannot grow', async () => {
    const { Counted, life } = counted({ concurrency: 4 }, () => new Promise(setImmediate));
    const app = await startApp({ beans: [Counted] });
    life.canBeMade = false;
    await Promise.all(range(200).map((n) => app.send(jobs, n)));
    await drained(app, jobs);
    expect(life.made).toBe(1);
  });

  it('logs a preDestroy that throws, and still stops', async () => {
    const { lines, logger } = recordLogs();
    @MessageDriven(jobs)
    class Messy {
      onMessage() {}
      preDestroy() {
        fail();
      }
    }
    const app = await startApp({ beans: [Messy], logger });
    expect(await app.stop()).toEqual({ unfinished: [] });
    expect(lines).toContainEqual(expect.objectContaining({ bean: 'Messy', msg: 'preDestroy of Messy failed' }));
  });
});

describe('setConcurrency', () => {
  it('raises the limit at once, and lowers it without interrupting a handler', async () => {
    const finish = gate();
    const overlaps: number[] = [];
    let running = 0;
    const { Counted, life } = counted({}, async (_, ctx) => {
      overlaps.push(++running);
      await finish.opened;
      ctx.signal.throwIfAborted();
      running--;
    });
    const app = await startApp({ beans: [Counted] });
    await Promise.all(range(6).map((n) => app.send(jobs, n)));
    app.setConcurrency(Counted, 3);
    await eventually(() => expect(running).toBe(3));
    app.setConcurrency(Counted, 1);
    expect(life.destroyed).toEqual([]);
    finish.open();
    await drained(app, jobs);
    expect(overlaps).toEqual([1, 2, 3, 1, 1, 1]);
    expect(await app.admin.beans()).toMatchObject([{ concurrency: 1, instances: 1 }]);
    expect(life.destroyed).toHaveLength(2);
  });

  it('refuses an impossible number, and a class that is not in the app', async () => {
    const { Counted } = counted({}, () => {});
    const app = await startApp({ beans: [Counted] });
    const stranger = beanOn(jobs, {}, () => {});
    expect(() => app.setConcurrency(Counted, 0)).toThrow(/Bean Counted: option "concurrency" must be.*not 0/);
    expect(() => app.setConcurrency(stranger, 2)).toThrow(/Worker is not one of this app's bean classes: Counted/);
  });
});

describe('interceptors', () => {
  it("are composed once per bean, the app's outside the bean's and the first outermost", async () => {
    const composed: unknown[] = [];
    const tag =
      (name: string): Interceptor =>
      (next, bean) => {
        composed.push(bean);
        return async (body, ctx) => `${name}(${await next(body, ctx)})`;
      };
    const bean = beanOn(jobs, { concurrency: 3, interceptors: [tag('c'), tag('d')] }, (body) => body);
    const app = await startApp({ beans: [bean], interceptors: [tag('a'), tag('b')] });
    const answers = await Promise.all(range(3).map((n) => app.request(jobs, n)));
    expect(answers).toEqual(range(3).map((n) => `a(b(c(d(${n}))))`));
    expect(composed).toEqual(Array(4).fill({ name: 'Worker', destination: 'jobs' }));
  });

  it("run inside the message's transaction", async () => {
    const audit = queue('audit');
    const record: Interceptor = (next) => (body, ctx) => {
      ctx.send(audit, body);
      return next(body, ctx);
    };
    const bean = beanOn(jobs, { interceptors: [record] }, (body) => body === 'bad' && fail(new BusinessError('no')));
    const app = await startApp({ beans: [bean] });
    await Promise.allSettled([app.request(jobs, 'bad'), app.request(jobs, 'good')]);
    expect(await messagesIn(app, audit, 1)).toMatchObject([{ body: 'good' }]);
  });

  it('can pass on a body and a context of their own', async () => {
    const { logger } = recordLogs();
    const replace: Interceptor = (next) => (_, ctx) => next('changed', Object.create(ctx, { log: { value: logger } }));
    const bean = beanOn(jobs, { interceptors: [replace] }, (body, ctx) => [body, ctx.log === logger, ctx.message.body]);
    const app = await startApp({ beans: [bean] });
    expect(await app.request(jobs, 'original')).toEqual(['changed', true, 'original']);
  });
});

describe('a message that the broker takes back while its instance is being made', () => {
  it('is not run on that instance, beside its next delivery', async () => {
    const [asked, ready] = [gate(), gate()];
    const runs: unknown[] = [];
    let made = 0;
    @MessageDriven(jobs, { concurrency: 4 })
    class SlowToStart {
      postConstruct() {
        if (++made !== 2) return undefined;
        asked.open();
        return ready.opened;
      }
      async onMessage(body: unknown, { message }: Context) {
        runs.push([body, message.deliveryCount]);
        await ready.opened;
      }
    }
    const app = createApp({ provider: 'memory:', logger: false, beans: [SlowToStart] });
    onTestFinished(async () => void (await app.stop({ timeout: 0 })));
    const { faults } = app;
    await app.start();
    for (const body of ['running', 'waiting']) await app.send(jobs, body);
    await asked.opened;
    faults.inject('send', 'drop');
    await app.send(queue('other'), 'cuts the connection');
    await eventually(() => expect(runs).toContainEqual(['waiting', 2]));
    ready.open();
    await drained(app, jobs);
    await app.stop();
    expect(runs).not.toContainEqual(['waiting', 1]);
  });
});
