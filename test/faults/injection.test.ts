import { BusinessError, createApp, type FaultOptions, type Provider, queue, topic } from 'beanpost';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { parseFaults } from '../../src/core/faults/fault-text.js';
import { Faults } from '../../src/core/faults.js';
import { withFaults } from '../../src/provider/faulty/faulty-provider.js';
import { beanOn, inMemory, range, rejectionOf, wrap } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { testEnvironment } from '../support/providers.js';
import { eventually } from '../support/wait.js';
import { faultyApp, startFaultyApp } from './support.js';

const jobs = queue('jobs');
const other = queue('other');

function setVariable(text: string) {
  vi.stubEnv('BEANPOST_FAULTS', text);
  onTestFinished(() => void vi.unstubAllEnvs());
}

describe('a trigger', () => {
  /** The calls, from 1, that fail. */
  async function failing(options: FaultOptions, calls = 6) {
    const { app, faults } = await startFaultyApp();
    const fault = faults.inject('send', 'throw', options);
    const failed: number[] = [];
    for (const n of range(calls)) await app.send(jobs, n).catch(() => failed.push(n + 1));
    expect(fault.count).toBe(failed.length);
    await messagesIn(app, jobs, calls - failed.length);
    return failed;
  }

  it.each([
    [{}, [1]],
    [{ nth: 3 }, [3]],
    [{ nth: 2, times: 3 }, [2, 3, 4]],
    [{ nth: 5, times: Number.POSITIVE_INFINITY }, [5, 6]],
    [{ chance: 1 }, [1, 2, 3, 4, 5, 6]],
    [{ chance: 1, times: 2 }, [1, 2]],
    [{ chance: 0 }, []],
    [{ destination: other }, []],
    [{ destination: 'jobs' }, [1]],
  ])('of %o fires on the calls %o', async (options, calls) => {
    expect(await failing(options)).toEqual(calls);
  });

  it('by chance picks the same calls for the same seed, about as often as it says', async () => {
    const first = await failing({ chance: 0.2, seed: 7 }, 500);
    expect(await failing({ chance: 0.2, seed: 7 }, 500)).toEqual(first);
    expect(await failing({ chance: 0.2, seed: 8 }, 500)).not.toEqual(first);
    expect(Math.abs(first.length - 100)).toBeLessThan(30);
  });

  it('counts a call on which another fault fires', async () => {
    const { app, faults } = await startFaultyApp();
    for (const nth of [1, 2]) faults.inject('send', 'throw', { nth });
    const outcomes: unknown[] = [];
    for (const n of range(3))
      outcomes.push(
        await app.send(jobs, n).then(
          () => 'sent',
          ({ code }) => code,
        ),
      );
    expect(outcomes).toEqual(['NOT_SENT', 'NOT_SENT', 'sent']);
  });

  it.each(['deliver', 'onMessage', 'acknowledge'] as const)(
    'at %s knows a subscription by its topic too',
    async (point) => {
      const news = topic('news');
      const { app, faults } = await startFaultyApp({
        beans: [beanOn(news, { subscription: 'mail', redelivery: { delay: 1 } }, () => {})],
      });
      const both = [news, 'news.mail'].map((destination) => faults.inject(point, 'throw', { destination }));
      await app.send(news, 1);
      await drained(app, 'news.mail');
      expect(both.map(({ count }) => count)).toEqual([1, 1]);
    },
  );
});

