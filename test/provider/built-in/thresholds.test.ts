import { builtIn, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { range } from '../../container/support.js';
import { startApp } from '../../support/apps.js';
import { recordLogs } from '../../support/logs.js';
import { acknowledge, numbered, outgoing, queueSpec } from '../rig.js';
import { memoryStore } from '../stores.js';
import { type BrokerRig, startBroker } from './broker-rig.js';

const busy = queueSpec('busy', { threshold: { messages: 10, maxRate: 100, minRate: 10, ramp: 10_000 } });

/** How long the answer to a send is held back, on the fake clock. */
async function pauseOf(rig: BrokerRig, ids: string[] = ['probe']) {
  const sending = rig.send(busy, ids);
  await rig.quiet();
  const pause = ([...rig.clock.timers][0]?.at ?? rig.clock.elapsed()) - rig.clock.elapsed();
  await rig.advance(pause);
  await sending;
  return Math.round(pause);
}

async function passed() {
  const rig = await startBroker(memoryStore, busy);
  await rig.send(busy, numbered('m', 11));
  return rig;
}

describe('a threshold', () => {
  it('slows senders more and more once it is passed, and warns once', async () => {
    const rig = await startBroker(memoryStore, busy);
    expect([await pauseOf(rig, numbered('m', 10)), rig.logged]).toEqual([0, []]);
    expect([await pauseOf(rig), await pauseOf(rig)]).toEqual([0, 10]);
    await rig.advance(4_990);
    expect(await pauseOf(rig)).toBe(32);
    await rig.advance(5_000);
    expect([await pauseOf(rig), await pauseOf(rig, ['a', 'b'])]).toEqual([100, 200]);
    expect(await pauseOf(rig, numbered('n', 50))).toBe(1_000);
    expect(rig.logged).toMatchObject([{ level: 40, subject: 'queue "busy"', messages: 11 }]);
  });

  it('lets go below the low mark, as gradually', async () => {
    const rig = await passed();
    await rig.advance(10_000);
    const deliveries = await (await rig.read(busy)).take(11);
    await rig.settle(...deliveries.slice(0, 3).map(acknowledge));
    expect(rig.logged).toHaveLength(1);
    await rig.settle(...deliveries.slice(3).map(acknowledge));
    expect(rig.logged[1]).toMatchObject({ level: 30, messages: 7 });
    await rig.advance(5_000);
    expect(await pauseOf(rig)).toBe(32);
    await rig.advance(5_000);
    expect(await pauseOf(rig)).toBe(0);
  });

  it('does not slow the commits that work the backlog off', async () => {
    const rig = await passed();
    await rig.provider.commit([outgoing(busy, 'next')], [acknowledge(await (await rig.read(busy)).next())]);
    expect(rig.clock.timers.size).toBe(0);
  });

  it('stores a slowed send at once, and confirms it when the broker closes', async () => {
    const rig = await passed();
    const sending = rig.send(busy, 'slowed');
    await rig.reaches(busy, { current: 12 });
    await rig.provider.close();
    await sending;
    expect(rig.clock.timers.size).toBe(0);
  });

  it('counts the bytes of all destinations for the broker, and refuses nothing', async () => {
    const { lines, logger } = recordLogs('warn');
    const app = await startApp({ logger, provider: builtIn({ store: 'memory:', threshold: { bytes: 10 } }) });
    for (const n of range(6)) await app.send(queue(`q${n}`), 'four');
    expect(lines).toMatchObject([{ subject: 'The broker', messages: 3, bytes: 12 }]);
  });

  it('must name an amount, and rates in order', () => {
    expect(() => queue('q', { threshold: {} })).toThrow('must have "messages" or "bytes"');
    expect(() => builtIn({ threshold: { bytes: 1, minRate: 9, maxRate: 3 } })).toThrow('at least its "minRate"');
  });
});
