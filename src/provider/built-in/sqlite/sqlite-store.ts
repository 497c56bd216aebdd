import { statSync } from 'node:fs';
import { rename, rm, statfs } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import type { Spec } from '../../../core/destination-spec.js';
import { detached } from '../../../core/detached.js';
import { BeanpostError, hasCode } from '../../../core/errors.js';
import { describeError } from '../../../core/failure.js';
import { Fifo } from '../../../core/fifo.js';
import type { Storage, StoredDecision } from '../../provider.js';
import { STORE_FILE } from '../../store-file.js';
import { appendRow, type Cells, toRows, toSummaries } from '../columns.js';
import type { Batch, Row, RowSummary, Rows, Store, StoredLogbook, Written } from '../store.js';
import type { Answer, Calls, Refusal } from './protocol.js';

const BACKUP_POLL = 10;

/** The file store. SQLite runs on a worker thread, so that a sync never blocks the event loop. */
export class SqliteStore implements Store {
  readonly durable = true;
  identity = 'file:';
  private readonly directory: string;
  private readonly callers = new Fifo<(answer: Answer) => void>();
  private worker: Worker | undefined;
  private lastWords: Refusal = { code: undefined, message: 'it is not open' };

  constructor(directory: string) {
    this.directory = resolve(directory);
  }

  async open(): Promise<Spec[]> {
    // The host's own flags, such as loaders and --input-type, are not meant for this thread.
    const flags = { execArgv: [], env: { ...process.env, NODE_OPTIONS: '' } };
    const options = { ...flags, resourceLimits: { maxYoungGenerationSizeMb: 12 } }; // It keeps nothing between calls.
    const worker = detached(() => new Worker(createRequire(import.meta.url).resolve('#sqlite-worker'), options));
    worker.on('message', (answer: Answer) => this.callers.shift()?.(answer));
    worker.on('error', ({ message }: Error) => {
      this.lastWords = { code: undefined, message: `its thread has stopped: ${message}` };
    });
    worker.on('exit', () => {
      this.worker = undefined;
      while (this.callers.size > 0) this.callers.shift()?.([undefined, this.lastWords]);
    });
    this.worker = worker;
    try {
      const { id, destinations } = await this.call('open', this.directory);
      this.identity = `file:${id}`;
      return destinations.map((json) => JSON.parse(json));
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  async scan(after: number, limit: number): Promise<RowSummary[]> {
    return toSummaries(await this.call('scan', after, limit));
  }

  async read(seqs: readonly number[]): Promise<Rows> {
    return toRows(await this.call('read', seqs));
  }

  remembered(keys: readonly string[], now: number): Promise<string[]> {
    return this.call('remembered', keys, now);
  }

  async write(batch: Batch): Promise<Written> {
    const { now, growth, dropped, claim, remove } = batch;
    const put: Cells = [];
    const once: Cells = [];
    const onceRows: Cells = [];
    const putClaimed: number[] = [];
    const unclaim = [...batch.unclaim];
    const append = (cells: Cells, rows: readonly Row[]): void => {
      for (const row of rows) {
        appendRow(cells, row);
        (row.claimed ? putClaimed : unclaim).push(row.seq);
      }
    };
    append(put, batch.put);
    for (const { key, until, rows } of batch.putOnce) {
      once.push(key, until, rows.length);
      append(onceRows, rows);
    }
    const destinations = batch.destinations.map((spec): [string, string] => [spec.name, JSON.stringify(spec)]);
    const written = await this.call('write', {
      now,
      growth,
      destinations,
      dropped,
      put,
      once,
      onceRows,
      putClaimed,
      unclaim,
      claim,
      remove,
      decide: batch.decide.map(({ id, resources }) => [id, JSON.stringify(resources)]),
      forget: batch.forget,
      logbooks: [...batch.logbooks].map(([client, book]) => [client, JSON.stringify(book)]),
    });
    return { duplicates: written.duplicates, claimed: toRows(written.claimed) };
  }

  async decisions(): Promise<StoredDecision[]> {
    return (await this.call('decisions')).map(([id, resources]) => ({ id, resources: JSON.parse(resources) }));
  }

  async logbooks(): Promise<Map<string, StoredLogbook>> {
    return new Map((await this.call('logbooks')).map(([client, book]) => [client, JSON.parse(book)]));
  }

  async storage(): Promise<Storage> {
    const file = join(this.directory, STORE_FILE);
    const sizeOf = (path: string): number => statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    const { bavail, bsize } = await statfs(this.directory);
    return { size: sizeOf(file) + sizeOf(`${file}-wal`), free: bavail * bsize };
  }

  /** Under another name until it is whole, so that a copy that was cut short is never taken for a store. */
  async backup(directory: string): Promise<void> {
    const partial = resolve(directory, `${STORE_FILE}.partial`);
    try {
      await this.call('beginBackup', partial);
      while (!(await this.call('isBackupDone', partial))) await setTimeout(BACKUP_POLL);
      await rename(partial, join(directory, STORE_FILE));
    } catch (cause) {
      await rm(partial, { force: true });
      const why = hasCode(cause, 'STORE_FULL') ? 'its disk is full.' : describeError(cause).message;
      throw new BeanpostError('STORE_FAILED', `The backup in ${directory} was not made: ${why}`, { cause });
    }
  }

  async close(): Promise<void> {
    const { worker } = this;
    if (!worker) return;
    try {
      await this.call('close');
    } finally {
      await worker.terminate();
    }
  }

  private call<Name extends keyof Calls>(
    name: Name,
    ...args: Parameters<Calls[Name]>
  ): Promise<ReturnType<Calls[Name]>> {
    return new Promise((resolve, reject) => {
      if (!this.worker) throw this.explain(this.lastWords);
      this.worker.postMessage([name, ...args]);
      this.callers.push(([result, refusal]) => {
        if (refusal) reject(this.explain(refusal));
        else resolve(result as ReturnType<Calls[Name]>);
      });
    });
  }

  private explain({ code = '', message }: Refusal): BeanpostError {
    const store = `The store in ${this.directory}`;
    if (/^SQLITE_(BUSY|LOCKED)/.test(code)) {
      return new BeanpostError(
        'STORE_LOCKED',
        `${store} is in use by another app. To share it, run "beanpost serve" or give that app http: { port: 7070, broker: true }, and give this one provider: 'ws://127.0.0.1:7070'. Else stop that app, or name another directory.`,
      );
    }
    if (code === 'SQLITE_FULL' || code === 'ENOSPC') {
      return new BeanpostError('STORE_FULL', `${store} is on a full disk, so nothing was stored. Free some space.`);
    }
    if (/^SQLITE_(CORRUPT|NOTADB)/.test(code)) {
      return new BeanpostError(
        'STORE_DAMAGED',
        `${store} is damaged: ${message}. Restore a backup, or move the directory aside to start empty.`,
      );
    }
    if (code === 'FORMAT_TOO_NEW') {
      return new BeanpostError(
        'STORE_TOO_NEW',
        `${store} was written by a newer beanpost: ${message}. Upgrade beanpost.`,
      );
    }
    return new BeanpostError('STORE_FAILED', `${store} failed: ${message}${code && ` (${code})`}.`);
  }
}