describe('a pause', () => {
  it('holds an acknowledgement until it is released, and nothing else', async () => {
    const { logger, lines } = recordLogs('warn');
    const { app, faults } = await startFaultyApp({ logger, beans: [beanOn(jobs, {}, () => {})] });
    const fault = faults.inject('acknowledge', 'pause', { nth: 2 });
    for (const n of range(3)) await app.send(jobs, n);
    await fault.reached;
    await eventually(async () => expect(await app.admin.stats(jobs)).toMatchObject({ current: 0, pending: 1 }));
    expect(fault).toMatchObject({ count: 1, paused: 1 });
    expect(lines).toMatchObject([
      { msg: 'fault injected', point: 'acknowledge', action: 'pause', call: 2, destination: 'jobs' },
    ]);
    fault.release();
    await drained(app, jobs);
    expect(fault.paused).toBe(0);
  });

  it('of a send lets no later one to that destination overtake it', async () => {
    const { app, faults } = await startFaultyApp({
      beans: [beanOn(other, {}, (n, ctx) => void ctx.send(jobs, n))],
      destinations: [jobs],
    });
    const fault = faults.inject('send', 'pause', { destination: jobs });
    for (const n of range(3)) await app.send(other, n);
    await eventually(async () => expect(await app.admin.stats(other)).toMatchObject({ current: 0, pending: 3 }));
    await messagesIn(app, jobs, 0);
    fault.remove();
    expect((await messagesIn(app, jobs, 3)).map(({ body }) => body)).toEqual([0, 1, 2]);
  });

  it('of a delivery stalls its consumer, and costs no attempt', async () => {
    const seen: unknown[] = [];
    const bean = beanOn(jobs, { concurrency: 2 }, (n, { message }) => void seen.push([n, message.deliveryCount]));
    const { app, faults } = await startFaultyApp({ beans: [bean] });
    const fault = faults.inject('deliver', 'pause');
    for (const n of range(2)) await app.send(jobs, n);
    await fault.reached;
    expect(seen).toEqual([]);
    fault.release();
    await drained(app, jobs);
    expect(seen).toEqual([
      [0, 1],
      [1, 1],
    ]);
  });

  it('of a handler runs into its timeout, after which the handler is not called', async () => {
    const handle = vi.fn();
    const { app, faults } = await startFaultyApp({
      beans: [beanOn(jobs, { timeout: 5, redelivery: { attempts: 1 } }, handle)],
    });
    faults.inject('onMessage', 'pause');
    await app.send(jobs, 1);
    expect(await messagesIn(app, 'jobs.errors', 1)).toMatchObject([
      { failure: { error: { code: 'HANDLER_TIMEOUT' } } },
    ]);
    await app.stop();
    expect(handle).not.toHaveBeenCalled();
  });

  it.each(['connect', 'send', 'deliver', 'onMessage', 'acknowledge'] as const)(
    'at %s ends when the app stops',
    async (point) => {
      const { app, faults } = faultyApp({ beans: [beanOn(jobs, {}, () => {})] });
      const fault = faults.inject(point, 'pause', { times: Number.POSITIVE_INFINITY });
      const working = app
        .start()
        .then(() => app.send(jobs, 1))
        .catch(({ code }) => code);
      await fault.reached;
      expect(await app.stop({ timeout: '1h' })).toEqual({ unfinished: [] });
      expect((await working) === 'STOPPED').toBe(point === 'connect');
      expect(fault).toMatchObject({ count: 1, paused: 0 });
    },
  );
});

describe('a throw', () => {
  it('can be an error of your own', async () => {
    const { app, faults } = await startFaultyApp({ beans: [beanOn(jobs, {}, () => {})] });
    faults.inject('onMessage', 'throw', { error: new BusinessError('out of stock') });
    await app.send(jobs, 1);
    expect(await messagesIn(app, 'jobs.errors', 1)).toMatchObject([
      { failure: { reason: 'business', error: { message: 'out of stock' } } },
    ]);
  });

  it('at deliver charges no attempt', async () => {
    const counts: number[] = [];
    const bean = beanOn(
      jobs,
      { redelivery: { attempts: 1 } },
      (_, { message }) => void counts.push(message.deliveryCount),
    );
    const { app, faults } = await startFaultyApp({ beans: [bean] });
    const fault = faults.inject('deliver', 'throw', { times: 3 });
    await app.send(jobs, 1);
    await drained(app, jobs);
    expect([fault.count, counts]).toEqual([3, [1]]);
  });
});

describe('a drop with no connection to cut', () => {
  it('aborts the handler, whose sends never leave, and brings the message again uncharged', async () => {
    const bean = beanOn(jobs, { redelivery: { attempts: 1 } }, async (_, { message, send, signal }) => {
      send(other, message.redelivered);
      if (!message.redelivered && !signal.aborted)
        await new Promise((resolve) => signal.addEventListener('abort', resolve));
    });
    const { app, faults } = await startFaultyApp({ beans: [bean], destinations: [other] });
    faults.inject('onMessage', 'drop');
    await app.send(jobs, 1);
    await drained(app, jobs);
    expect(await messagesIn(app, other, 1)).toMatchObject([{ body: true }]);
  });
});

describe('the handle', () => {
  it('stops its fault when it is removed, and tells whoever awaits it', async () => {
    const { app, faults } = await startFaultyApp();
    const fault = faults.inject('send', 'throw', { nth: 2 });
    await app.send(jobs, 1);
    faults.clear();
    await app.send(jobs, 2);
    expect(faults.all).toEqual([]);
    await expect(fault.reached).rejects.toThrow('"send:throw nth=2" ended without having fired. Calls that it saw: 1.');
  });

  it('rejects at the stop if it was never reached', async () => {
    const { app, faults } = await startFaultyApp();
    const { reached } = faults.inject('prepare', 'throw');
    await app.stop();
    await expect(reached).rejects.toMatchObject({ code: 'STOPPED' });
  });
});

