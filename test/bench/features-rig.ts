import { strict as assert } from 'node:assert';
import { mkdtemp, rm } from 'node:fs/promises';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import {
  type App,
  type BeanSettings,
  type BuiltInOptions,
  builtIn,
  type Context,
  createApp,
  type Destination,
  MessageDriven,
} from '../../dist/index.js';
import { CONCURRENCY } from './subject.js';

export interface Feature {
  /** The smaller of its two sizes, in messages. */
  readonly size: number;
  readonly broker?: BuiltInOptions;
  /** Checks its counts, and resolves to the seconds that `count` messages took. */
  run(app: App, count: number): Promise<number>;
}

export const machine = `Node ${process.version}, ${cpus().length} x ${cpus()[0]?.model}, files in ${tmpdir()}.`;
export const whole = (value: number) => Math.round(value).toLocaleString('en-US');

/** The names that contain one of the words on the command line; with no word, all. */
export function chosen(names: string[]) {
  const words = process.argv.slice(2).map((word) => word.toLowerCase());
  const found = names.filter((name) => words.length === 0 || words.some((word) => name.toLowerCase().includes(word)));
  if (found.length === 0) throw new Error(`Nothing matches. Choose from: ${names.join('; ')}.`);
  return found;
}

export async function inFolder<T>(work: (folder: string) => Promise<T>) {
  const folder = await mkdtemp(join(tmpdir(), 'beanpost-bench-'));
  return work(folder).finally(() => rm(folder, { recursive: true }));
}

export async function withApp<T>(folder: string, work: (app: App) => Promise<T>, broker?: BuiltInOptions) {
  const app = createApp({ provider: builtIn({ ...broker, store: `file:${folder}` }), logger: false });
  await app.start();
  return work(app).finally(() => app.stop());
}

export async function timed(work: () => Promise<unknown>) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

export async function inParallel(workers: number, count: number, work: (index: number) => Promise<unknown>) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: workers }, worker));
}

/** Stores a backlog, with more senders than a timed run has. */
export const fill = (count: number, send: (index: number) => Promise<unknown>) => inParallel(1000, count, send);

let beans = 0;

export function addBean(
  app: App,
  destination: Destination,
  settings: BeanSettings,
  handle: (body: never, ctx: Context) => unknown,
) {
  class Bean {
    async onMessage(body: unknown, ctx: Context) {
      return handle(body as never, ctx);
    }
  }
  Object.defineProperty(Bean, 'name', { value: `Bean${++beans}` });
  return app.addBean(MessageDriven(destination, { concurrency: CONCURRENCY, ...settings } as object)(Bean));
}

/** Checks that each of the numbers below `count` is seen exactly once. */
export class Tally {
  private readonly seen: Uint8Array;
  private total = 0;
  private reached = () => {};
  private readonly complete = new Promise<void>((resolve) => {
    this.reached = resolve;
  });

  constructor(private readonly count: number) {
    this.seen = new Uint8Array(count);
  }

  get isComplete() {
    return this.total >= this.count;
  }

  readonly note = ({ id }: { id: number }) => {
    this.seen[id] = 1;
    if (++this.total === this.count) this.reached();
  };

  /** Resolves once all were seen, and their acknowledgements are stored. */
  async finished(app: App, ...destinations: Destination[]) {
    await this.complete;
    for (const destination of destinations) {
      for (;;) {
        const { current, pending } = await app.admin.stats(destination);
        if (current + pending === 0) break;
        await setTimeout(1);
      }
    }
    assert.equal(this.total, this.count, 'messages handled');
    assert.equal(this.seen.indexOf(0), -1, 'first message that was never handled');
  }
}
