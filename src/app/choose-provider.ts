import { BeanpostError } from '../core/errors.js';
import type { ProviderChoice } from '../core/provider-choice.js';
import { Broker } from '../provider/built-in/broker.js';
import type { Provider } from '../provider/provider.js';
import { rabbitmq } from '../provider/rabbitmq/rabbitmq-provider.js';
import { storeAt } from './built-in.js';
import { defaultUrl, splitUrl } from './provider-url.js';
import { remote } from './remote.js';

/** Makes the providers that one app names, each once. */
export class ProviderChooser {
  private readonly made = new Map<string, Provider>();

  main(choice: ProviderChoice | undefined): Provider {
    if (choice !== undefined) return this.choose(choice);
    return this.fromUrl(defaultUrl(), 'BEANPOST_URL');
  }

  choose(choice: ProviderChoice): Provider {
    if (typeof choice !== 'string' && !Array.isArray(choice)) return choice as Provider;
    return this.fromUrl([choice].flat().join().trim(), 'Option "provider"');
  }

  private fromUrl(url: string, owner: string): Provider {
    const store = storeAt(url);
    if (store) return this.once(store.key, () => new Broker(store.create()));
    if (/^amqps?:/i.test(url)) return this.once(url, () => rabbitmq({ urls: url }));
    if (/^wss?:/i.test(url)) return this.once(url, () => remote({ urls: url }));
    const [given, rest] = splitUrl(url);
    // The rest of a URL can hold a password, and so can what only looks like a scheme.
    const subject = rest.startsWith('//') ? `"${given}://" is not supported` : 'is not understood';
    if (/^https?:\/\//i.test(url))
      throw new BeanpostError(
        'UNSUPPORTED',
        `${owner} ${subject}. For a beanpost server, write ws:// in place of http://, or wss:// in place of https://.`,
      );
    throw new BeanpostError(
      'UNSUPPORTED',
      `${owner} ${subject}. Use 'file:<directory>', 'memory:', 'postgres://…', 'ws://…', 'wss://…', 'amqp://…' or 'amqps://…'.`,
    );
  }

  private once(key: string, make: () => Provider): Provider {
    const provider = this.made.get(key) ?? make();
    this.made.set(key, provider);
    return provider;
  }
}
