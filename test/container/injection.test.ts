import { EventEmitter } from 'node:events';
import { type AppOptions, type BeanClass, MessageDriven, queue, Service } from 'beanpost';
import {
  Container,
  inject,
  injectable,
  multiInject,
  named,
  optional,
  postConstruct,
  preDestroy,
  unmanaged,
} from 'inversify';
import { describe, expect, it } from 'vitest';
import { startApp } from '../support/apps.js';

const jobs = queue('jobs');

class Clock {
  readonly time = 'noon';
}

class Mailer {
  readonly from = 'shop';
}

async function answerOf(bean: BeanClass, options: AppOptions = {}) {
  const app = await startApp({ beans: [bean], ...options });
  const answer = await app.request(jobs, 'go');
  await app.stop();
  return answer;
}

describe('an inject list', () => {
  it('passes classes, strings and symbols in order', async () => {
    const region = Symbol('region');
    const container = new Container();
    container.bind('currency').toConstantValue('EUR');
    container.bind(region).toDynamicValue(async () => 'north');
    @MessageDriven(jobs, { inject: [Clock, 'currency', region] })
    class Job {
      constructor(
        readonly clock: Clock,
        readonly currency: string,
        readonly region: string,
      ) {}
      onMessage() {
        return [this.clock.time, this.currency, this.region];
      }
    }
    expect(await answerOf(Job, { container })).toEqual(['noon', 'EUR', 'north']);
  });

  it('wins over emitted types that injectable() has recorded', async () => {
    class Job {
      constructor(readonly dependency: object) {}
      onMessage() {
        return this.dependency.constructor.name;
      }
    }
    Reflect.defineMetadata('design:paramtypes', [Clock], Job);
    injectable()(Job);
    expect(await answerOf(MessageDriven(jobs, { inject: [Mailer] })(Job))).toBe('Mailer');
  });

  it('combines with @optional and @named on the parameters', async () => {
    const container = new Container();
    container.bind('url').toConstantValue('primary').whenNamed('write');
    container.bind('url').toConstantValue('replica').whenNamed('read');
    @MessageDriven(jobs, { inject: ['url', 'missing'] })
    class Job {
      constructor(
        @named('read') readonly url: string,
        @optional() readonly missing?: string,
      ) {}
      onMessage() {
        return [this.url, this.missing ?? 'absent'];
      }
    }
    expect(await answerOf(Job, { container })).toEqual(['replica', 'absent']);
  });

  it('works on a @Service, whose one instance the beans share', async () => {
    @Service({ inject: [Clock] })
    class Diary {
      readonly entries: string[] = [];
      constructor(readonly clock: Clock) {}
    }
    const notes = queue('notes');
    class Writer {
      constructor(readonly diary: Diary) {}
      onMessage() {
        return this.diary.entries.push(this.diary.clock.time);
      }
    }
    const beans = [jobs, notes].map((source) => MessageDriven(source, { inject: [Diary] })(class extends Writer {}));
    const app = await startApp({ beans });
    expect([await app.request(jobs, 1), await app.request(notes, 1)]).toEqual([1, 2]);
  });
});

describe("inversify's decorators", () => {
  it('inject parameters and properties: named, optional and multiple', async () => {
    const container = new Container();
    container.bind('url').toConstantValue('primary').whenNamed('write');
    container.bind('url').toConstantValue('replica').whenNamed('read');
    for (const rule of ['a', 'b']) container.bind('rule').toConstantValue(rule);
    @MessageDriven(jobs)
    class Job {
      @inject(Mailer) mailer!: Mailer;
      constructor(
        @inject('url') @named('write') readonly url: string,
        @multiInject('rule') readonly rules: string[],
        @inject('missing') @optional() readonly missing?: string,
      ) {}
      onMessage() {
        return [this.mailer.from, this.url, this.rules, this.missing ?? 'absent'];
      }
    }
    expect(await answerOf(Job, { container })).toEqual(['shop', 'primary', ['a', 'b'], 'absent']);
  });

  it.each(['before', 'after'])('allow injectable() %s ours, with emitted types', async (order) => {
    class Diary {
      constructor(readonly clock: Clock) {}
    }
    class Job {
      constructor(readonly diary: Diary) {}
      onMessage() {
        return this.diary.clock.time;
      }
    }
    Reflect.defineMetadata('design:paramtypes', [Clock], Diary);
    Reflect.defineMetadata('design:paramtypes', [Diary], Job);
    if (order === 'before') for (const type of [Diary, Job]) injectable()(type);
    Service()(Diary);
    MessageDriven(jobs)(Job);
    if (order === 'after') for (const type of [Diary, Job]) injectable()(type);
    expect(await answerOf(Job)).toBe('noon');
  });

  it('combine with emitted types, which fill in only what they leave open', async () => {
    @MessageDriven(jobs)
    class Job {
      constructor(
        @optional() readonly clock: Clock,
        @inject(Mailer) readonly mailer: Mailer,
        @unmanaged() readonly spare?: Clock,
      ) {}
      onMessage() {
        return [this.clock.time, this.mailer.from, this.spare ?? 'absent'];
      }
    }
    Reflect.defineMetadata('design:paramtypes', [Clock, Clock, Clock], Job);
    expect(await answerOf(Job)).toEqual(['noon', 'shop', 'absent']);
  });

  it('keep their metadata under the key and in the shape that beanpost reads', () => {
    class Probe {
      @inject(Mailer) mailer!: Mailer;
      constructor(@inject(Clock) readonly clock: Clock) {}
      @postConstruct() open() {}
      @preDestroy() close() {}
    }
    expect(Reflect.getOwnMetadata('@inversifyjs/core/classMetadataReflectKey', Probe)).toEqual({
      constructorArguments: [expect.objectContaining({ value: Clock })],
      properties: new Map([['mailer', expect.objectContaining({ value: Mailer })]]),
      lifecycle: { postConstructMethodNames: new Set(['open']), preDestroyMethodNames: new Set(['close']) },
    });
  });
});

