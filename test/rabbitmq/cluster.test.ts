import { queue } from 'beanpost';
import { expect, it, onTestFinished } from 'vitest';
import { startApp } from '../support/apps.js';
import { startRabbitMq } from '../support/rabbitmq-node.js';
import { eventually } from '../support/wait.js';
import { type Job, type JournalEntry, onEachBroker, workforce } from './support.js';

const work = queue<Job>('work', { unitOfOrder: (job) => job.unit });
const UNITS = Array.from({ length: 24 }, (_, index) => `unit ${index}`);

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
    const app = await startApp({ provider: urls, destinations: [work] });
    const { hire, journal, handled } = workforce({ urls, ordered: true, options: { concurrency: 8 } });
    const workers = [hire(), hire()];
    await Promise.all(workers.map((worker) => worker.reported('started')));

    let sending = true;
    onTestFinished(() => {
      sending = false;
    });
    const sent = Promise.all(
      UNITS.map(async (unit) => {
        const names: string[] = [];
        while (sending) {
          const name = String(names.length);
          await app.send(work, { unit, name });
          names.push(name);
        }
        return names;
      }),
    );
    const everyUnitAdvances = async () => {
      const firstsOf = (unit: string, entries: JournalEntry[]) =>
        new Set(entries.filter((entry) => entry.unit === unit && entry.event === 'end').map(({ name }) => name)).size;
      const before = journal();
      const advanced = () => {
        const now = journal();
        return UNITS.every((unit) => firstsOf(unit, now) >= firstsOf(unit, before) + 10);
      };
      await Promise.race([sent, expect.poll(advanced, { timeout: 60_000, interval: 200 }).toBe(true)]);
    };

    await everyUnitAdvances();
    await cluster.nodes[0]?.kill();
    await Promise.all(workers.map((worker) => worker.reported('disconnected')));
    await everyUnitAdvances();
    const busy = journal().at(-1)?.pid;
    expect(await workers.find(({ pid }) => pid === busy)?.kill()).toBe('SIGKILL');
    await everyUnitAdvances();
    sending = false;

    const names = await sent;
    expect(handled().length).toBeGreaterThanOrEqual(UNITS.length * 30);
    await eventually(() => {
      const ends = journal().filter(({ event }) => event === 'end');
      const firsts = UNITS.map((unit) => [...new Set(ends.flatMap((end) => (end.unit === unit ? end.name : [])))]);
      expect(firsts).toEqual(names);
    });
    expect(startedEarly(journal())).toEqual([]);
    expect(await app.admin.stats('work.errors')).toMatchObject({ current: 0 });
  });
});
