import { systemClock } from '../../src/core/clock.js';
import { Broker } from '../../src/provider/built-in/broker.js';
import { MemoryStore } from '../../src/provider/built-in/memory-store.js';
import { PostgresStore } from '../../src/provider/built-in/postgres/postgres-store.js';
import { SqliteStore } from '../../src/provider/built-in/sqlite/sqlite-store.js';
import type { Provider } from '../../src/provider/provider.js';
import { rabbitmq } from '../../src/provider/rabbitmq/rabbitmq-provider.js';
import { tempFolder } from './folders.js';
import { recordLogs } from './logs.js';
import { freshStoreUrl, sharedPostgres } from './postgres.js';
import { brokers, freshVhost } from './rabbitmq.js';
import { startServer } from './remote.js';

export interface ProviderUnderTest {
  readonly name: string;
  /** Makes an empty broker for one test. Each call of the result is a new provider for it, as after a restart. */
  setUp(): Promise<() => Provider>;
}

export const memoryProvider: ProviderUnderTest = {
  name: 'memory',
  async setUp() {
    const store = new MemoryStore();
    return () => new Broker(store);
  },
};

export const fileProvider: ProviderUnderTest = {
  name: 'file',
  async setUp() {
    const folder = tempFolder();
    return () => new Broker(new SqliteStore(folder));
  },
};

export const remoteProvider: ProviderUnderTest = {
  name: 'remote',
  async setUp() {
    const { provider } = await startServer({}, { provider: `file:${tempFolder()}` });
    return () => provider();
  },
};

export const builtInProviders = [memoryProvider, fileProvider, remoteProvider];

export const rabbitMqProviders = brokers.map(
  (broker): ProviderUnderTest => ({
    name: broker.name,
    async setUp() {
      const { url } = await freshVhost(broker);
      return () => rabbitmq({ urls: url });
    },
  }),
);

/** What every provider must do is tested with `describe.each(providers)`. */
export const providers = [...builtInProviders, ...rabbitMqProviders];

/** Empty where no PostgreSQL is installed. */
export const postgresProviders: ProviderUnderTest[] = sharedPostgres
  ? [
      {
        name: 'PostgreSQL',
        async setUp() {
          const url = freshStoreUrl();
          return () => new Broker(new PostgresStore(url));
        },
      },
    ]
  : [];

/** For what depends on the store too: failures, starts and stops. */
export const providersAndStores = [...providers, ...postgresProviders];

export function testEnvironment() {
  return { clock: systemClock, log: recordLogs().logger };
}
