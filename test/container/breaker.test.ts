import { setTimeout } from 'node:timers/promises';
import { type Alert, type App, type BeanSettings, BusinessError, type Destination, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { runProgram } from '../crash/program.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { fileProvider, memoryProvider, providers, rabbitMqProviders } from '../support/providers.js';
import { holdWallClock } from '../support/time.js';
import { eventually } from '../support/wait.js';
import { beanOn, fail, range } from './support.js';

const work = queue('work');
const ordered = queue('work', { unitOfOrder: (n) => `unit ${Number(n) % 10}` });
const breaker = { failures: 5, delay: 5, maxDelay: 20 };
const redelivery = { attempts: 4, delay: 100, maxDelay: 100 };
/** A suspension ends by itself after twice the longest delay with no delivery, which a busy machine must not reach. */
const lasting = { redelivery: { ...redelivery, maxDelay: '1m' } } as const;
const never = { ...breaker, delay: '1h', maxDelay: '1h' } as const;

const sendAll = (app: App, to: Destination, bodies: number[]) =>
  app.transaction(({ send }) => bodies.map((n) => send(to, n)));
const statusOf = async (app: App) => (await app.admin.beans())[0] ?? fail();
const inState = (app: App, state: string) => eventually(async () => expect((await statusOf(app)).state).toBe(state));
const sorted = (numbers: unknown[]) => (numbers as number[]).toSorted((a, b) => a - b);

/** A bean whose dependency is down, until told otherwise. Negative numbers always fail. */
function patient(settings: BeanSettings = {}, destination: Destination = work, failSlowly?: () => Promise<unknown>) {
  const world = { isDown: true, failures: 0, handled: [] as number[] };
  const bean = beanOn(destination, { breaker, redelivery, ...settings }, async (body) => {
    const numbers = [body].flat() as number[];
    if (!world.isDown && numbers.every((n) => n >= 0)) return void world.handled.push(...numbers);
    world.failures++;
    await failSlowly?.();
    throw new Error('down');
  });
  const failed = (count: number) => eventually(() => expect(world.failures).toBeGreaterThan(count));
  const handled = (all: number[]) => eventually(() => expect(sorted(world.handled)).toEqual(all));
  return { world, bean, failed, handled };
}

describe.each(providers)('a long outage on $name', (under) => {
  it.each<[string, BeanSettings, Destination]>([
    ['one at a time', {}, work],
    ['at high concurrency', { concurrency: 50 }, work],
    ['in batches', { batch: { size: 8, wait: 1 } }, work],
    ['in units of order', { concurrency: 4 }, ordered],
  ])('parks nothing, %s', async (_, settings, destination) => {
    const { world, bean, failed, handled } = patient({ ...lasting, ...settings }, destination);
    const app = await startApp({ provider: (await under.setUp())(), beans: [bean] });
    // Otherwise a slow commit could bring the first failures back before a fifth message had been tried.
    const releaseClock = holdWallClock();
    await sendAll(app, destination, range(30));
    await inState(app, 'suspended');
    releaseClock();
    await failed(world.failures + (destination === ordered ? 15 : 45));
    world.isDown = false;
    await handled(range(30));
    await drained(app, destination);
    expect(await statusOf(app)).toMatchObject({ state: 'running', parked: 0 });
    if (destination === ordered) expect(world.handled.filter((n) => n % 10 === 3)).toEqual([3, 13, 23]);
  });

  it('is not made of a few bad messages, which are parked', async () => {
    const alerts: Alert[] = [];
    const { world, bean, handled } = patient();
    world.isDown = false;
    const app = await startApp({ provider: (await under.setUp())(), beans: [bean], onAlert: (a) => alerts.push(a) });
    await sendAll(app, work, [-1, -2, -3, -4, 0, 1]);
    await handled([0, 1]);
    await eventually(async () => expect((await statusOf(app)).parked).toBe(4));
    expect(world.failures).toBe(16);
    expect(alerts.map(({ type }) => type)).not.toContain('suspended');
  });

  it('ends when probes get past a run of bad messages, which are then parked', async () => {
    const { world, bean, handled } = patient(lasting);
    world.isDown = false;
    const app = await startApp({ provider: (await under.setUp())(), beans: [bean] });
    await sendAll(app, work, [...range(130).map((n) => -1 - n), 0, 1, 2]);
    await handled([0, 1, 2]);
    await eventually(async () => expect(await statusOf(app)).toMatchObject({ state: 'running', parked: 130 }));
  });
});

describe('the breaker', () => {
  it('gives every message a turn, however long it is open, and charges none', async () => {
    const { world, bean, failed, handled } = patient({ ...lasting, breaker: { ...breaker, delay: 1, maxDelay: 1 } });
    const app = await startApp({ beans: [bean] });
    await sendAll(app, work, [-1, -2, -3, -4, -5, 0]);
    await failed(6 * redelivery.attempts * 2);
    expect((await statusOf(app)).parked).toBe(0);
    world.isDown = false;
    await handled([0]);
  });

  it('takes timeouts for an outage', async () => {
    const settings = { ...lasting, timeout: 10, concurrency: 5 };
    const { world, bean, failed, handled } = patient(settings, work, () => new Promise(() => {}));
    const app = await startApp({ beans: [bean] });
    await sendAll(app, work, range(10));
    await failed(30);
    world.isDown = false;
    await handled(range(10));
    expect((await statusOf(app)).parked).toBe(0);
  });

  it('parks nothing when failing takes longer than the wait for a retry', async () => {
    const settings = { redelivery: { attempts: 4, delay: 1, maxDelay: 1 } };
    const { world, bean, failed, handled } = patient(settings, work, () => setTimeout(15));
    const app = await startApp({ beans: [bean] });
    await sendAll(app, work, range(20));
    await failed(30);
    world.isDown = false;
    await handled(range(20));
    expect((await statusOf(app)).parked).toBe(0);
  });

  it('is not held open by bad messages that fail slowly', async () => {
    const { world, bean, handled } = patient({}, work, () => setTimeout(30));
    world.isDown = false;
    const app = await startApp({ beans: [bean] });
    await sendAll(app, work, [...range(8).map((n) => -1 - n), 0]);
    await handled([0]);
  });

  it('waits out a full queue downstream', async () => {
    const full = queue('full', { quota: { messages: 8, wait: 0 } });
    const bean = beanOn(work, { breaker, ...lasting }, (n, ctx) => void ctx.send(full, n));
    const app = await startApp({ beans: [bean], destinations: [full] });
    await sendAll(app, full, Array(8).fill(-1));
    await sendAll(app, work, range(8));
    await eventually(async () => expect((await statusOf(app)).retried).toBeGreaterThan(8 * redelivery.attempts));
    await app.admin.purge(full);
    expect(sorted((await messagesIn(app, full, 8)).map(({ body }) => body))).toEqual(range(8));
  });

  it('trips again when the outage comes back among messages that have all failed before', async () => {
    const runs = new Map<unknown, number>();
    let hasLetOneThrough = false;
    const bean = beanOn(work, { breaker, ...lasting }, (n) => {
      runs.set(n, (runs.get(n) ?? 0) + 1);
      if (hasLetOneThrough || runs.size < 12 || runs.get(n) === 1) fail();
      hasLetOneThrough = true;
    });
    const app = await startApp({ beans: [bean] });
    await sendAll(app, work, range(12));
    await eventually(async () => expect((await statusOf(app)).retried).toBeGreaterThan(12 * redelivery.attempts));
    expect(await statusOf(app)).toMatchObject({ handled: 1, parked: 0, state: 'suspended' });
  });

  it('trips again after a pause of consumption that outlasted the suspension', async () => {
    const { world, bean, failed, handled } = patient();
    const app = await startApp({ beans: [bean] });
    world.isDown = false;
    await app.send(work, 0);
    await handled([0]);
    await drained(app, work);
    world.isDown = true;
    await sendAll(app, work, [1, 2, 3, 4, 5]);
    await inState(app, 'suspended');
    await app.admin.pause(work);
    await eventually(async () => expect((await statusOf(app)).outage).toBeUndefined());
    await app.admin.resume(work);
    await failed(5 * redelivery.attempts);
    expect((await statusOf(app)).parked).toBe(0);
  });

  it('never probes sooner than its doubling delay', async () => {
    const times: number[] = [];
    const settings = { breaker: { failures: 2, delay: 20, maxDelay: '1h' }, redelivery: { attempts: 1 } } as const;
    const app = await startApp({ beans: [beanOn(work, settings, () => fail(times.push(performance.now())))] });
    await sendAll(app, work, range(20));
    await eventually(() => expect(times.length).toBeGreaterThan(6));
    const gaps = times.slice(1).map((time, index) => time - (times[index] as number));
    for (const [index, least] of [155, 315].entries()) expect(gaps.slice(-2)[index]).toBeGreaterThan(least);
  });

  it('ignores business errors, and can be turned off', async () => {
    const refusing = beanOn(work, { breaker: never }, () => fail(new BusinessError('no')));
    const unguarded = beanOn(queue('other'), { breaker: false, redelivery: { attempts: 2, delay: 0 } }, () => fail());
    const app = await startApp({ beans: [refusing, unguarded] });
    for (const name of ['work', 'other']) {
      await sendAll(app, queue(name), range(30));
      await messagesIn(app, `${name}.errors`, 30);
    }
  });

  it('shows in health, and lets an operator have a burst of bad messages parked', async () => {
    const app = await startApp({ beans: [patient({ breaker: never }).bean] });
    await sendAll(app, work, [-1, -2, -3, -4, -5]);
    await inState(app, 'suspended');
    expect(app.health()).toEqual({ status: 'degraded', problems: ['bean Worker is suspended: down'] });
    await app.admin.resumeBean('Worker');
    await messagesIn(app, 'work.errors', 5);
    expect(app.health().status).toBe('up');
  });

  it('stops while suspended, and goes on through a restart with nothing parked', async () => {
    const provider = await fileProvider.setUp();
    const first = await startApp({ provider: provider(), beans: [patient({ breaker: never }).bean] });
    await sendAll(first, work, range(8));
    await inState(first, 'suspended');
    expect(await first.stop()).toEqual({ unfinished: [] });
    const { world, bean, failed, handled } = patient(lasting);
    const second = await startApp({ provider: provider(), beans: [bean] });
    await failed(8 * redelivery.attempts);
    world.isDown = false;
    await handled(range(8));
    expect((await statusOf(second)).parked).toBe(0);
  });
});

describe('pauseProduction', () => {
  const pausing = { breaker: { ...breaker, pauseProduction: true } };
  const pausedIn = (app: App, paused: string[]) =>
    eventually(async () => expect((await app.admin.stats(work)).paused).toEqual(paused));

  it.each([memoryProvider, ...rabbitMqProviders])('refuses sends until the bean recovers, on $name', async (under) => {
    const provider = await under.setUp();
    const { world, bean, handled } = patient({ ...pausing, ...lasting });
    const app = await startApp({ provider: provider(), beans: [bean] });
    const sender = under === memoryProvider ? app : await startApp({ provider: provider() });
    await sendAll(sender, work, range(8));
    await pausedIn(sender, ['outage']);
    await expect(sender.send(work, 8)).rejects.toMatchObject({ code: 'PAUSED' });
    world.isDown = false;
    await pausedIn(sender, []);
    await sender.send(work, 8);
    await handled(range(9));
  });

  it("ends once the queue has been purged, and leaves an operator's pause", async () => {
    const app = await startApp({ beans: [patient(pausing).bean] });
    await sendAll(app, work, range(8));
    await pausedIn(app, ['outage']);
    await app.admin.pause(work, 'production');
    await eventually(async () => expect((await app.admin.purge(work)) + (await app.admin.stats(work)).pending).toBe(0));
    await pausedIn(app, ['production']);
    await inState(app, 'running');
  });

  it('is lifted by the next start after a kill', async () => {
    const folder = tempFolder();
    const program = runProgram('suspended', folder);
    expect(await program.outcome).toBe('paused');
    await program.kill();
    const bare = await startApp({ provider: `file:${folder}` });
    await pausedIn(bare, ['outage']);
    await bare.stop();
    const { world, bean, handled } = patient(pausing);
    world.isDown = false;
    const app = await startApp({ provider: `file:${folder}`, beans: [bean] });
    await app.send(work, 0);
    await handled(range(6));
  });
});
