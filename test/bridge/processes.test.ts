import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { bridge, type Guarantee, queue } from 'beanpost';
import { describe, expect, it, onTestFinished } from 'vitest';
import { range } from '../container/support.js';
import { node, root } from '../package/project.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { eventually } from '../support/wait.js';
import { doorTo, plainChannel } from './support.js';

const programs = join(root, 'test/bridge/programs');
const outbox = queue('outbox');
const COUNT = 1200;
const sources = [
  { name: 'a file', setUp: async () => `file:${tempFolder()}` },
  ...brokers.map((broker) => ({ name: broker.name, setUp: async () => (await freshVhost(broker)).url })),
];

describe.each(sources)('a bridge from $name that is killed in mid-transfer', ({ setUp }) => {
  /** Resolves to the bodies at the target, once a second run has moved the last message. */
  async function transfer(guarantee: Guarantee) {
    const [provider, folder] = [await setUp(), tempFolder()];
    const sender = await startApp({ provider });
    await Promise.all(range(COUNT).map((n) => sender.send(outbox, n)));
    await sender.stop();
    const child = fork(join(programs, 'killed.js'), [provider, folder, guarantee], { execArgv: [] });
    onTestFinished(() => void child.kill('SIGKILL'));
    expect(await once(child, 'close')).toEqual([null, 'SIGKILL']);
    const inbox = queue<number>('inbox', { provider: `file:${folder}` });
    const app = await startApp({ provider, bridges: [bridge({ from: outbox, to: inbox, guarantee })] });
    await app.send(outbox, COUNT);
    return eventually(async () => {
      await drained(app, outbox);
      const bodies = (await app.admin.browse(inbox, { limit: 10_000 })).messages.map(({ body }) => body as number);
      expect(bodies).toContain(COUNT);
      return bodies.toSorted((a, b) => a - b);
    });
  }

  it('delivers each message exactly once', async () => {
    expect(await transfer('exactly-once')).toEqual(range(COUNT + 1));
  });

  it('repeats some and loses none, at least once', async () => {
    const bodies = await transfer('at-least-once');
    expect([...new Set(bodies)]).toEqual(range(COUNT + 1));
    expect(bodies.length).toBeGreaterThan(COUNT + 1);
  });

  it('repeats none, at most once', async () => {
    const bodies = await transfer('at-most-once');
    expect(bodies).toEqual([...new Set(bodies)]);
    expect(bodies.length).toBeGreaterThan(100);
  });
});

describe.each(brokers)('a bridge and $name', (broker) => {
  it('parks a message with no id rather than break exactly-once', async () => {
    const { url } = await freshVhost(broker);
    const bridges = [bridge({ from: outbox, to: queue('inbox', { provider: 'memory:' }), guarantee: 'exactly-once' })];
    const app = await startApp({ provider: url, bridges });
    (await plainChannel(url)).sendToQueue('outbox', Buffer.from('1'));
    expect(await messagesIn(app, 'outbox.errors', 1)).toMatchObject([
      { body: 1, failure: { error: { message: expect.stringContaining('it has no id') } } },
    ]);
  });
});

describe.each(brokers.slice(0, 1))('a program whose bridges cannot reach $name', (broker) => {
  it.each(['close', 'silence'] as const)('starts, sends, stops and exits by itself, after a %s', async (fault) => {
    const door = await doorTo(broker, 'unused');
    door[fault]();
    expect(await node(root, [join(programs, 'stranded.js'), door.url])).toBe('degraded\n0 timers');
  });
});
