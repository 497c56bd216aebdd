import { createApp, MessageDriven, Producer, type Provider, queue, Service, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, fail, inMemory, rejectionOf, wrap } from '../container/support.js';
import { messagesIn, startApp } from '../support/apps.js';
import { providersAndStores } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';

const jobs = queue('jobs');

/** A bean whose dependency is not ready until the test says so. */
function slowBean() {
  const [began, ready] = [gate(), gate()];
  const events: string[] = [];
  @Service()
  class Slow {
    async postConstruct() {
      began.open();
      await ready.opened;
      events.push('ready');
    }
    preDestroy() {
      events.push('closed');
    }
  }
  @MessageDriven(queue('slow'), { inject: [Slow] })
  class Waiting {
    onMessage() {}
  }
  return { Waiting, began, ready, events };
}

describe.each(providersAndStores)('starting on $name', ({ setUp }) => {
  async function withBacklog() {
    const provider = await setUp();
    const sender = await startApp({ provider: provider() });
    await sender.send(jobs, 'waiting');
    await sender.stop();
    return provider;
  }

  it("delivers nothing before every bean's dependencies are ready", async () => {
    const provider = await withBacklog();
    const { Waiting, began, ready, events } = slowBean();
    const starting = startApp({ provider: provider(), beans: [beanOn(jobs, {}, () => events.push('run')), Waiting] });
    await began.opened;
    setImmediate(ready.open);
    await starting;
    await eventually(() => expect(events).toEqual(['ready', 'run']));
  });

  it('rejects with the cause without waiting for a slow dependency, and leaves the backlog alone', async () => {
    const provider = await withBacklog();
    const { Waiting, ready, events } = slowBean();
    const cause = new Error('no database');
    @MessageDriven(jobs)
    class Broken {
      async postConstruct() {
        throw cause;
      }
      onMessage() {
        events.push('run');
      }
    }
    const app = createApp({ provider: provider(), logger: false, beans: [Waiting, Broken] });
    await expect(app.start()).rejects.toBe(cause);
    expect(await Promise.all([app.stop(), app.stop()])).toEqual([{ unfinished: [] }, { unfinished: [] }]);
    ready.open();
    await eventually(() => expect(events).toEqual(['ready', 'closed']));
    await messagesIn(await startApp({ provider: provider() }), jobs, 1);
  });

  it('declares every subscription before a postConstruct can publish', async () => {
    const events = topic('events');
    const heard = gate<unknown>();
    @MessageDriven(jobs, { inject: [Producer] })
    class Announcer {
      constructor(readonly producer: Producer) {}
      postConstruct() {
        return this.producer.send(events, 'up');
      }
      onMessage() {}
    }
    const beans = [Announcer, beanOn(events, { durable: false }, heard.open)];
    await startApp({ provider: (await setUp())(), beans });
    expect(await heard.opened).toBe('up');
  });
});

describe('a stop during start', () => {
  it('is the reason for the rejection, though the step that it cut short has failed in its own way', async () => {
    const real = await inMemory();
    const [reached, closed] = [gate(), gate()];
    const provider = wrap(real, {
      declare() {
        reached.open();
        return closed.opened.then(() => Promise.reject(new Error('channel ended')));
      },
      close: () => real.close().then(closed.open),
    });
    const app = createApp({ provider, logger: false, destinations: [jobs] });
    const starting = rejectionOf(app.start());
    await reached.opened;
    await app.stop();
    expect(await starting).toMatchObject({ code: 'STOPPED', cause: { message: 'channel ended' } });
  });

  it('rejects the start without waiting for a slow dependency', async () => {
    const { Waiting, began } = slowBean();
    const app = createApp({ provider: 'memory:', logger: false, beans: [Waiting] });
    const starting = rejectionOf(app.start());
    await began.opened;
    await app.stop();
    expect(await starting).toMatchObject({ code: 'STOPPED' });
  });

  it.each(['open', 'declare', 'consume'] as const)('builds no bean when it comes during %s()', async (call) => {
    const real = await inMemory();
    const [reached, resume] = [gate(), gate()];
    const held = async (...args: never[]) => {
      const result = await (real[call] as (...args: never[]) => Promise<unknown>)(...args);
      reached.open();
      await resume.opened;
      return result;
    };
    let built = 0;
    @MessageDriven(jobs)
    class Job {
      readonly number = ++built;
      onMessage() {}
    }
    const app = createApp({ provider: wrap(real, { [call]: held } as Partial<Provider>), logger: false, beans: [Job] });
    const starting = rejectionOf(app.start());
    await reached.opened;
    const stopping = app.stop();
    setImmediate(resume.open);
    await stopping;
    expect(await starting).toMatchObject({ code: 'STOPPED' });
    expect(built).toBe(0);
    await expect(real.admin.list()).rejects.toMatchObject({ code: 'NOT_RUNNING' });
  });
});

describe('an app', () => {
  it('refuses work before its start, starts once, and cannot start again after a stop', async () => {
    const app = createApp({ provider: 'memory:', logger: false, beans: [beanOn(jobs, {}, () => 'pong')] });
    await expect(app.send(jobs, 1)).rejects.toThrow('Await app.start() first');
    await Promise.all([app.start(), app.start()]);
    expect(await app.request(jobs, 1)).toBe('pong');
    await app.stop();
    await expect(app.start()).rejects.toThrow('Create a new one');
    await expect(app.addBean(beanOn(jobs, {}, () => {}))).rejects.toThrow('The app has stopped');
  });

  it("does not close another app's provider when it fails to open it", async () => {
    const provider = await inMemory();
    const first = await startApp({ provider });
    await expect(startApp({ provider })).rejects.toMatchObject({ code: 'STORE_LOCKED' });
    await first.send(jobs, 1);
    await messagesIn(first, jobs, 1);
  });

  it('is unharmed by a bean that could not be added, which can be added later', async () => {
    let isUp = false;
    @MessageDriven(jobs)
    class Job {
      async postConstruct() {
        if (!isUp) fail(new Error('no database'));
      }
      onMessage() {
        return 'pong';
      }
    }
    const app = await startApp();
    await expect(app.addBean(Job)).rejects.toThrow('no database');
    expect(await app.admin.beans()).toEqual([]);
    expect(await app.admin.stats(jobs)).toMatchObject({ consumers: 0 });
    isUp = true;
    await app.addBean(Job);
    expect(await app.request(jobs, 1)).toBe('pong');
  });
});