describe('lifecycle hooks', () => {
  it('run once each, by decorator or by name: dependencies first at start and last at stop', async () => {
    const events: string[] = [];
    class Database {
      @postConstruct() async open() {
        await Promise.resolve();
        events.push('database up');
      }
      @preDestroy() async close() {
        events.push('database down');
      }
    }
    @Service({ inject: [Database] })
    class Ledger {
      constructor(readonly database: Database) {}
      async postConstruct() {
        events.push('ledger up');
      }
      preDestroy() {
        events.push('ledger down');
      }
    }
    @MessageDriven(jobs, { inject: [Ledger] })
    class Job {
      constructor(readonly ledger: Ledger) {}
      @postConstruct() postConstruct() {
        events.push('bean up');
      }
      preDestroy() {
        events.push('bean down');
      }
      onMessage() {
        return events.push('message');
      }
    }
    await answerOf(Job);
    expect(events.join(', ')).toBe('database up, ledger up, bean up, message, bean down, ledger down, database down');
  });

  it('run by name on a service that has no decorator', async () => {
    const events: string[] = [];
    class Database {
      async postConstruct() {
        events.push('up');
      }
      preDestroy() {
        events.push('down');
      }
    }
    @MessageDriven(jobs, { inject: [Database] })
    class Job {
      onMessage() {
        return events.push('message');
      }
    }
    await answerOf(Job);
    expect(events).toEqual(['up', 'message', 'down']);
  });
});

describe('inheritance', () => {
  it("gives subclasses their base's injections and hooks, and keeps their settings apart", async () => {
    const hooks: string[] = [];
    const [first, second] = [queue('first'), queue('second')];
    @MessageDriven(jobs, { inject: [Clock], concurrency: 2 })
    class Base {
      @inject(Mailer) mailer!: Mailer;
      constructor(readonly dependency: object) {}
      @postConstruct() open() {
        hooks.push(`+${this.constructor.name}`);
      }
      preDestroy() {
        hooks.push(`-${this.constructor.name}`);
      }
      onMessage() {
        return [this.dependency.constructor.name, this.mailer.from];
      }
    }
    @MessageDriven(first, { concurrency: 5 })
    class First extends Base {}
    @MessageDriven(second, { inject: [Mailer] })
    class Second extends Base {}

    const app = await startApp({ beans: [Second, First, Base] });
    expect(await app.request(jobs, 1)).toEqual(['Clock', 'shop']);
    expect(await app.request(first, 1)).toEqual(['Clock', 'shop']);
    expect(await app.request(second, 1)).toEqual(['Mailer', 'shop']);
    expect((await app.admin.beans()).map((bean) => bean.concurrency)).toEqual([1, 5, 2]);
    await app.stop();
    expect(hooks.sort()).toEqual(['+Base', '+First', '+Second', '-Base', '-First', '-Second']);
  });

  it('gives a subclass with no decorator the dependencies of its @Service parent', async () => {
    @Service({ inject: [Clock] })
    class Diary {
      constructor(readonly clock: Clock) {}
    }
    class PaperDiary extends Diary {}
    @MessageDriven(jobs, { inject: [PaperDiary] })
    class Job extends EventEmitter {
      constructor(readonly diary: Diary) {
        super();
      }
      onMessage() {
        return this.diary.clock.time;
      }
    }
    expect(await answerOf(Job)).toBe('noon');
  });
});

describe('a class that cannot be built', () => {
  class Needy {
    constructor(readonly clock: Clock) {}
    onMessage() {}
  }

  it('is named at start, with the fix, when nothing describes its own or inherited constructor', async () => {
    const Heir = MessageDriven(jobs)(class Heir extends Needy {});
    await expect(startApp({ beans: [Heir] })).rejects.toThrow(/Heir.*parameter 1.*inject: \[/);
  });

  it('is named when its emitted type is only an interface', async () => {
    @injectable()
    class Vague extends Needy {}
    Reflect.defineMetadata('design:paramtypes', [Object], Vague);
    await expect(startApp({ beans: [MessageDriven(jobs)(Vague)] })).rejects.toThrow(/Vague.*parameter 1.*inject/);
  });

  it.each([Needy, class NeedyHeir extends Needy {}])('is refused each time a bean needs it: %o', async (type) => {
    @MessageDriven(jobs, { inject: [type] })
    class Job {
      onMessage() {}
    }
    const app = await startApp();
    await expect(app.addBean(Job)).rejects.toThrow(/Needy.*inject: \[/);
    await expect(app.addBean(Job)).rejects.toThrow(/Needy.*inject: \[/);
  });

  it('names the bean and a token that is not bound', async () => {
    @MessageDriven(jobs, { inject: ['currency'] })
    class Job {
      onMessage() {}
    }
    await expect(startApp({ beans: [Job] })).rejects.toThrow(/Bean Job cannot be built.*currency/s);
  });
});