describe('an app', () => {
  it('with no faults uses its provider as it is, and refuses a late injection', async () => {
    setVariable(' ; ');
    const provider = await inMemory();
    const app = await startApp({ provider });
    expect(Reflect.get(app, 'runtime').links.main.provider).toBe(provider);
    expect(() => app.faults.inject('send', 'throw')).toThrow('Take its faults before start()');
  });

  it('has the points on each of its providers', async () => {
    const far = queue('far', { provider: await inMemory() });
    const { app, faults } = await startFaultyApp();
    await app.send(far, 1);
    faults.inject('send', 'throw');
    await expect(app.send(far, 2)).rejects.toMatchObject({ code: 'NOT_SENT' });
    await messagesIn(app, far, 1);
  });

  it("passes a provider's other members and arguments through", async () => {
    const commit = vi.fn(async () => {});
    const own = Object.assign(wrap(await inMemory(), { commit }), {
      itself() {
        return this;
      },
    });
    const environment = testEnvironment();
    const wrapped = withFaults(own, Faults.attach(new Faults(), environment), environment) as typeof own;
    expect(wrapped.itself()).toBe(own);
    expect(wrapped.prefill).toBeUndefined();
    const commitment = [[], [], 1, undefined, 'more'] as unknown as Parameters<Provider['commit']>;
    await wrapped.commit(...commitment);
    expect(commit).toHaveBeenCalledWith(...commitment);
  });

  it.each([
    [['sned', 'throw'], 'there is no point "sned" (did you mean "send"?)'],
    [['send', 'explode'], 'there is no action "explode" (known: throw, drop, pause, kill)'],
    [['send', 'throw', { nth: 0 }], 'option "nth" must be a whole number of 1 or more, not 0'],
    [['send', 'throw', { chance: 10 }], 'option "chance" must be a number from 0 to 1, not 10'],
    [['send', 'throw', { seed: 1 }], 'option "seed" is only for a fault with a "chance"'],
    [['send', 'throw', { duration: 1 }], 'option "duration" is only for the action "pause"'],
    [['send', 'drop', { error: new Error() }], 'option "error" is only for the action "throw"'],
    [['commit', 'throw', { destination: jobs }], 'option "destination" is only for the points send, deliver'],
  ])('refuses to inject %j', (given, message) => {
    expect(() => new Faults().inject(...(given as Parameters<Faults['inject']>))).toThrow(`inject(): ${message}`);
  });
});

describe('BEANPOST_FAULTS', () => {
  it.each([
    'acknowledge:kill nth=3; send:pause chance=0.5 seed=7 times=Infinity duration=2s destination=Jobs.a',
    ' ACKNOWLEDGE : Kill , NTH = 3 ;;\n Send:PAUSE,chance=.5,Seed=7,times=infinity,duration=2000,destination=Jobs.a;, ',
  ])('reads %j', (text) => {
    expect(parseFaults(text)).toEqual([
      { point: 'acknowledge', action: 'kill', nth: 3 },
      {
        point: 'send',
        action: 'pause',
        nth: 1,
        chance: 0.5,
        seed: 7,
        times: Number.POSITIVE_INFINITY,
        duration: 2000,
        destination: 'Jobs.a',
      },
    ]);
  });

  it.each([
    ['send', 'cannot read "send". Write point:action'],
    ['send:', 'cannot read "send:"'],
    ['nth=2 send:throw', 'cannot read "nth=2"'],
    ['send:throw nth=', 'cannot read "nth="'],
    ['send:throw nth=1 nth=2', 'option "nth" twice'],
    ['send:throw nht=2', 'did you mean "nth"?'],
    ['send:throw nth=two', 'in send:throw: option "nth" must be a whole number'],
    ['send:throw error=x', 'only to inject()'],
    ['ack:throw', 'there is no point "ack"'],
    ['send:pause', 'Give it an end, such as duration=2s'],
  ])('refuses %j at the start', async (text, message) => {
    setVariable(text);
    const error = await rejectionOf(createApp({ provider: 'memory:', logger: false }).start());
    expect(error).toMatchObject({ code: 'INVALID_OPTION', message: expect.stringMatching(/^BEANPOST_FAULTS/) });
    expect(error.message).toContain(message);
  });

  it('needs no code in the app, and is logged at the start', async () => {
    setVariable('send:throw nth=2');
    const { logger, lines } = recordLogs('warn');
    const app = await startApp({ logger });
    expect(lines).toMatchObject([
      { msg: expect.stringContaining('FAULT INJECTION IS ON'), faults: ['send:throw nth=2'] },
    ]);
    await app.send(jobs, 1);
    await expect(app.send(jobs, 2)).rejects.toMatchObject({ code: 'NOT_SENT' });
    expect(app.faults.all).toMatchObject([{ point: 'send', count: 1 }]);
  });
});
