import type { Spec } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import { Pauses } from '../pauses.js';
import type {
  Capabilities,
  Consumer,
  Delivery,
  Environment,
  Health,
  Observer,
  Outgoing,
  Provider,
  ProviderAdmin,
  Settlement,
  Source,
} from '../provider.js';
import { Client, type TokenSource } from './client.js';
import { openDelivery } from './delivery.js';
import type { Settings } from './options.js';
import { checkBodySize, deliveryLost } from './protocol.js';
import { RemoteAdmin } from './remote-admin.js';

/** The built-in broker of another process. */
export class RemoteProvider implements Provider {
  readonly admin: ProviderAdmin = new RemoteAdmin(() => this.client, this.commit.bind(this));
  readonly pauses: Pauses = new Pauses(async (change) => this.client.call('pause', change));
  // These two hold the token, so they are hidden from whatever prints the provider.
  readonly #settings: Settings;
  #opened: Client | undefined;
  private observer: Observer | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    settings: Settings,
    private readonly tokenFor: TokenSource,
  ) {
    this.#settings = settings;
  }

  get capabilities(): Capabilities {
    const durable = this.#opened?.server?.durable ?? true;
    return { durable, atomicCommit: true, deduplication: true, selectiveConsumers: true, sorting: true };
  }

  async open(environment: Environment): Promise<void> {
    if (this.#opened)
      throw new BeanpostError('INVALID_OPTION', 'This provider is in use by another app. Give each its own.');
    this.#opened = new Client(this.#settings, this.tokenFor, environment, this.pauses);
    this.observer = environment.observer;
    this.closing = undefined;
    try {
      await this.#opened.reconnector.start();
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  health(): Health {
    return this.#opened?.health() ?? { connection: 'down', problems: ['not connected'] };
  }

  async identify(): Promise<string> {
    return this.client.whenConnected(async () => this.client.server.identity);
  }

  async declare(specs: readonly Spec[]): Promise<void> {
    await this.client.declare(specs);
  }

  async remove(name: string, discard: boolean, onlySubscription: boolean = false): Promise<void> {
    await this.client.remove(name, discard, onlySubscription);
  }

  async consume(source: Source, wake: () => void): Promise<Consumer> {
    return this.client.consume(source, wake);
  }

  check(sends: readonly Outgoing[]): void {
    const limit = this.#opened?.server?.maxBodySize ?? Number.POSITIVE_INFINITY;
    for (const { envelope } of sends) checkBodySize(envelope.payload, limit);
  }

  commit(sends: readonly Outgoing[], settlements: readonly Settlement[], deadline?: number): Promise<void> {
    try {
      this.check(sends);
      const outcome = this.client.commits.add(sends, settlements, deadline);
      this.observer?.committing(sends, settlements, outcome);
      return outcome;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async recordAttempts(delivery: Delivery, attempts: number): Promise<void> {
    const { number, connection } = openDelivery(delivery);
    await this.client.connection?.call('recordAttempts', [number, attempts]).catch((error: unknown) => {
      throw connection.hasEnded ? deliveryLost() : error;
    });
  }

  dropConnection(): void {
    this.#opened?.connection?.channel.drop('the connection was dropped');
  }

  close(): Promise<void> {
    this.closing ??= (async () => {
      await this.#opened?.close();
      this.#opened = undefined;
    })();
    return this.closing;
  }

  private get client(): Client {
    if (this.#opened) return this.#opened;
    throw new BeanpostError('NOT_RUNNING', 'The provider is not open.');
  }
}
