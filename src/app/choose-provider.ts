import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { BeanpostError } from '../core/errors.js';
import type { ProviderChoice } from '../core/provider-choice.js';
import { Broker } from '../provider/built-in/broker.js';
import { MemoryStore } from '../provider/built-in/memory-store.js';
import { SqliteStore } from '../provider/built-in/sqlite/sqlite-store.js';
import type { Provider } from '../provider/provider.js';
import { rabbitmq } from '../provider/rabbitmq/rabbitmq-provider.js';

const DEFAULT_URL = 'file:.beanpost';

/** Makes the providers that one app names, each once. */
export class ProviderChooser {
  private readonly made = new Map<string, Provider>();

  main(choice: ProviderChoice | undefined): Provider {
    if (choice !== undefined) return this.choose(choice);
    return this.fromUrl(process.env.BEANPOST_URL?.trim() || DEFAULT_URL, 'BEANPOST_URL');
  }

  choose(choice: ProviderChoice): Provider {
    if (typeof choice !== 'string' && !Array.isArray(choice)) return choice as Provider;
    return this.fromUrl([choice].flat().join().trim(), 'Option "provider"');
  }

  private fromUrl(url: string, owner: string): Provider {
    const [, given = '', rest = ''] = /^([a-z][a-z\d+.-]*):(.*)$/is.exec(url) ?? [];
    const scheme = given.toLowerCase();
    if (scheme === 'memory') return this.once(`memory:${rest}`, () => new Broker(new MemoryStore()));
    if (scheme === 'amqp' || scheme === 'amqps') return this.once(url, () => rabbitmq({ urls: url }));
    if (scheme === 'file' && rest !== '') {
      const directory = resolve(directoryOf(url, rest));
      return this.once(`file:${directory}`, () => new Broker(new SqliteStore(directory)));
    }
    // The rest of a URL can hold a password, and so can what only looks like a scheme.
    const subject = rest.startsWith('//') ? `"${given}://" is not supported` : 'is not understood';
    throw new BeanpostError(
      'UNSUPPORTED',
      `${owner} ${subject}. Use 'file:<directory>', 'memory:', 'amqp://…' or 'amqps://…'.`,
    );
  }

  private once(key: string, make: () => Provider): Provider {
    const provider = this.made.get(key) ?? make();
    this.made.set(key, provider);
    return provider;
  }
}

/** Takes a plain path, as in `file:data`, and a real URL, as in `file:///var/lib/my%20app`. */
function directoryOf(url: string, rest: string): string {
  if (rest.startsWith('///') || /^\/\/localhost\//i.test(rest)) return fileURLToPath(url);
  return rest.startsWith('//') ? rest.slice(2) : rest;
}
