import type { Clock } from '../../core/clock.js';
import type { Spec } from '../../core/destination-spec.js';
import { detached } from '../../core/detached.js';
import { handled } from '../../core/errors.js';
import { Fifo } from '../../core/fifo.js';
import { clearImmediate, setImmediate } from '../../core/immediates.js';
import type { Entry } from './entry.js';
import { Batch, type Row, type Store, type Written } from './store.js';

/** Something to write, and to show in memory only once it is written. */
export interface Change {
  /** The bytes that it adds to the store; `undefined` if it adds none. */
  readonly growth: number | undefined;
  /** May be called again, with another batch, if the first could not be written. */
  writeTo(batch: Batch): void;
  written(result: Written): void;
  failed(error: unknown): void;
}

const GROUP_BYTES = 32 * 1024 * 1024;
/** A disk that takes no more milliseconds than this for each send can afford twice the writes. */
const QUICK_SEND = 0.015;
const FEWEST_TO_SPLIT = 16;
/** Handling this many messages takes about as long as a write. */
const READS_WORTH_A_WRITE = 64;
/** Senders lose little by missing a write that takes no more milliseconds than this. */
const QUICK_WRITE = 5;
const NOTHING_WRITTEN: Written = { duplicates: [], claimed: new Map() };

class Outcome {
  resolve!: () => void;
  reject!: (error: unknown) => void;
  readonly promise: Promise<void> = handled(
    new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    }),
  );
}

/** The changes that share one write. They also share their promises, which saves making one for each. */
class Group {
  readonly changes: Change[] = [];
  bytes = 0;
  /** The changes that add to the store. */
  sends = 0;
  /** The messages that it reads for consumers. */
  reads = 0;
  readonly growing = new Outcome();
  readonly others = new Outcome();
}

/** Group commit: one write at a time, which carries every change made while the one before was under way. */
export class Journal {
  private readonly groups = new Fifo<Group>();
  /** `undefined` for a destination to delete. */
  private readonly unsaved = new Map<string, Spec | undefined>();
  private busy = false;
  private scheduled: NodeJS.Immediate | undefined;
  /**
   * Senders that await one write would all wait for the store, and the store then for all of them. So on a quick disk a
   * write starts as soon as it has this many sends, which is half of them, and the halves take turns.
   */
  private enoughSends = Number.POSITIVE_INFINITY;
  private lastOutcome: Promise<void> = Promise.resolve();

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {}

  /** While the store cannot be reached it may be another's, so nothing may be handed out. */
  get isCutOff(): boolean {
    return this.store.problem !== undefined;
  }

  add(change: Change): Promise<void> {
    let group = this.groups.last;
    if (!group || group.bytes >= GROUP_BYTES) {
      group = new Group();
      this.groups.push(group);
      this.lastOutcome = group.others.promise;
      if (!this.busy) this.flushSoon();
    }
    group.changes.push(change);
    if (change.growth === undefined) return group.others.promise;
    group.bytes += change.growth;
    group.sends++;
    this.flushIfEnough();
    return group.growing.promise;
  }

  /** For each message that the change added last is to read. */
  noteRead(): void {
    const group = this.groups.last;
    if (group) group.reads++;
  }

  /** Goes with every write from the next on, until one succeeds, so that no row is stored before its destination. */
  save(name: string, spec: Spec | undefined): void {
    this.unsaved.set(name, spec);
  }

  /** For a write that nothing in memory waits on. */
  write(writeTo: (batch: Batch) => void): Promise<void> {
    return this.add({ growth: undefined, writeTo, written: () => {}, failed: () => {} });
  }

  /** Deletes rows that the index has already let go of. */
  remove(seqs: readonly number[]): Promise<void> {
    return this.write((batch) => seqs.forEach((seq) => void batch.remove.push(seq)));
  }

  /** Resolves once every change made so far has been written or has failed. */
  flushed(): Promise<void> {
    return this.lastOutcome.catch(() => {});
  }

  /** The rows of those entries that still exist, in the same order. */
  async read(entries: readonly Entry[]): Promise<[Entry, Row][]> {
    const rows = new Map(entries.map((entry) => [entry.seq, entry.row]));
    const missing = entries.filter((entry) => !entry.row).map((entry) => entry.seq);
    if (missing.length > 0) for (const [seq, row] of await this.store.read(missing)) rows.set(seq, row);
    return entries.flatMap((entry): [Entry, Row][] => {
      const row = rows.get(entry.seq);
      return row && entry.state !== 'gone' ? [[entry, row]] : [];
    });
  }

  private flushSoon(): void {
    this.busy = true;
    this.scheduled = detached(() => setImmediate(() => void this.flush()));
  }

  private flushIfEnough(): void {
    if ((this.groups.first?.sends ?? 0) >= this.enoughSends) this.flushNow();
  }

  private flushNow(): void {
    if (!this.scheduled) return;
    clearImmediate(this.scheduled);
    detached(() => void this.flush());
  }

  private noteWrite({ sends }: Group, time: number): void {
    const all = sends + (this.groups.first?.sends ?? 0);
    const splits = all >= FEWEST_TO_SPLIT && time < sends * QUICK_SEND;
    this.enoughSends = splits ? all / 2 : Number.POSITIVE_INFINITY;
  }

  private async flush(): Promise<void> {
    this.scheduled = undefined;
    const group = this.groups.shift();
    if (!group) {
      this.busy = false;
      return;
    }
    let { changes } = group;
    const since = this.clock.elapsed();
    let result = await this.attempt(changes);
    const time = this.clock.elapsed() - since;
    this.noteWrite(group, time);
    if (result instanceof Error && changes.some(grows)) {
      // A full disk must not stop consumers, since they are what frees space.
      for (const change of changes.filter(grows)) change.failed(result);
      group.growing.reject(result);
      changes = changes.filter((change) => !grows(change));
      result = await this.attempt(changes);
    }
    this.flushSoon();
    if (result instanceof Error) {
      for (const change of changes) change.failed(result);
      group.others.reject(result);
    } else {
      for (const change of changes) change.written(result);
      group.growing.resolve();
      group.others.resolve();
    }
    // Consumers go on as soon as this returns, and the store can read their next messages meanwhile.
    const readsAhead = (this.groups.first?.reads ?? 0) >= READS_WORTH_A_WRITE;
    if (readsAhead && (group.sends === 0 || time < QUICK_WRITE)) this.flushNow();
    else this.flushIfEnough();
  }

  private async attempt(changes: readonly Change[]): Promise<Written | Error> {
    const batch = new Batch(this.clock.now());
    for (const change of changes) {
      change.writeTo(batch);
      batch.growth += change.growth ?? 0;
    }
    const specs = [...this.unsaved];
    for (const [name, spec] of specs) {
      if (spec) batch.destinations.push(spec);
      else batch.dropped.push(name);
    }
    try {
      const written = batch.isEmpty ? NOTHING_WRITTEN : await this.store.write(batch);
      for (const [name, spec] of specs) if (this.unsaved.get(name) === spec) this.unsaved.delete(name);
      return written;
    } catch (error) {
      return error instanceof Error ? error : new Error(String(error));
    }
  }
}

function grows(change: Change): boolean {
  return change.growth !== undefined;
}
