import { setTimeout } from 'node:timers/promises';
import { BusinessError, bridge, MessageDriven } from 'beanpost';
import { replier, TestFailure } from 'beanpost/testing';
import { describe, expect, it } from 'vitest';
import { gate } from '../support/wait.js';
import { bean, done, fail, prices, rejection, started, testApp, work } from './support.js';

const bug = new TypeError('total is not a function');

describe('an unexpected error', () => {
  it.each(['settled', 'advance'])('fails %s once, with the error itself as the cause', async (way) => {
    const app = await started({ beans: [bean(work, fail(bug))] });
    await app.send(work, 'a', { id: 'm1' });
    const failure = await rejection(way === 'settled' ? app.settled() : app.advance('1h'));
    expect(failure).toBeInstanceOf(TestFailure);
    expect(failure.message).toContain('Bean Worker failed on message m1 of "work": TypeError: total is not a function');
    expect(failure.cause).toBe(bug);
    expect(app.errors()).toEqual([bug]);
    await app.settled();
  });

  it('fails the request that would wait for its retry', async () => {
    const app = await started({ beans: [bean(prices, fail(bug))] });
    expect((await rejection(app.request(prices, 'tea'))).cause).toBe(bug);
  });

  it('fails stop if nothing has reported it, and the app stops all the same', async () => {
    const entered = gate();
    const handle = async () => {
      entered.open();
      await setTimeout(10);
      throw bug;
    };
    const app = await started({ beans: [bean(work, handle)] });
    await app.send(work, 'a');
    await entered.opened;
    expect((await rejection(app.stop())).cause).toBe(bug);
    await expect(app.send(work, 'b')).rejects.toMatchObject({ code: 'NOT_RUNNING' });
  });

  it.each([
    [
      'a batch whose halves succeed',
      { beans: [bean(work, (all) => (all.length > 1 ? fail(bug)() : undefined), { batch: {} })] },
    ],
    ['a last attempt', { beans: [bean(work, fail(bug), { redelivery: { attempts: 1 } })] }],
    ['an interceptor', { beans: [bean(work, () => {})], interceptors: [() => fail(bug)] }],
    ["a bridge's transform", { bridges: [bridge({ from: work, to: done, transform: fail(bug) })] }],
  ])('is seen in %s', async (_, options) => {
    const app = await started(options);
    await Promise.all([app.send(work, 'a'), app.send(work, 'b')]);
    expect((await rejection(app.settled())).cause).toBe(bug);
  });

  it.each([{}, { acknowledge: 'client' }, { transacted: true }])(
    'is seen in the listener of a session with %o',
    async (options) => {
      const app = await started();
      (await app.createSession(options).createConsumer(work)).listen(fail(bug));
      await app.send(work, 'a');
      expect((await rejection(app.settled())).cause).toBe(bug);
    },
  );

  it('may be a reply or a send that does not fit its schema, or a value that is no error', async () => {
    const app = await started({
      beans: [bean(work, (_, ctx) => void ctx.send(done, 5)), replier(prices, () => 'free'), bean(done, fail(null))],
    });
    await expect(app.request(prices, 'tea')).rejects.toThrow('Bean replier(prices) failed');
    await app.send(work, 'a');
    expect((await rejection(app.settled())).cause).toMatchObject({ code: 'INVALID_BODY' });
    await app.send(done, 'a');
    await expect(app.settled()).rejects.toThrow('null was thrown');
  });

  it('may be in the constructor of a further instance', async () => {
    let made = 0;
    class Fragile {
      constructor() {
        if (++made === 2) throw bug;
      }
      onMessage() {}
    }
    const app = await started({ beans: [MessageDriven(work, { concurrency: 2 })(Fragile)] });
    await Promise.all([app.send(work, 'a'), app.send(work, 'b')]);
    expect((await rejection(app.settled())).cause).toBe(bug);
  });

  it('may be a send that comes after its handler has returned', async () => {
    const late = gate();
    const app = await started({ beans: [bean(work, (x, ctx) => void late.opened.then(() => void ctx.send(done, x)))] });
    await app.send(work, 'a');
    await app.settled();
    late.open();
    await expect(app.settled()).rejects.toThrow(/A send to "done" failed: .*after its transaction had ended/);
  });
});

describe('an expected error', () => {
  it.each([undefined, 'not a func', /^total/g, TypeError, bug])('is allowed by %s', async (match) => {
    const app = (await started({ beans: [bean(work, fail(bug))] })).allowErrors(match);
    await app.send(work, 'a');
    await app.advance('3s');
    expect(app.errors()).toEqual([bug, bug, bug]);
  });

  it('does not cover other errors', async () => {
    const app = await started({ beans: [bean(work, fail(bug))] });
    app.allowErrors('other').allowErrors(/other/).allowErrors(RangeError).allowErrors(new Error('other'));
    await app.send(work, 'a');
    expect((await rejection(app.settled())).cause).toBe(bug);
    expect(() => app.allowErrors(() => true)).toThrow('it takes text');
  });

  it('covers what it causes in a requester', async () => {
    const once = { redelivery: { attempts: 1 } };
    const app = await started({
      beans: [bean(work, (x, ctx) => ctx.request(prices, x), once), replier(prices, fail(bug), once)],
    });
    app.allowErrors('total is not');
    await app.send(work, 'a');
    await app.settled();
    expect(app.errors()).toMatchObject([bug, { code: 'REQUEST_FAILED' }]);
  });

  it('needs no word if it is a BusinessError or a rollback that was asked for', async () => {
    const app = await started({
      beans: [bean(prices, fail(new BusinessError('no'))), bean(work, (_, ctx) => ctx.setRollbackOnly())],
    });
    await expect(app.request(prices, 'tea')).rejects.toBeInstanceOf(BusinessError);
    await app.send(work, 'a');
    await app.advance('1h');
    expect([app.parked(prices).length, app.parked(work).length, app.errors()]).toEqual([1, 1, []]);
  });
});

describe('a fault', () => {
  const forward = () => ({ beans: [bean(work, (item, ctx) => void ctx.send(done, item))] });
  const cases = ['send', 'deliver', 'onMessage', 'acknowledge'].flatMap((point) => [
    [point, 'throw'],
    [point, 'drop'],
  ]);

  it.each(cases)('at %s, by a %s, is expected, and the message is handled once', async (point, action) => {
    const app = await started(forward());
    const fault = app.faults.inject(point, action, { destination: point === 'send' ? done : work });
    await app.send(work, 'a');
    await (point === 'deliver' ? app.settled() : app.advance('1m'));
    expect([fault.count, app.sent(done)]).toEqual([1, ['a']]);
  });

  it('may throw an error of its own', async () => {
    const app = await started(forward());
    app.faults.inject('onMessage', 'throw', { error: bug, times: 2 });
    await app.send(work, 'a');
    await app.advance('3s');
    expect([app.errors(), app.sent(done)]).toEqual([[bug, bug], ['a']]);
  });

  it('that pauses keeps the app unsettled, and can end by the clock', async () => {
    const app = await started(forward());
    const fault = app.faults.inject('deliver', 'pause', { duration: '1m' });
    await app.send(work, 'a');
    await fault.reached;
    await expect(app.settled({ timeout: 20 })).rejects.toThrow('A fault is pausing "deliver"');
    await app.advance('1m');
    expect(app.sent(done)).toEqual(['a']);
  });

  it('can fail the start', async () => {
    const app = testApp(forward());
    app.faults.inject('connect', 'throw');
    await expect(app.start()).rejects.toMatchObject({ code: 'CONNECTION_FAILED' });
  });
});
