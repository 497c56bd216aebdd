import { z } from 'zod';
import { quotaOption, thresholdOption } from '../core/bounds-options.js';
import type { Quota, Threshold } from '../core/destination-spec.js';
import { invalidOption, optionsOf, parseOptions, wholeNumber } from '../core/options.js';
import { Broker } from '../provider/built-in/broker.js';
import { MemoryStore } from '../provider/built-in/memory-store.js';
import { PostgresStore } from '../provider/built-in/postgres/postgres-store.js';
import { SqliteStore } from '../provider/built-in/sqlite/sqlite-store.js';
import type { Store } from '../provider/built-in/store.js';
import type { Provider } from '../provider/provider.js';
import { DEFAULT_STORE, directoryOf, splitUrl } from './provider-url.js';

export interface BuiltInOptions {
  /** `'file:<directory>'`, `'postgres://…'` or `'memory:'`. Default: `'file:.beanpost'`. */
  readonly store?: string | undefined;
  /** For all destinations together. Default: as many messages as 30% of the heap can keep track of. */
  readonly quota?: Quota | undefined;
  /** For all destinations together. Default: none. */
  readonly threshold?: Threshold | undefined;
  /** The bytes of memory for messages that need no storing; more are paged to disk. Default: 64 MiB, or 1/16 of the heap. */
  readonly memory?: number | undefined;
}

const builtInOptions = optionsOf({
  store: z.string({ error: 'must be a URL' }).default(DEFAULT_STORE),
  quota: quotaOption.optional(),
  threshold: thresholdOption.optional(),
  memory: wholeNumber(0).optional(),
});

/** The built-in broker. A plain `file:`, `postgres://` or `memory:` URL as `provider` is the same with no other option. */
export function builtIn(options: BuiltInOptions = {}): Provider {
  const { store: url, ...settings } = parseOptions('builtIn()', builtInOptions, options);
  const store = storeAt(url.trim());
  if (!store)
    throw invalidOption('builtIn()', `option "store" must be 'file:<directory>', 'postgres://…' or 'memory:'`);
  return new Broker(store.create(), settings);
}

/** Two URLs with one `key` name one store. */
export function storeAt(url: string): { readonly key: string; create(): Store } | undefined {
  const [given, rest] = splitUrl(url);
  const scheme = given.toLowerCase();
  if (scheme === 'memory') return { key: `memory:${rest}`, create: () => new MemoryStore() };
  if (scheme === 'postgres' || scheme === 'postgresql') return { key: url, create: () => new PostgresStore(url) };
  const directory = directoryOf(url);
  return directory ? { key: `file:${directory}`, create: () => new SqliteStore(directory) } : undefined;
}
