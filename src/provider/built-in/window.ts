import { backoffDelay, RECOVERY_BACKOFF } from '../../core/backoff.js';
import type { Timer } from '../../core/clock.js';
import { describeError } from '../../core/failure.js';
import type { Environment } from '../provider.js';
import { type Entry, isWaiting } from './entry.js';
import { READ_BYTES, READ_MESSAGES } from './heap.js';
import type { Journal } from './journal.js';
import { Members } from './members.js';
import type { Memory } from './memory.js';
import type { Row, Rows } from './store.js';

const SMALLEST_LIMIT = 4;
/** Once all windows together hold this much, each may hold only `LEAST_BYTES`. */
const ALL_BYTES = READ_BYTES * 4;
const LEAST_BYTES = READ_BYTES / 64;
/** A full window of larger bodies would outlast the young generation, so they get half of one. */
const SMALL_BODY = 512;
/** A window that lasts longer than this holds more than its consumers need. */
const SLOW_REFILL = 100;

/**
 * The stored messages of one queue whose bodies are in memory, ready to hand out. They are claimed in the store first,
 * in the write that stores or reads them, so a delivery costs no write of its own. Each is a suspect after a crash, so
 * the window grows only while consumers outrun it.
 */
export class Window {
  /** How many lanes share it. */
  lanes = 0;
  private limit = SMALLEST_LIMIT;
  private loading = 0;
  private readonly entries = new Members();
  private bytes = 0;
  private toLoad: Entry[] = [];
  private starved = false;
  private lastLoad = 0;
  private failures = 0;
  private pause: Timer | undefined;

  constructor(
    private readonly journal: Journal,
    private readonly environment: Environment,
    private readonly memory: Memory,
    private readonly onLoaded: () => void,
  ) {}

  /** How many messages one lane may read ahead. */
  get share(): number {
    return Math.min(this.limit, Math.ceil(READ_MESSAGES / this.lanes));
  }

  /** Past the limit in bytes, lanes read in turn. If all read at once, each would evict the others' messages. */
  get mayLoad(): boolean {
    return this.hasBytesLeft || this.loading === 0;
  }

  /** Half of it is waiting for the next write. Were the rest to join that write, consumers would have nothing to do during it. */
  get isHalfAsked(): boolean {
    return this.toLoad.length * 2 >= this.limit;
  }

  get hasRoom(): boolean {
    return this.entries.size < this.limit && this.hasBytesLeft;
  }

  get hasBytesLeft(): boolean {
    return this.bytes < (this.memory.windows < ALL_BYTES ? READ_BYTES : LEAST_BYTES);
  }

  get isOverfull(): boolean {
    return (
      this.entries.size >= (READ_MESSAGES + this.lanes) * 2 ||
      (this.bytes >= ALL_BYTES && this.entries.size > SMALLEST_LIMIT)
    );
  }

  /** Keeps the body of a message that is about to be written as claimed. */
  keep(entry: Entry, row: Row): void {
    entry.row = row;
    this.enter(entry);
  }

  load(entry: Entry): void {
    if (!entry.stored || entry.isInWindow || this.pause) return;
    this.enter(entry);
    if (this.toLoad.push(entry) === 1) this.loadWithNextWrite();
    this.journal.noteRead();
  }

  noteStarved(): void {
    this.starved = true;
  }

  /** Lets go of the body. The claim stays, for whoever now settles the message. */
  leave(entry: Entry): void {
    if (!this.entries.delete(entry)) return;
    this.bytes -= entry.size;
    this.memory.windows -= entry.size;
    entry.row = undefined;
  }

  /** Lets go of both the body and the claim. */
  evict(evicted: readonly Entry[] = this.entries.all()): void {
    for (const entry of evicted) this.leave(entry);
    const seqs = evicted.filter((entry) => !entry.interrupted).map((entry) => entry.seq);
    // If this write fails, the claims that stay only make those messages look redelivered after a restart.
    if (seqs.length > 0) void this.journal.write((batch) => seqs.forEach((seq) => void batch.unclaim.push(seq)));
  }

  close(): void {
    this.pause?.cancel();
    this.evict();
  }

  private enter(entry: Entry): void {
    this.entries.add(entry);
    this.bytes += entry.size;
    this.memory.windows += entry.size;
  }

  private loadWithNextWrite(): void {
    const entries = this.toLoad;
    this.loading++;
    void this.journal.add({
      growth: undefined,
      writeTo: (batch) => {
        if (this.toLoad === entries) this.toLoad = [];
        for (const entry of entries) if (entry.isInWindow) batch.claim.push(entry.seq);
      },
      written: ({ claimed }) => {
        this.loading--;
        this.loaded(entries, claimed);
      },
      failed: (error) => {
        this.loading--;
        this.loadFailed(entries, error);
      },
    });
  }

  private loaded(entries: readonly Entry[], rows: Rows): void {
    const missing: Entry[] = [];
    for (const entry of entries) {
      if (!entry.isInWindow) continue;
      entry.row ??= rows.get(entry.seq);
      if (!entry.row && isWaiting(entry) && !this.toLoad.includes(entry)) missing.push(entry);
    }
    if (missing.length > 0) this.loadFailed(missing, new Error('the store has lost a message that the index holds'));
    else this.failures = 0;
    this.resize(entries, rows.size);
    this.onLoaded();
  }

  /** `together` counts what all windows have read in the same write. Many queues then share the room of a few. */
  private resize(loaded: readonly Entry[], together: number): void {
    const now = this.environment.clock.elapsed();
    const bytes = loaded.reduce((sum, { size }) => sum + size, 0);
    const most = bytes > loaded.length * SMALL_BODY ? Math.ceil(READ_MESSAGES / 2) : READ_MESSAGES;
    if (together > READ_MESSAGES * 8) this.limit = Math.max(this.limit / 2, SMALLEST_LIMIT);
    else if (this.starved && loaded.length * 2 >= this.limit) this.limit = Math.min(this.limit * 2, most);
    else if (now - this.lastLoad > SLOW_REFILL) this.limit = Math.max(this.limit / 2, SMALLEST_LIMIT);
    this.starved = false;
    this.lastLoad = now;
  }

  private loadFailed(entries: readonly Entry[], error: unknown): void {
    for (const entry of entries) this.leave(entry);
    const { clock, log } = this.environment;
    log.error({ error: describeError(error) }, 'could not read messages from the store; trying again');
    this.pause ??= clock.after(backoffDelay(RECOVERY_BACKOFF, ++this.failures), () => {
      this.pause = undefined;
      this.onLoaded();
    });
  }
}
