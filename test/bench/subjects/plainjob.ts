import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { better, defineQueue, defineWorker, JobStatus } from 'plainjob';
import { type OpenSubject, Order } from '../subject.js';

const logger = { error: console.error, warn() {}, info() {}, debug() {} };

const open: OpenSubject = async (folder, name) => {
  const file = join(folder, `${name}.db`);
  const database = new Database(file);
  const queue = defineQueue({ connection: better(database), logger });
  database.pragma('synchronous = FULL'); // Its own setting does not sync a commit.
  let worker: ReturnType<typeof defineWorker> | undefined;
  let working: Promise<void> | undefined;
  const count = async (type: string) => queue.countJobs({ type }) - queue.countJobs({ type, status: JobStatus.Done });
  return {
    async send(body) {
      queue.add('input', Order.parse(body));
      await setImmediate(); // It writes on this thread, so its worker's timer would otherwise never fire.
    },
    fill: async (bodies) => queue.addMany('input', bodies),
    async consume(handling, onHandled) {
      const handle = async ({ data }: { data: string }) => {
        const body = Order.parse(JSON.parse(data));
        if (handling === 'forward') queue.add('output', Order.parse(body));
        onHandled(body);
      };
      // All its calls block, so more workers would only take turns.
      worker = defineWorker('input', handle, { queue, logger, pollIntervall: 1 });
      working = worker.start();
    },
    unsettled: () => count('input'),
    forwarded: () => count('output'),
    async close() {
      await worker?.stop();
      await working;
      queue.close();
      for (const end of ['', '-wal', '-shm']) await rm(file + end, { force: true });
    },
  };
};

export default open;
