import { quotaOption, thresholdOption } from '../core/bounds-options.js';
import type { Quota, Threshold } from '../core/destination-spec.js';
import { hasMethods, invalidOption, optionsOf, parseOptions, valueThat, wholeNumber } from '../core/options.js';
import { Broker } from '../provider/built-in/broker.js';
import { MemoryStore } from '../provider/built-in/memory-store.js';
import { PostgresStore } from '../provider/built-in/postgres/postgres-store.js';
import { SqliteStore } from '../provider/built-in/sqlite/sqlite-store.js';
import type { Store } from '../provider/built-in/store.js';
import type { Provider } from '../provider/provider.js';
import { DEFAULT_STORE, directoryOf, splitUrl } from './provider-url.js';

export interface BuiltInOptions {
  /** `'file:<directory>'`, `'postgres://…'`, `'memory:'` or a `Store` of your own. Default: `'file:.beanpost'`. */
  readonly store?: Store | string | undefined;
  /** For all destinations together. Default: as many messages as 30% of the heap can keep track of. */
  readonly quota?: Quota | undefined;
  /** For all destinations together. Default: none. */
  readonly threshold?: Threshold | undefined;
  /** The bytes of memory for messages that need no storing; more are paged to disk. Default: 64 MiB, or 1/16 of the heap. */
  readonly memory?: number | undefined;
}

const STORE_METHODS = ['open', 'scan', 'read', 'remembered', 'write', 'decisions', 'logbooks', 'close'];

const builtInOptions = optionsOf({
  store: valueThat<Store | string>(
    (value) => typeof value === 'string' || hasMethods(value, ...STORE_METHODS),
    `a URL, or a Store with the methods ${STORE_METHODS.join(', ')}`,
  ).default(DEFAULT_STORE),
  quota: quotaOption.optional(),
  threshold: thresholdOption.optional(),
  memory: wholeNumber(0).optional(),
});

/** The built-in broker. A plain `file:`, `postgres://` or `memory:` URL as `provider` is the same with no other option. */
export function builtIn(options: BuiltInOptions = {}): Provider {
  const { store: given, ...settings } = parseOptions('builtIn()', builtInOptions, options);
  const store = typeof given === 'string' ? storeAt(given.trim())?.create() : given;
  if (!store)
    throw invalidOption('builtIn()', `option "store" must be 'file:<directory>', 'postgres://…' or 'memory:'`);
  return new Broker(store, settings);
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
