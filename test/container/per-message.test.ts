import { BusinessError, type Context, MessageDriven, queue, Service, Session } from 'beanpost';
import { Container } from 'inversify';
import { describe, expect, it } from 'vitest';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { countHeld } from '../support/garbage.js';
import { eventually, gate } from '../support/wait.js';
import { beanOn, fail, range } from './support.js';

const jobs = queue('jobs');
const once = { redelivery: { attempts: 1 } };

/** A per-message class, and the notes of each instance that has been disposed of. */
function notebooks() {
  const disposed: unknown[][] = [];
  @Service({ scope: 'message' })
  class Notebook {
    readonly #notes: unknown[] = [];
    write(note: unknown) {
      return this.#notes.push(note);
    }
    async preDestroy() {
      disposed.push(this.#notes);
    }
  }
  return { Notebook, disposed };
}

interface Notes {
  write(note: unknown): number;
}

describe("a service with scope 'message'", () => {
  it('is one instance per message, shared with singletons, and disposed of on success and failure', async () => {
    const { Notebook, disposed } = notebooks();
    class Writer {
      constructor(readonly notebook: Notes) {}
    }
    const Audit = Service({ inject: [Notebook] })(class extends Writer {});
    const Billing = Service({ inject: [Notebook] })(class extends Writer {});
    const together = gate();
    let running = 0;
    @MessageDriven(jobs, { inject: [Notebook, Audit, Billing], concurrency: 9, ...once })
    class Job {
      constructor(
        readonly notebook: Notes,
        readonly audit: Writer,
        readonly billing: Writer,
      ) {}
      async onMessage(body: unknown) {
        this.notebook.write(body);
        if (++running === 9) together.open();
        await together.opened;
        this.audit.notebook.write(body);
        this.billing.notebook.write(body);
        if (body === 1) throw new Error('broken');
        if (body === 2) throw new BusinessError('refused');
      }
    }
    const app = await startApp({ beans: [Job] });
    await Promise.all(range(9).map((n) => app.send(jobs, n)));
    await messagesIn(app, 'jobs.errors', 2);
    await drained(app, jobs);
    expect(disposed.sort()).toEqual(range(9).map((n) => [n, n, n]));
  });

  it('is let go of afterwards, with its context and its message, on success and failure', async () => {
    const made: WeakRef<object>[] = [];
    @Service({ scope: 'message' })
    class Unit {
      note(ctx: Context) {
        for (const each of [this, ctx, ctx.signal, ctx.message]) made.push(new WeakRef(each));
      }
    }
    @MessageDriven(jobs, { inject: [Unit], concurrency: 4, errorDestination: 'discard', breaker: false, ...once })
    class Job {
      constructor(readonly unit: Unit) {}
      onMessage(body: unknown, ctx: Context) {
        this.unit.note(ctx);
        if ((body as number) % 10 === 0) fail();
      }
    }
    const app = await startApp({ beans: [Job] });
    await Promise.all(range(2_000).map((n) => app.send(jobs, n)));
    await drained(app, jobs);
    expect(made).toHaveLength(8_000);
    await eventually(async () => expect(await countHeld(made)).toBeLessThan(50));
  });

  it('is disposed of before what it depends on, whichever the message used first', async () => {
    const { Notebook, disposed } = notebooks();
    @Service({ scope: 'message', inject: [Notebook] })
    class Report {
      constructor(readonly notebook: Notes) {}
      add(note: unknown) {
        if (note !== 'nothing') this.notebook.write(note);
      }
      preDestroy() {
        this.notebook.write(`flushed with ${disposed.length} closed`);
      }
    }
    @MessageDriven(jobs, { inject: [Report] })
    class Job {
      constructor(readonly report: Report) {}
      onMessage(body: unknown) {
        this.report.add(body);
      }
    }
    const app = await startApp({ beans: [Job] });
    await app.request(jobs, 'line');
    await app.request(jobs, 'nothing');
    expect(disposed).toEqual([['line', 'flushed with 0 closed'], ['flushed with 1 closed']]);
  });

  it('fails the attempt when its preDestroy throws', async () => {
    @Service({ scope: 'message' })
    class Buffer {
      touch() {}
      preDestroy() {
        throw new Error('could not flush');
      }
    }
    @MessageDriven(jobs, { inject: [Buffer], ...once })
    class Job {
      constructor(readonly buffer: Buffer) {}
      onMessage() {
        this.buffer.touch();
      }
    }
    const app = await startApp({ beans: [Job] });
    await expect(app.request(jobs, 1)).rejects.toThrow('could not flush');
  });

  it("can be bound to a token in the user's container, and shared by two beans", async () => {
    const { Notebook, disposed } = notebooks();
    const container = new Container();
    container.bind('notes').to(Notebook);
    class Job {
      constructor(readonly notebook: Notes) {}
      onMessage(body: unknown) {
        return this.notebook.write(body);
      }
    }
    const sources = [jobs, queue('more')];
    const beans = sources.map((source) => MessageDriven(source, { inject: ['notes'] })(class extends Job {}));
    const app = await startApp({ beans, container });
    for (const source of [...sources, jobs]) await app.request(source, source.name);
    expect(disposed).toEqual([['jobs'], ['more'], ['jobs']]);
    await expect(container.getAsync('notes')).rejects.toMatchObject({ cause: { code: 'NO_MESSAGE_SCOPE' } });
  });

  it('has its slow dependencies ready by start, and their failure fails only the beans that need them', async () => {
    @Service({ inject: ['reachable'] })
    class Database {
      ready = false;
      constructor(private readonly reachable: boolean) {}
      async postConstruct() {
        await Promise.resolve();
        this.ready = this.reachable || fail(new Error('no database'));
      }
    }
    @Service({ scope: 'message', inject: [Database] })
    class Unit {
      constructor(readonly database: Database) {}
    }
    @MessageDriven(jobs, { inject: [Unit] })
    class Job {
      constructor(readonly unit: Unit) {}
      onMessage() {
        return this.unit.database.ready;
      }
    }
    const [up, down] = [new Container(), new Container()];
    up.bind('reachable').toConstantValue(true);
    down.bind('reachable').toConstantValue(false);
    expect(await (await startApp({ container: up, beans: [Job] })).request(jobs, 1)).toBe(true);
    const app = await startApp({ container: down });
    await expect(app.addBean(Job)).rejects.toThrow('no database');
    await app.addBean(beanOn(queue('other'), {}, () => {}));
    await expect(app.addBean(Job)).rejects.toThrow('no database');
  });

  it('is refused at start if its postConstruct is async, since it is made on first use', async () => {
    @Service({ scope: 'message' })
    class Unit {
      async postConstruct() {}
    }
    @MessageDriven(jobs, { inject: [Unit] })
    class Job {
      onMessage() {}
    }
    await expect(startApp({ beans: [Job] })).rejects.toThrow(/Unit has scope 'message'.*postConstruct.*async/);
  });

  it('is refused at start when a constructor uses it', async () => {
    const { Notebook } = notebooks();
    @MessageDriven(jobs, { inject: [Notebook] })
    class Job {
      constructor(notebook: Notes) {
        notebook.write('too early');
      }
      onMessage() {}
    }
    await expect(startApp({ beans: [Job] })).rejects.toThrow(/Notebook belongs to one message/);
  });

  it('is refused after its handler has returned', async () => {
    const { Notebook, disposed } = notebooks();
    const later = gate();
    let late: Promise<number> | undefined;
    @MessageDriven(jobs, { inject: [Notebook] })
    class Job {
      constructor(readonly notebook: Notes) {}
      onMessage() {
        this.notebook.write('in time');
        late = later.opened.then(() => this.notebook.write('late'));
      }
    }
    const app = await startApp({ beans: [Job] });
    await app.request(jobs, 1);
    later.open();
    await expect(late).rejects.toMatchObject({ code: 'NO_MESSAGE_SCOPE' });
    expect(disposed).toEqual([['in time']]);
  });
});

describe('a Session held by a singleton', () => {
  it('sends in the transaction of whichever message is being handled', async () => {
    const out = queue('out');
    @Service({ inject: [Session] })
    class Outbox {
      constructor(readonly session: Session) {}
    }
    const finish = gate();
    const started: unknown[] = [];
    @MessageDriven(jobs, { inject: [Outbox], concurrency: 2, ...once })
    class Job {
      constructor(readonly outbox: Outbox) {}
      async onMessage(body: unknown, ctx: Context) {
        started.push(body);
        await finish.opened;
        await this.outbox.session.send(out, body);
        if (body === 'bad') ctx.setRollbackOnly();
      }
    }
    const app = await startApp({ beans: [Job] });
    await Promise.all([app.send(jobs, 'bad'), app.send(jobs, 'good')]);
    await eventually(() => expect(started).toHaveLength(2));
    finish.open();
    await drained(app, jobs);
    expect(await messagesIn(app, out, 1)).toMatchObject([{ body: 'good' }]);
  });
});
