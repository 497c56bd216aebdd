import {
  Batch,
  type RowSummary,
  type Rows,
  type SavedSpec,
  type Store,
  type StoredLogbook,
  type Written,
} from '../../provider/built-in/store.js';
import type { StoredDecision } from '../../provider/provider.js';
import { contractEnvironment } from './cases.js';

/** One store at a time on one storage. */
export class StoreRig {
  /** What the last opening resolved to. */
  found: SavedSpec[] = [];
  private store: Store;

  constructor(private readonly create: () => Store) {
    this.store = create();
  }

  async open(): Promise<void> {
    this.found = await this.store.open({ ...contractEnvironment(), onBack() {}, onLost() {} });
  }

  async reopen(): Promise<SavedSpec[]> {
    await this.close();
    this.store = this.create();
    await this.open();
    return this.found;
  }

  close(): Promise<void> {
    return this.store.close();
  }

  identity(): string {
    return this.store.identity;
  }

  async decisions(): Promise<Set<StoredDecision>> {
    return new Set(await this.store.decisions());
  }

  logbooks(): Promise<Map<string, StoredLogbook>> {
    return this.store.logbooks();
  }

  write({ now = 0, ...fields }: Partial<Batch>): Promise<Written> {
    return this.store.write(Object.assign(new Batch(now), fields));
  }

  async remembered(now: number, ...keys: string[]): Promise<Set<string>> {
    return new Set(await this.store.remembered(keys, now));
  }

  read(...seqs: number[]): Promise<Rows> {
    return this.store.read(seqs);
  }

  scan(after = 0, limit = 1000): Promise<RowSummary[]> {
    return this.store.scan(after, limit);
  }

  async seqs(after?: number, limit?: number): Promise<number[]> {
    return (await this.scan(after, limit)).map(({ seq }) => seq);
  }
}
