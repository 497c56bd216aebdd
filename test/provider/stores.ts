import { MemoryStore } from '../../src/provider/built-in/memory-store.js';
import { PostgresStore } from '../../src/provider/built-in/postgres/postgres-store.js';
import { SqliteStore } from '../../src/provider/built-in/sqlite/sqlite-store.js';
import type { Store, StoreHost } from '../../src/provider/built-in/store.js';
import { tempFolder } from '../support/folders.js';
import { freshStoreUrl } from '../support/postgres.js';
import { testEnvironment } from '../support/providers.js';

export interface StoreUnderTest {
  readonly name: string;
  /** Makes empty storage for one test. Each call of the result is a store on it, as after a restart. */
  setUp(): () => Store;
}

export const testHost = (): StoreHost => ({ ...testEnvironment(), onBack() {}, onLost() {} });

export const memoryStore: StoreUnderTest = {
  name: 'memory',
  setUp() {
    const store = new MemoryStore();
    return () => store;
  },
};

export const sqliteIn = (folder: string): StoreUnderTest => ({
  name: 'SQLite',
  setUp: () => () => new SqliteStore(folder),
});

export const sqliteStore: StoreUnderTest = { name: 'SQLite', setUp: () => sqliteIn(tempFolder()).setUp() };

/** Not among `stores`, since it needs a server, and real time for its heartbeat. */
export const postgresStore: StoreUnderTest = {
  name: 'PostgreSQL',
  setUp() {
    const url = freshStoreUrl();
    return () => new PostgresStore(url);
  },
};

export const stores = [memoryStore, sqliteStore];
