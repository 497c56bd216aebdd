import { MessageDriven, queue } from 'beanpost';
import { expect, it, onTestFinished, vi } from 'vitest';
import { startApp } from '../support/apps.js';
import { startRabbitMq } from '../support/rabbitmq-node.js';
import { eventually } from '../support/wait.js';
import { type Job, type JournalEntry, onEachBroker, workforce } from './support.js';

const work = queue<Job>('work', { unitOfOrder: (job) => job.unit });
const echo = queue('echo');
const UNITS = Array.from({ length: 24 }, (_, index) => `unit ${index}`);
const BATCH = 40;

/** The messages that started before the one ahead of them in their unit had been handled. */
function startedEarly(journal: JournalEntry[]) {
  const handled = new Set<string>();
  return journal.filter(({ event, unit, name }) => {
    if (event === 'end') handled.add(`${unit}/${name}`);
    return event === 'start' && name !== '0' && !handled.has(`${unit}/${Number(name) - 1}`);
  });
}

onEachBroker('a cluster of three nodes', (broker) => {
  it("loses nothing and keeps each unit's order when a node and a worker are killed", {
    timeout: 180_000,
  }, async () => {
    const cluster = await startRabbitMq(broker.bin, { nodes: 3 });
    onTestFinished(cluster.stop);
    const urls = cluster.nodes.map(({ url }) => url);
    // Everybody connects to the first node, which therefore leads every queue.
    const app = await startApp({ provider: urls, destinations: [work, echo] });
    const { hire, journal, handled } = workforce({ urls, ordered: true, options: { concurrency: 8 } });
    const workers = [hire(), hire()];
    await Promise.all(workers.map((worker) => worker.reported('started')));

    // Its reply queue is on the first node alone, and has to be replaced when that dies.
    await app.addBean(
      MessageDriven(echo)(
        class {
          onMessage = (body: unknown) => body;
        },
      ),
    );
    expect(await app.request(echo, 'before')).toBe('before');

    const names: string[] = [];
    /** Sends the next messages of every unit, and calls `disaster` while they are being sent and handled. */
    async function underLoad(disaster: () => Promise<unknown>) {
      const batch = Array.from({ length: BATCH }, (_, index) => String(names.length + index));
      const before = handled().length;
      names.push(...batch);
      const sending = UNITS.map(async (unit) => {
        for (const name of batch) await app.send(work, { unit, name });
      });
      const busy = eventually(() => expect(handled().length).toBeGreaterThan(before + UNITS.length * 5));
      await Promise.all([...sending, busy.then(disaster)]);
    }

    await underLoad(async () => cluster.nodes[0]?.kill());
    await Promise.all(workers.map((worker) => worker.reported('disconnected')));
    await underLoad(async () => {
      const busy = journal().at(-1)?.pid;
      expect(await workers.find(({ pid }) => pid === busy)?.kill()).toBe('SIGKILL');
    });

    const allHandledInOrder = () => {
      const ends = journal().filter(({ event }) => event === 'end');
      const firsts = UNITS.map((unit) => [...new Set(ends.flatMap((end) => (end.unit === unit ? end.name : [])))]);
      expect(firsts).toEqual(UNITS.map(() => names));
    };
    const allHandled = () => {
      const ends = journal().filter(({ event }) => event === 'end');
      expect(new Set(ends.map(({ unit, name }) => `${unit}/${name}`)).size).toBe(UNITS.length * names.length);
    };
    await vi.waitFor(allHandled, { timeout: 90_000, interval: 200 });
    expect(startedEarly(journal())).toEqual([]);
    allHandledInOrder();
    expect(await app.request(echo, 'after')).toBe('after');
    expect(await app.admin.stats('work.errors')).toMatchObject({ current: 0 });
  });
});
