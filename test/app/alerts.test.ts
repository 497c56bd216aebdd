import { type Alert, BusinessError, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { Alerts, type Occurrence } from '../../src/core/alerts.js';
import { beanOn, fail, range } from '../container/support.js';
import { ManualClock } from '../core/manual-clock.js';
import { messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { eventually } from '../support/wait.js';

const MINUTE = 60_000;

function throttle() {
  const clock = new ManualClock();
  const told: Alert[] = [];
  const { lines, logger: log } = recordLogs();
  const alerts = new Alerts(clock, (alert) => told.push(alert));
  const raise = (text: string | undefined, changes: Partial<Occurrence> = {}) => {
    const error = text === undefined ? undefined : { name: 'Error', message: text };
    alerts.raise({ type: 'retry', level: 'warn', message: 'failed', destination: 'work', log, error, ...changes });
    clock.advance(0);
  };
  return { clock, told, lines, alerts, raise };
}

describe('the throttle', () => {
  it('tells of a kind at once, then every 30 minutes with a count, and logs the rest at the end', () => {
    const { clock, told, lines, alerts, raise } = throttle();
    for (const minute of range(65)) {
      raise(`order ${minute} timed out`);
      clock.advance(MINUTE);
    }
    expect(told.map(({ count }) => count)).toEqual([1, 30, 30]);
    alerts.close();
    expect(lines.map(({ count }) => count)).toEqual([1, 30, 30, 4]);
  });

  it('tells kinds apart by error, bean, destination and type', () => {
    const { told, raise } = throttle();
    for (const changes of [{}, {}, { bean: 'Other' }, { destination: 'other' }, { type: 'parked' as const }])
      raise('down', changes);
    raise('refused');
    expect(told).toHaveLength(5);
  });

  it('follows every suspension that it has told of with its end', () => {
    const { told, raise } = throttle();
    for (const error of ['down', 'down', 'refused']) {
      raise(error, { type: 'suspended' });
      raise(undefined, { type: 'resumed' });
    }
    expect(told.map(({ type }) => type)).toEqual(['suspended', 'resumed', 'suspended', 'resumed']);
  });

  it('stays quiet under errors that are all different, and hears new kinds again later', () => {
    const { clock, told, raise } = throttle();
    const wordOf = (n: number) => String(n).replace(/\d/g, (digit) => 'ghijklmnop'[Number(digit)] as string);
    for (const n of range(3_000)) raise(wordOf(n));
    expect(told).toHaveLength(1_001);
    clock.advance(30 * MINUTE);
    for (const text of [wordOf(0), 'new', 'newer']) raise(text);
    expect(told.slice(1_001).map(({ error }) => error?.message)).toEqual([wordOf(0), 'new', 'newer']);
  });
});

describe('onAlert', () => {
  const work = queue('work');

  it('hears once of retries, a suspension and its end', async () => {
    const told: Alert[] = [];
    let isDown = true;
    const settings = { breaker: { failures: 3, delay: 5, maxDelay: 5 }, redelivery: { delay: 20 } };
    const bean = beanOn(work, settings, () => void (isDown && fail()));
    const app = await startApp({ beans: [bean], onAlert: (alert) => told.push(alert) });
    await app.transaction(({ send }) => range(10).map((n) => send(work, n)));
    await eventually(async () => expect((await app.admin.beans())[0]?.retried).toBeGreaterThan(15));
    isDown = false;
    await eventually(() => expect(told.map(({ type }) => type)).toEqual(['retry', 'suspended', 'resumed']));
    expect(told[0]).toMatchObject({ bean: 'Worker', destination: 'work', count: 1, error: { message: 'broken' } });
  });

  it('may throw, which is logged, and the log gets the count at the stop', async () => {
    const { lines, logger } = recordLogs();
    const bean = beanOn(work, {}, (n) => fail(new BusinessError(`no stock of ${n}`)));
    const app = await startApp({ beans: [bean], logger, onAlert: () => fail() });
    await app.transaction(({ send }) => range(10).map((n) => send(work, n)));
    await messagesIn(app, 'work.errors', 10);
    await eventually(() => expect(lines.filter(({ msg }) => msg === 'onAlert failed')).toHaveLength(1));
    await app.stop();
    expect(lines.filter(({ parkedIn }) => parkedIn).map(({ count }) => count)).toEqual([1, 9]);
  });
});
