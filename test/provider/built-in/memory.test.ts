import { builtIn, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, fail, range } from '../../container/support.js';
import { runProgram } from '../../crash/program.js';
import { drained, messagesIn, startApp } from '../../support/apps.js';
import { tempFolder } from '../../support/folders.js';
import { eventually } from '../../support/wait.js';
import { countRows } from './stored-rows.js';

const work = queue<string>('work', { defaults: { persistent: false } });
const bodies = range(200).map((n) => `${n}`.padEnd(1000));

async function withBacklog() {
  const folder = tempFolder();
  const app = await startApp({ provider: builtIn({ store: `file:${folder}`, memory: 50_000 }) });
  await Promise.all(bodies.map((body) => app.send(work, body)));
  return { app, folder };
}

describe('paging', () => {
  it('puts what is over the budget on disk, and forgets it at a restart', async () => {
    const { app, folder } = await withBacklog();
    await app.stop();
    expect(countRows(folder)).toBeGreaterThanOrEqual(150);
    expect(countRows(folder)).toBeLessThan(200);
    const next = await startApp({ provider: `file:${folder}` });
    expect(await next.admin.stats(work)).toMatchObject({ current: 0, pending: 0 });
    await next.stop();
    expect(countRows(folder)).toBe(0);
  });

  it('changes nothing that a consumer sees, and stops once the backlog is gone', async () => {
    const { app, folder } = await withBacklog();
    expect((await messagesIn(app, work, 200)).map(({ body }) => body)).toEqual(bodies);
    const seen: string[] = [];
    await app.addBean(
      beanOn(work, { redelivery: { delay: 0 } }, (body, { message }) =>
        seen.push(`${body}${message.persistent}`) && message.redelivered ? undefined : fail(),
      ),
    );
    await drained(app, work);
    expect([[...new Set(seen)], seen.length]).toEqual([bodies.map((body) => `${body}false`), 400]);
    await app.send(queue('other'), 'fits', { persistent: false });
    await app.stop();
    expect(countRows(folder)).toBe(0);
  });

  it('pages the backlog of a subscription that is not durable, and deletes it with that', async () => {
    const [folder, news] = [tempFolder(), topic('news')];
    const app = await startApp({ provider: builtIn({ store: `file:${folder}`, memory: 0 }) });
    const consumer = await app.createSession().createConsumer(news, { durable: false });
    await Promise.all(bodies.map((body) => app.send(news, body)));
    expect((await consumer.receive())?.body).toBe(bodies[0]);
    await consumer.close();
    await eventually(async () => expect((await app.admin.stats(news)).subscriptions).toEqual([]));
    await app.stop();
    expect(countRows(folder)).toBe(0);
  });
});

describe('with default settings and a heap of 32 MiB', () => {
  const endless = 10_000_000;
  // With a young generation larger than the old one's free space, V8 would make every collection a full one.
  const heap = ['--max-old-space-size=32', '--max-semi-space-size=1'];

  it.for([
    { store: 'memory', most: endless, bodySize: 100_000, persistent: false },
    { store: 'memory', most: endless, propertySize: 30_000 },
    { store: 'memory', most: endless, bodySize: 10, fails: true },
    { store: 'file', most: endless, bodySize: 10, persistent: false },
    { store: 'file', most: endless, propertySize: 30_000, gathers: true },
    { store: 'file', most: 600, bodySize: 100_000 },
    { store: 'file', most: 1_500, propertySize: 30_000, persistent: false },
    { store: 'file', most: 1_500, propertySize: 30_000, selector: 'filler IS NOT NULL' },
  ])('a flood of %j is stored or refused, and then drained', async (settings) => {
    const outcome = await runProgram('flood', tempFolder(), settings, heap).outcome;
    const { sent } = outcome as { sent: number };
    const refusal = settings.gathers ? 'BAD_SEQUENCE' : 'QUOTA_EXCEEDED';
    const expected = settings.most === endless ? { sent, refusal } : { sent: settings.most };
    expect(outcome).toEqual({ ...expected, handled: sent });
    expect(sent).toBeGreaterThan(25);
  });
});
