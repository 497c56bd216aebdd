// One measurement, in a process of its own: growth-steps.ts <step> <folder> <count>
import { strict as assert } from 'node:assert';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { type DestinationOptions, queue, type SendOptions } from '../../dist/index.js';
import { addBean, inParallel, Tally, timed, withApp } from './features-rig.js';
import { CONCURRENCY, Order, order } from './subject.js';

const [name, folder = '', given] = process.argv.slice(2);
const count = Number(given);
const MB = 1e6;
const work = queue('work', { schema: Order });

/** Sends everything and then drains it, so that it is all held at once. A first, smaller run warms the code up. */
function sendAndDrain(queues: number, settings: DestinationOptions, options?: (id: number) => SendOptions) {
  const run = (prefix: string, total: number) =>
    withApp(join(folder, prefix), async (app) => {
      const all = Array.from({ length: queues }, (_, index) => queue(`q${index}`, { schema: Order, ...settings }));
      const tally = new Tally(total);
      await Promise.all(all.map((each) => app.admin.create(each)));
      const seconds = await timed(async () => {
        await inParallel(CONCURRENCY, total, (id) =>
          app.send(all[id % queues] as never, order(id) as never, options?.(id)),
        );
        await Promise.all(
          all.map((each) => addBean(app, each, { concurrency: Math.ceil(CONCURRENCY / queues) }, tally.note)),
        );
        await tally.finished(app, ...all);
      });
      return { rate: total / seconds };
    });
  return run('warm-up', count / 5).then(() => run('timed', count));
}

const steps = {
  fill: () =>
    withApp(folder, async (app) => {
      const note = 'n'.repeat(830);
      await inParallel(CONCURRENCY, count, (id) => app.send(work, { ...order(id), note }));
      assert.equal((await app.admin.stats(work)).current, count);
      return {};
    }),
  drain() {
    const start = performance.now();
    return withApp(folder, async (app) => {
      const [restart, tally] = [(performance.now() - start) / 1000, new Tally(count)];
      const seconds = await timed(() => addBean(app, work, {}, tally.note).then(() => tally.finished(app, work)));
      return { restart, rate: count / seconds };
    });
  },
  plain: () => sendAndDrain(1, {}),
  units: () => sendAndDrain(1, { unitOfOrder: (body) => (body as Order).id }),
  delayed() {
    // Each falls due at a time of its own, out of order, and soon enough that no time is spent idle.
    return sendAndDrain(1, {}, (id) => ({ delay: 1 + ((id * 7919) % 500) }));
  },
  destinations: () => sendAndDrain(1000, {}),
  passing: () =>
    withApp(folder, async (app) => {
      const [early, late] = [0, 1].map(() => ({ memory: 0, file: 0 })) as [Sizes, Sizes];
      const rounds = 100;
      let tally = new Tally(0);
      await addBean(app, work, {}, (body) => tally.note(body));
      for (let round = 0; round < rounds; round++) {
        tally = new Tally(count / rounds);
        await inParallel(CONCURRENCY, count / rounds, (id) => app.send(work, order(id)));
        await tally.finished(app, work);
        const most = round < rounds / 2 ? early : late;
        const file = readdirSync(folder).reduce((sum, each) => sum + statSync(join(folder, each)).size, 0);
        most.memory = Math.max(most.memory, process.memoryUsage.rss() / MB);
        most.file = Math.max(most.file, file / MB);
      }
      return { early, late };
    }),
  idle: () =>
    withApp(folder, async (app) => {
      await inParallel(1, count, (index) => addBean(app, queue(`q${index}`), {}, () => {}));
      await app.send(work, order(0), { delay: '1h' });
      await setTimeout(10_000); // V8 tidies its heap once the work has stopped.
      const before = process.cpuUsage();
      const seconds = await timed(() => setTimeout(5_000));
      const { user, system } = process.cpuUsage(before);
      return { share: (user + system) / 1e6 / seconds };
    }),
};

type Sizes = Record<'memory' | 'file', number>;
export type Steps = typeof steps;

const result = await steps[name as keyof Steps]();
console.log(JSON.stringify({ ...result, peak: (process.resourceUsage().maxRSS * 1024) / MB }));
