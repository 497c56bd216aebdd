import { MessageDriven, Producer, queue, Service } from 'beanpost';
import { Container, preDestroy } from 'inversify';
import { describe, expect, it } from 'vitest';
import { messagesIn, startApp } from '../support/apps.js';

const jobs = queue('jobs');
const mail = queue('mail');

@Service({ inject: [Producer] })
class Mailer {
  closed = false;
  constructor(private readonly producer: Producer) {}
  send(text: unknown) {
    return this.producer.send(mail, text);
  }
  @preDestroy() close() {
    this.closed = true;
  }
}

@MessageDriven(jobs, { inject: [Mailer] })
class Job {
  constructor(private readonly mailer: Mailer) {}
  onMessage(body: unknown) {
    return this.mailer.send(body);
  }
}

function containerWithMailer() {
  const container = new Container();
  container.bind(Mailer).toSelf().inSingletonScope();
  return container;
}

describe("the user's own container", () => {
  it('keeps its singletons open after a stop, and gains no binding for a bean', async () => {
    const container = containerWithMailer();
    const app = await startApp({ beans: [Job], container });
    await app.request(jobs, 'hello');
    const mailer = container.get(Mailer);
    await app.stop();
    expect(container.get(Mailer)).toBe(mailer);
    expect(mailer.closed).toBe(false);
    expect(container.isBound(Job)).toBe(false);
  });

  it('gives a Producer that sends while an app runs, and through the next app after that', async () => {
    const container = containerWithMailer();
    const first = await startApp({ beans: [Job], container });
    const producer = container.get(Producer);
    await producer.send(mail, 'one');
    await messagesIn(first, mail, 1);
    await first.stop();
    await expect(producer.send(mail, 'lost')).rejects.toMatchObject({ code: 'NOT_RUNNING' });

    const second = await startApp({ beans: [Job], container });
    await producer.send(mail, 'two');
    await second.request(jobs, 'three');
    expect((await messagesIn(second, mail, 2)).map(({ body }) => body)).toEqual(['two', 'three']);
  });

  it("serves two apps at once, each handler's sends staying in its own app", async () => {
    const container = containerWithMailer();
    const apps = [await startApp({ beans: [Job], container }), await startApp({ beans: [Job], container })];
    await Promise.all(apps.map((app, index) => app.request(jobs, index)));
    for (const [index, app] of apps.entries()) expect(await messagesIn(app, mail, 1)).toMatchObject([{ body: index }]);
  });

  it('replaces a class by whatever is bound to it', async () => {
    const container = new Container();
    container.bind<object>(Mailer).toConstantValue({ send: () => 'faked' });
    const app = await startApp({ beans: [Job], container });
    expect(await app.request(jobs, 1)).toBe('faked');
  });
});
