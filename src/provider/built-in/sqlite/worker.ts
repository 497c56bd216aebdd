import { type MessagePort, parentPort } from 'node:worker_threads';
import { Database } from './database.js';
import type { Answer, Call, Calls } from './protocol.js';
import { openFile } from './schema.js';

/** Pages that a burst has just freed are often wanted again by the next. */
const RECLAIM_DELAY = 1_000;

const port = parentPort as MessagePort;
let database: Database;
/** By file. Those that have ended have an outcome. */
const backups = new Map<string, { readonly error?: unknown }>();
let reclaimStep: NodeJS.Timeout | undefined;

const calls: Calls = {
  open(directory) {
    database = new Database(openFile(directory));
    reclaimAfter(RECLAIM_DELAY);
    return database.contents();
  },
  scan: (after, limit) => database.scan(after, limit),
  read: (seqs) => database.read(seqs),
  remembered: (keys, now) => database.remembered(keys, now),
  write(batch) {
    if (batch.remove.length > 0) reclaimAfter(RECLAIM_DELAY);
    return database.write(batch);
  },
  decisions: () => database.decisions(),
  logbooks: () => database.logbooks(),
  beginBackup(file) {
    database.backup(file).then(
      () => backups.set(file, {}),
      (error: unknown) => backups.set(file, { error }),
    );
  },
  isBackupDone(file) {
    const outcome = backups.get(file);
    backups.delete(file);
    if (outcome?.error) throw outcome.error;
    return outcome !== undefined;
  },
  close() {
    clearTimeout(reclaimStep);
    database?.close();
  },
};

/** In steps, between which calls are served. */
function reclaimAfter(delay: number): void {
  reclaimStep ??= setTimeout(() => {
    reclaimStep = undefined;
    try {
      const again = database.space.reclaim();
      if (again !== 'done') reclaimAfter(again === 'now' ? 0 : RECLAIM_DELAY);
    } catch {
      // Free pages are still reused. A disk or file at fault fails the next write too, which reports it.
    }
  }, delay);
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
