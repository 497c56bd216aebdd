import { fileURLToPath } from 'node:url';
import { BeanpostError } from '../core/errors.js';
import { Broker } from '../provider/built-in/broker.js';
import { MemoryStore } from '../provider/built-in/memory-store.js';
import { SqliteStore } from '../provider/built-in/sqlite/sqlite-store.js';
import type { Provider } from '../provider/provider.js';

const DEFAULT_URL = 'file:.beanpost';

export function chooseProvider(given: Provider | string | undefined): Provider {
  if (typeof given === 'object') return given;
  const url = (given ?? (process.env.BEANPOST_URL?.trim() || DEFAULT_URL)).trim();
  const [, scheme = '', rest = ''] = /^([a-z][a-z\d+.-]*):(.*)$/is.exec(url) ?? [];
  if (scheme.toLowerCase() === 'memory') return new Broker(new MemoryStore());
  if (scheme.toLowerCase() === 'file' && rest !== '') return new Broker(new SqliteStore(directoryOf(url, rest)));
  // The rest of a URL can hold a password, and so can what only looks like a scheme.
  const subject = rest.startsWith('//') ? `"${scheme}://" is not supported` : 'is not understood';
  throw new BeanpostError(
    'UNSUPPORTED',
    `${given === undefined ? 'BEANPOST_URL' : 'Option "provider"'} ${subject}. Use 'file:<directory>' or 'memory:'.`,
  );
}

/** Takes a plain path, as in `file:data`, and a real URL, as in `file:///var/lib/my%20app`. */
function directoryOf(url: string, rest: string): string {
  if (rest.startsWith('///') || /^\/\/localhost\//i.test(rest)) return fileURLToPath(url);
  return rest.startsWith('//') ? rest.slice(2) : rest;
}
