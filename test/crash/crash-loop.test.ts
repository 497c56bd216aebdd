import { queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { sendAll } from '../session/fixtures.js';
import { fileAddress, postgresAddresses, remoteAddress } from '../support/addresses.js';
import { startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { notesIn, runProgram } from './program.js';
import { bodiesOf, messagesOf, openStore, storeWith } from './store.js';

/** Restarts a program, as a supervisor would, and resolves to how each life ended. */
async function supervise(name: string, folder: string, settings: object = {}) {
  const endings: unknown[] = [];
  do {
    endings.push(await runProgram(name, folder, { ...settings, isFirstLife: endings.length === 0 }).outcome);
  } while (endings.at(-1) === 'SIGKILL' && endings.length < 10);
  return endings;
}

const finishedAfter = (kills: number) => [...Array(kills).fill('SIGKILL'), 'finished'];

describe('a message that kills the process', () => {
  // RabbitMQ has this in its own folder.
  it.for([
    { ...fileAddress, attempts: 4 },
    ...[fileAddress, remoteAddress, ...postgresAddresses].map((each) => ({ ...each, attempts: 2 })),
  ])(
    'runs $attempts times on $name, its limit, and is parked without its neighbours',
    async ({ address, attempts }) => {
      const work = ['before', 'poison', 'after 1', 'after 2', 'after 3', 'after 4', 'after 5'];
      const other = ['other 1', 'other 2', 'other 3', 'other 4', 'other 5', 'other 6'];
      const [provider, folder] = [await address(), tempFolder()];
      const sender = await startApp({ provider });
      await Promise.all(Object.entries({ work, other }).map(([name, bodies]) => sendAll(sender, queue(name), bodies)));
      await sender.stop();
      expect(await supervise('poisoned', folder, { provider, attempts })).toEqual(finishedAfter(attempts));
      expect(notesIn(folder).filter((note) => note === 'ran poison')).toHaveLength(attempts);

      const app = await startApp({ provider });
      expect(await messagesOf(app, 'work.errors')).toMatchObject([
        { body: 'poison', failure: { reason: 'crash', origin: 'work', attempts } },
      ]);
      expect(await bodiesOf(app, 'other.errors')).toEqual([]);
      expect((await bodiesOf(app, 'done')).sort()).toEqual(
        [...work, ...other].filter((body) => body !== 'poison').sort(),
      );
    },
  );
});

describe('a message that was running at a crash', () => {
  it.for(['requester', 'responder'])(
    'gets its reply from a bean that also has such messages, when the %s starts first',
    async (first) => {
      const folder = await storeWith({ front: ['f1', 'f2'], back: ['b1', 'b2'] });
      expect(await supervise('requester', folder, { responderFirst: first === 'responder' })).toEqual(finishedAfter(1));
      expect(notesIn(folder)).toEqual(expect.arrayContaining(['reran f1', 'reran f2', 'reran b1', 'reran b2']));
      expect(await bodiesOf(await openStore(folder), 'done')).toEqual([
        'answer to question of f1',
        'answer to question of f2',
      ]);
    },
  );
});

describe('a message that always fails', () => {
  it('keeps its attempts and its first error when the process is killed between retries', async () => {
    const folder = await storeWith({ work: ['doomed'] });
    expect(await supervise('failing', folder)).toEqual(finishedAfter(3));
    expect(notesIn(folder)).toEqual(['ran 1', 'ran 2', 'ran 3', 'ran 4']);
    const failure = {
      reason: 'error',
      attempts: 4,
      error: { message: 'failure 4' },
      firstError: { message: 'failure 1' },
    };
    expect(await messagesOf(await openStore(folder), 'work.errors')).toMatchObject([{ body: 'doomed', failure }]);
  });
});
