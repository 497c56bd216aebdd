import type { Spec } from '../../core/destination-spec.js';
import { Fifo } from '../../core/fifo.js';
import { randomId } from '../../core/ids.js';
import type { StoredDecision } from '../provider.js';
import { summarize } from './entry.js';
import type { Batch, PutOnce, Row, RowSummary, Rows, Store, StoredLogbook, Written } from './store.js';

/** Keeps nothing past the process. It can be opened again after `close`, which lets tests restart a broker. */
export class MemoryStore implements Store {
  readonly durable = false;
  readonly identity = `memory:${randomId()}`;
  private readonly destinations = new Map<string, Spec>();
  private readonly rows = new Map<number, Row>();
  private readonly decided = new Map<string, StoredDecision>();
  private readonly books = new Map<string, StoredLogbook>();
  private readonly keys = new Map<string, number>();
  private readonly keysByAge = new Fifo<string>();

  async open(): Promise<Spec[]> {
    return [...this.destinations.values()];
  }

  async scan(after: number, limit: number): Promise<RowSummary[]> {
    const rows = [...this.rows.values()].filter((row) => row.seq > after).sort((a, b) => a.seq - b.seq);
    return rows.slice(0, limit).map(summarize);
  }

  async read(seqs: readonly number[]): Promise<Rows> {
    return this.find(seqs);
  }

  async remembered(keys: readonly string[], now: number): Promise<string[]> {
    return keys.filter((key) => (this.keys.get(key) ?? 0) > now);
  }

  async write(batch: Batch): Promise<Written> {
    for (const spec of batch.destinations) this.destinations.set(spec.name, spec);
    for (const name of batch.dropped) this.destinations.delete(name);
    for (const row of batch.put) this.rows.set(row.seq, row);
    const duplicates = batch.putOnce.map((put) => !this.putOnce(put, batch.now));
    this.forgetKeys(batch);
    for (const [seq, row] of this.find(batch.unclaim)) this.rows.set(seq, { ...row, claimed: false });
    for (const [seq, row] of this.find(batch.claim)) this.rows.set(seq, { ...row, claimed: true });
    const claimed = this.find(batch.claim);
    for (const seq of batch.remove) this.rows.delete(seq);
    for (const decision of batch.decide) this.decided.set(decision.id, decision);
    for (const id of batch.forget) this.decided.delete(id);
    for (const [client, book] of batch.logbooks) {
      if (book) this.books.set(client, book);
      else this.books.delete(client);
    }
    return { duplicates, claimed };
  }

  async decisions(): Promise<StoredDecision[]> {
    return [...this.decided.values()];
  }

  async logbooks(): Promise<Map<string, StoredLogbook>> {
    return new Map(this.books);
  }

  async close(): Promise<void> {}

  private find(seqs: readonly number[]): Rows {
    const found = new Map<number, Row>();
    for (const seq of seqs) {
      const row = this.rows.get(seq);
      if (row) found.set(seq, row);
    }
    return found;
  }

  private putOnce({ key, until, rows }: PutOnce, now: number): boolean {
    if ((this.keys.get(key) ?? 0) > now) return false;
    if (!this.keys.has(key)) this.keysByAge.push(key);
    this.keys.set(key, until);
    for (const row of rows) this.rows.set(row.seq, row);
    return true;
  }

  /** Passes over a few live keys at each write, so that a long window in front does not keep the short ones behind it. */
  private forgetKeys({ now, putOnce }: Batch): void {
    for (let passes = 1 + putOnce.length * 2; passes > 0; ) {
      const key = this.keysByAge.shift();
      if (key === undefined) return;
      if ((this.keys.get(key) ?? 0) <= now) {
        this.keys.delete(key);
        continue;
      }
      this.keysByAge.push(key);
      passes--;
    }
  }
}
