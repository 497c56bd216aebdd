import { queue } from 'beanpost';
import { expect, it } from 'vitest';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { freshVhost } from '../support/rabbitmq.js';
import { eventually } from '../support/wait.js';
import { type Job, onEachBroker, plainChannel, workforce } from './support.js';

const workQueue = (ordered: boolean) => queue<Job>('work', ordered ? { unitOfOrder: (job) => job.unit } : {});
const KINDS = [
  { kind: 'a plain', ordered: false },
  { kind: 'an ordered', ordered: true },
];

/** Starts a worker again each time it dies, as a supervisor would. */
function supervise(hire: ReturnType<typeof workforce>['hire']) {
  const supervisor = { deaths: 0, stop: () => (wanted = false) };
  let wanted = true;
  void (async () => {
    while (wanted && supervisor.deaths < 6 && (await hire().ended)) supervisor.deaths++;
  })();
  return supervisor;
}

onEachBroker('worker processes', (broker) => {
  it('give a message that always fails three attempts in all, spaced as configured', async () => {
    const { url } = await freshVhost(broker);
    const { hire, starts } = workforce({ urls: url, options: { redelivery: { attempts: 3, delay: 200 } } });
    await Promise.all([hire(), hire(), hire(), hire()].map((worker) => worker.reported('started')));
    const app = await startApp({ provider: url });
    await app.send(workQueue(false), { name: 'doomed', act: 'fail' });
    expect(await messagesIn(app, 'work.errors', 1)).toMatchObject([{ failure: { reason: 'error', attempts: 3 } }]);
    const [first = 0, second = 0, third = 0, ...more] = starts('doomed').map(({ time }) => time);
    expect(more).toEqual([]);
    expect(second - first).toBeGreaterThanOrEqual(200);
    expect(third - second).toBeGreaterThanOrEqual(400);
  });

  it('take over the message and the unit of one that is killed', async () => {
    const { url } = await freshVhost(broker);
    const { hire, starts, handled } = workforce({ urls: url, ordered: true, options: { concurrency: 4 } });
    const workers = [hire(), hire()];
    await Promise.all(workers.map((worker) => worker.reported('started')));
    const app = await startApp({ provider: url });
    await app.send(workQueue(true), { name: 'head', unit: 'unit', act: 'hang' });
    await app.send(workQueue(true), { name: 'next', unit: 'unit' });
    await eventually(() => expect(starts('head')).toHaveLength(1));
    await workers.find(({ pid }) => pid === starts('head')[0]?.pid)?.kill();
    await eventually(() => expect(handled()).toEqual(['head', 'next']));
    expect(starts('head').map(({ redelivered }) => redelivered)).toEqual([false, true]);
  });

  it('leave a live one its message, however long it takes', async () => {
    const { url } = await freshVhost(broker);
    const work = workQueue(false);
    const app = await startApp({ provider: url, destinations: [work] });
    const { hire, starts, handled } = workforce({ urls: url });
    await app.send(work, { name: 'slow', act: 'hang' });
    await app.send(work, { name: 'prefetched' });
    const slow = hire();
    await eventually(async () => expect(await app.admin.stats(work)).toMatchObject({ current: 0 }));
    const doomed = hire();
    await app.send(work, { name: 'orphan', act: 'hang' });
    await eventually(() => expect(starts('orphan')).toMatchObject([{ pid: doomed.pid }]));
    await doomed.kill();
    hire();
    await eventually(() => expect(handled()).toEqual(['orphan']));
    expect(starts('slow')).toMatchObject([{ pid: slow.pid }]);
  });

  it.for(KINDS)('park a message that kills them, and not its neighbours, on $kind queue', async ({ ordered }) => {
    const { url } = await freshVhost(broker);
    const work = workQueue(ordered);
    const app = await startApp({ provider: url, destinations: [work] });
    const neighbours = ['before', 'after 1', 'after 2', 'after 3'];
    await app.send(work, { name: 'before', unit: 'unit' });
    await app.send(work, { name: 'poison', unit: 'unit', act: 'die' });
    for (const name of neighbours.slice(1)) await app.send(work, { name, unit: 'unit' });
    const options = { concurrency: 3, redelivery: { attempts: 3 } };
    const { hire, starts, handled } = workforce({ urls: url, ordered, options });
    const supervisor = supervise(hire);
    try {
      await eventually(() => expect(new Set(handled())).toEqual(new Set(neighbours)));
      const parked = await messagesIn(app, 'work.errors', 1);
      expect(parked).toMatchObject([{ body: { name: 'poison' }, failure: { reason: 'crash', attempts: 3 } }]);
      expect(starts('poison')).toHaveLength(3);
      if (ordered) expect([...new Set(handled())]).toEqual(neighbours);
    } finally {
      supervisor.stop();
    }
  });

  it('park a message of a pack that kills them, and put the pack back singly only once', async () => {
    const { url } = await freshVhost(broker);
    const work = queue('work', { rabbitmq: { pack: true } });
    const app = await startApp({ provider: url, destinations: [work] });
    const neighbours = Array.from({ length: 20 }, (_, n) => `after ${n}`);
    const jobs = [{ name: 'poison', act: 'die' }, ...neighbours.map((name) => ({ name }))];
    await Promise.all(jobs.map((job) => app.send(work, job)));
    const { hire, starts, handled } = workforce({ urls: url, options: { redelivery: { attempts: 2 } } });
    const supervisor = supervise(hire);
    try {
      await eventually(() => expect(new Set(handled())).toEqual(new Set(neighbours)));
      const parked = await messagesIn(app, 'work.errors', 1);
      expect(parked).toMatchObject([{ body: { name: 'poison' }, failure: { reason: 'crash', attempts: 2 } }]);
      expect(starts('poison')).toHaveLength(3); // The crash in the pack is charged to nobody.
      await drained(app, work);
    } finally {
      supervisor.stop();
    }
  });

  it("count the crashes over another program's message, which has an id and no timestamp", async () => {
    const { url } = await freshVhost(broker);
    const app = await startApp({ provider: url, destinations: [workQueue(false)] });
    const body = Buffer.from(JSON.stringify({ name: 'poison', act: 'die' }));
    (await plainChannel(url)).sendToQueue('work', body, { messageId: 'theirs', contentType: 'application/json' });
    const { hire, starts } = workforce({ urls: url, options: { redelivery: { attempts: 2 } } });
    const supervisor = supervise(hire);
    try {
      expect(await messagesIn(app, 'work.errors', 1)).toMatchObject([{ id: 'theirs', failure: { reason: 'crash' } }]);
      expect(starts('poison')).toHaveLength(2);
    } finally {
      supervisor.stop();
    }
  });
});
