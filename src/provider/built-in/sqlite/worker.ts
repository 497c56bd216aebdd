import { type MessagePort, parentPort } from 'node:worker_threads';
import { Database } from './database.js';
import type { Answer, Call, Calls } from './protocol.js';
import { openFile } from './schema.js';

const port = parentPort as MessagePort;
let database: Database;
let reclaimStep: NodeJS.Immediate | undefined;

const calls: Calls = {
  open(directory) {
    database = new Database(openFile(directory));
    reclaimSoon();
    return database.destinations();
  },
  scan: (after, limit) => database.scan(after, limit),
  read: (seqs) => database.read(seqs),
  write(batch) {
    if (batch.remove.length > 0) reclaimSoon();
    return database.write(batch);
  },
  close() {
    clearImmediate(reclaimStep);
    database?.close();
  },
};

/** In steps, between which calls are served. */
function reclaimSoon(): void {
  reclaimStep ??= setImmediate(() => {
    reclaimStep = undefined;
    try {
      if (database.reclaim()) reclaimSoon();
    } catch {
      // Free pages are still reused. A disk or file at fault fails the next write too, which reports it.
    }
  });
}

function answer([name, ...args]: Call): Answer {
  try {
    return [(calls[name] as (...args: unknown[]) => unknown)(...args)];
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    return [undefined, { code, message }];
  }
}

port.on('message', (call: Call) => port.postMessage(answer(call)));
