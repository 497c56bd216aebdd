import { performance } from 'node:perf_hooks';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { systemClock } from '../../../src/core/clock.js';
import { temporaryName } from '../../../src/core/destination-spec.js';
import { acknowledge, idsOf, numbered, queueSpec, retry } from '../rig.js';
import { stores } from '../stores.js';
import { startBroker } from './broker-rig.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const work = queueSpec('work', { ordered: true });
const expired = queueSpec('work.expired');

describe.each(stores)('the built-in broker on the $name store', (store) => {
  it('keeps a delay, a retry and a time to live of 40 days to the millisecond, through a restart', async () => {
    const rig = await startBroker(store, work, expired);
    const end = rig.clock.now() + 40 * DAY;
    await rig.send(work, 'retried');
    await rig.settle(retry(await (await rig.read(work)).next(), 40 * DAY));
    await rig.send(work, 'delayed', { due: end });
    await rig.send(work, 'mortal', { expiration: end });
    await rig.advance(10 * DAY);
    await rig.restart();
    await rig.advance(30 * DAY - 1);
    expect(await rig.stats(work)).toMatchObject({ current: 1, pending: 2 });
    await rig.advance(1);
    expect(idsOf(await rig.available(await rig.read(work)))).toEqual(['retried', 'delayed']);
    expect(idsOf(await rig.browse(expired))).toEqual(['mortal']);
    expect(rig.clock.fired).toBeLessThan((3 * 40 * DAY) / MINUTE);
  });

  it('waits on, without spinning, when the wall clock is set back', async () => {
    const rig = await startBroker(store, work, expired);
    await rig.send(work, 'delayed', { due: rig.clock.now() + 1000 });
    await rig.send(work, 'mortal', { expiration: rig.clock.now() + 1000 });
    rig.clock.jump(-HOUR);
    await rig.advance(HOUR + 999);
    expect(await rig.stats(work)).toMatchObject({ current: 1, pending: 1 });
    expect(rig.clock.fired).toBeLessThan(200);
    await rig.advance(1);
    expect(idsOf(await rig.available(await rig.read(work)))).toEqual(['delayed']);
  });

  it('notices within a minute that the wall clock was set forward', async () => {
    const rig = await startBroker(store, work, expired);
    await rig.send(work, 'delayed', { due: rig.clock.now() + HOUR });
    await rig.send(work, 'later', { due: rig.clock.now() + 2 * HOUR });
    await rig.send(work, 'mortal', { expiration: rig.clock.now() + HOUR });
    rig.clock.jump(HOUR);
    await rig.advance(MINUTE);
    expect(idsOf(await rig.available(await rig.read(work)))).toEqual(['delayed']);
    expect(idsOf(await rig.browse(expired))).toEqual(['mortal']);
  });

  it('keeps a short delay that begins after the wall clock was set forward, past an older one', async () => {
    const rig = await startBroker(store, work);
    await rig.send(work, 'before', { due: rig.clock.now() + HOUR });
    rig.clock.jump(HOUR);
    await rig.send(work, 'after', { due: rig.clock.now() + 10 });
    await rig.advance(10);
    expect(idsOf(await rig.available(await rig.read(work), 2))).toEqual(['before', 'after']);
  });

  it('holds a unit behind its delayed head through a restart, while other units flow', async () => {
    const rig = await startBroker(store, work);
    await rig.send(work, 'a1', { unitOfOrder: 'a', due: rig.clock.now() + 1000 });
    await rig.send(work, 'a2', { unitOfOrder: 'a' });
    await rig.send(work, 'b1', { unitOfOrder: 'b' });
    await rig.restart();
    const reader = await rig.read(work);
    expect(idsOf(await rig.available(reader))).toEqual(['b1']);
    await rig.advance(1000);
    expect(idsOf(await rig.available(reader))).toEqual(['a1']);
  });

  it('expires delayed, blocked and non-persistent messages, but a running one only once it comes back', async () => {
    const rig = await startBroker(store, work, expired);
    const expiration = rig.clock.now() + 1000;
    await rig.send(work, ['running', 'blocked'], { unitOfOrder: 'a', expiration });
    await rig.send(work, 'survivor', { unitOfOrder: 'a' });
    await rig.send(work, 'delayed', { due: expiration + HOUR, expiration });
    await rig.send(work, 'volatile', { persistent: false, expiration });
    const reader = await rig.read(work);
    const running = await reader.next();
    await rig.advance(1000);
    expect(idsOf(await rig.browse(expired)).sort()).toEqual(['blocked', 'delayed', 'volatile']);
    expect(await rig.available(reader)).toEqual([]);
    await rig.settle(retry(running, HOUR));
    expect(idsOf(await rig.available(reader))).toEqual(['survivor']);
    expect((await rig.browse(expired)).at(-1)?.envelope).toMatchObject({ id: 'running', failure: { attempts: 1 } });
  });

  it('moves a large backlog that expired while it was closed exactly once, with no declaration', async () => {
    const rig = await startBroker(store, work);
    const ids = numbered('m', 5000);
    await rig.send(work, ids, { expiration: rig.clock.now() + 1000 });
    await rig.provider.close();
    rig.clock.advance(1000);
    await rig.open([]);
    await rig.reaches(work, { current: 0, pending: 0 });
    await rig.restart([]);
    expect(idsOf(await rig.browse(expired)).sort()).toEqual(ids.toSorted());
    expect(await rig.stats(work)).toMatchObject({ current: 0, pending: 0 });
  });

  it('logs each message that the log policy deletes, and drops an expired request quietly', async () => {
    const noisy = queueSpec('noisy', { expiresTo: 'log' });
    const rig = await startBroker(store, noisy, work);
    const expiration = rig.clock.now() + 1;
    await rig.send(noisy, 'a', { expiration });
    await rig.send(work, 'request', { expiration, replyTo: temporaryName() });
    await rig.advance(1);
    expect(rig.logged).toMatchObject([{ destination: 'noisy', messageId: 'a' }]);
    expect(await rig.stats(work)).toMatchObject({ current: 0, pending: 0 });
    expect(await rig.stats(expired)).toBeUndefined();
  });

  it('remembers an id for exactly its window', async () => {
    const rig = await startBroker(store, work);
    const totals = [];
    for (const wait of [0, HOUR - 1, 1]) {
      await rig.advance(wait);
      await rig.send(work, 'a', { deduplicate: true });
      totals.push((await rig.stats(work))?.total);
    }
    expect(totals).toEqual([1, 1, 2]);
  });

  it('has no timer and makes no call to the store while it idles for days', async () => {
    const rig = await startBroker(store, work);
    await rig.send(work, 'a', { expiration: rig.clock.now() + 30 * DAY, deduplicate: true });
    const reader = await rig.read(work);
    await rig.settle(acknowledge(await reader.next()));
    await rig.advance(MINUTE);
    const { calls } = rig.store;
    for (let poll = 0; poll < 1000; poll++) reader.consumer.next();
    expect(rig.clock.timers.size).toBe(0);
    await rig.advance(3 * DAY);
    expect(rig.store.calls).toBe(calls);
    reader.onWake = vi.fn();
    await rig.send(work, 'b');
    await rig.quiet();
    expect(reader.onWake).toHaveBeenCalledOnce();
  });

  it('leaves no timer when it closes with delayed, expiring and running messages', async () => {
    const rig = await startBroker(store, work);
    await rig.send(work, 'running', { expiration: rig.clock.now() + DAY });
    await rig.send(work, 'delayed', { due: rig.clock.now() + DAY });
    await (await rig.read(work)).next();
    const sending = rig.send(work, 'last', { due: rig.clock.now() + 1 });
    await Promise.all([rig.provider.close(), sending]);
    expect(rig.clock.timers.size).toBe(0);
  });
});

describe('the system clock', () => {
  it('does not fire a timer that is too long for Node at once', async () => {
    const callback = vi.fn();
    const timer = systemClock.after(2 ** 31 + 1000, callback);
    onTestFinished(() => timer.cancel());
    await new Promise<void>((resolve) => systemClock.after(5, resolve));
    expect(callback).not.toHaveBeenCalled();
  });

  it('fires a timer of 60 days once, on time, whatever the wall clock does', () => {
    vi.useFakeTimers();
    const start = Date.now();
    let jump = 0;
    vi.spyOn(performance, 'now').mockImplementation(() => Date.now() - jump - start);
    onTestFinished(() => void vi.restoreAllMocks().useRealTimers());
    const callback = vi.fn();
    systemClock.after(60 * DAY, callback);
    jump = HOUR;
    vi.setSystemTime(start + jump);
    vi.advanceTimersByTime(60 * DAY - 1);
    expect(callback).not.toHaveBeenCalled();
    vi.advanceTimersByTime(1);
    expect(callback).toHaveBeenCalledOnce();
    expect(vi.getTimerCount()).toBe(0);
  });
});
