import { setImmediate } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import type { Spec } from '../../../src/core/destination-spec.js';
import { Broker, type BrokerSettings } from '../../../src/provider/built-in/broker.js';
import type { Batch, Store } from '../../../src/provider/built-in/store.js';
import { recordLogs } from '../../support/logs.js';
import { type Reader, Rig } from '../rig.js';
import type { StoreUnderTest } from '../stores.js';
import { FakeClock } from './fake-clock.js';

/** Passes every call to a real store, and lets a test count, watch or refuse them. */
export class WatchedStore implements Store {
  readonly durable = true;
  readonly identity = 'watched';
  readonly underWay = new Set<Promise<unknown>>();
  calls = 0;
  writes = 0;
  /** Throw from it to refuse the write. */
  beforeWrite: (batch: Batch) => void = () => {};
  onRow: (row: object) => void = () => {};
  private store!: Store;

  constructor(private readonly create: () => Store) {}

  open() {
    this.store = this.create();
    return this.store.open();
  }

  scan(after: number, limit: number) {
    return this.watch(this.store.scan(after, limit));
  }

  async read(seqs: readonly number[]) {
    const rows = await this.watch(this.store.read(seqs));
    for (const row of rows.values()) this.onRow(row);
    return rows;
  }

  remembered(keys: readonly string[], now: number) {
    return this.watch(this.store.remembered(keys, now));
  }

  async write(batch: Batch) {
    this.writes++;
    this.beforeWrite(batch);
    const written = await this.watch(this.store.write(batch));
    for (const row of [...batch.put, ...written.claimed.values()]) this.onRow(row);
    return written;
  }

  close() {
    return this.store.close();
  }

  private watch<T>(call: Promise<T>) {
    this.calls++;
    this.underWay.add(call);
    return call.finally(() => this.underWay.delete(call));
  }
}

/** The longest chain of immediates between two calls to the store is shorter than this. */
const QUIET_TURNS = 5;

/** With a fake clock and a watched store, a test can tell when the broker has nothing left to do. */
export class BrokerRig extends Rig {
  readonly store: WatchedStore;
  readonly clock: FakeClock;
  readonly logged: Record<string, unknown>[];

  constructor(underTest: StoreUnderTest, specs: readonly Spec[], settings?: BrokerSettings) {
    const store = new WatchedStore(underTest.setUp());
    const clock = new FakeClock();
    const { lines, logger } = recordLogs();
    super(() => new Broker(store, settings), { clock, log: logger }, specs);
    this.store = store;
    this.clock = clock;
    this.logged = lines;
  }

  async quiet() {
    for (let turns = 0; turns < QUIET_TURNS; turns++) {
      const { calls, underWay } = this.store;
      const busy = underWay.size > 0;
      await Promise.allSettled(underWay);
      await setImmediate();
      if (busy || this.store.calls !== calls) turns = -1;
    }
  }

  async advance(duration: number) {
    this.clock.advance(duration);
    await this.quiet();
  }

  /** All that the reader can get now, up to `limit`. */
  async available(reader: Reader, limit = Number.POSITIVE_INFINITY) {
    const taken = reader.pull(limit);
    await this.quiet();
    reader.onWake = () => {};
    return taken;
  }
}

export async function startBroker(underTest: StoreUnderTest, ...specs: Spec[]) {
  const rig = new BrokerRig(underTest, specs);
  onTestFinished(() => rig.provider.close());
  await rig.open();
  return rig;
}
