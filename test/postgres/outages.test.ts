import { describe, expect, it } from 'vitest';
import { beanOn, fail, range, rejectionOf } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { recordLogs } from '../support/logs.js';
import { sharedPostgres } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { untimed } from '../support/time.js';
import { eventually, gate } from '../support/wait.js';
import { jobs, redelivery, shop } from './support.js';

describe.runIf(sharedPostgres).each([false, true])('a bean whose database is away (twoPhase: %s)', (twoPhase) => {
  async function setUp(settings: object, last: () => unknown = () => {}) {
    const proxy = await startProxy(sharedPostgres?.port as number);
    const store = await shop({ twoPhase }, {}, (url) => proxy.front(url).replace('postgres@', 'postgres:hunter2@'));
    const { logger, lines } = recordLogs('debug');
    const worker = beanOn(jobs, { resources: store.resources, ...settings }, (body) => store.add(body).then(last));
    const app = await startApp({ provider: `file:${tempFolder()}`, beans: [worker], logger });
    const logged = (text: RegExp, times: number) =>
      eventually(() => expect(lines.filter(({ msg }) => text.test(String(msg))).length).toBeGreaterThanOrEqual(times));
    return { ...store, proxy, app, lines, logged };
  }

  it('pauses while connections are refused, and charges no message', async () => {
    const { proxy, app, items, lines, logged } = await setUp({ redelivery: { attempts: 1 } });
    proxy.refuse();
    await eventually(() => expect(proxy.connections()).toBe(0));
    await Promise.all(range(20).map((n) => app.send(jobs, n)));
    await logged(/could not begin a transaction/, 3);
    proxy.pass();
    await drained(app, jobs);
    expect([(await items()).length, await messagesIn(app, 'jobs.errors', 0)]).toEqual([20, []]);
    expect(JSON.stringify(lines)).not.toContain('hunter2');
  });

  it("fails a caller's transaction with RESOURCE_FAILED, before its work", async () => {
    const { proxy, app, resources } = await setUp({});
    proxy.refuse();
    const error = await rejectionOf(app.transaction({ resources }, () => fail()));
    expect(error).toMatchObject({ code: 'RESOURCE_FAILED', cause: expect.any(Error) });
    expect(error.message).toMatch(/could not begin/);
  });

  it('charges no message for the time that it waits for a connection', async () => {
    const { proxy, app, items, logged } = await setUp({ redelivery: { attempts: 1 }, timeout: '1s' });
    proxy.stall();
    await app.send(jobs, 'row');
    await logged(/could not begin a transaction/, 1);
    proxy.pass();
    await untimed(() => drained(app, jobs));
    expect(await items()).toEqual(['row']);
  });

  it('retries a run that loses its connection', async () => {
    const [written, cut] = [gate(), gate()];
    const { proxy, app, items } = await setUp({ redelivery }, () => {
      written.open();
      return cut.opened;
    });
    await app.send(jobs, 'row');
    await written.opened;
    proxy.cut();
    cut.open();
    await drained(app, jobs);
    await eventually(async () => expect(await items()).toEqual(['row']));
  });

  it('gives its connection back when the app stops under it', async () => {
    const written = gate();
    const { app, pool, items } = await setUp({}, () => {
      written.open();
      return gate().opened;
    });
    await app.send(jobs, 'row');
    await written.opened;
    await app.stop({ timeout: 0 });
    await pool.end();
    expect(await items()).toEqual([]);
  });
});
