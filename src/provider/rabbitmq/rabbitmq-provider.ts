import { type Spec, settingsOf } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import { PAUSES, type PauseChange, Pauses, withChange } from '../pauses.js';
import type {
  Capabilities,
  Consumer,
  Delivery,
  Environment,
  Health,
  Observer,
  Outgoing,
  Provider,
  Settlement,
  Source,
} from '../provider.js';
import { Client } from './client.js';
import { openHandout } from './hold.js';
import { parseSettings, type RabbitMqOptions, type Settings } from './options.js';
import { RabbitAdmin } from './rabbit-admin.js';
import { removeDestination } from './removal.js';
import { assertSupported, unsupported } from './unsupported.js';

/** A provider for RabbitMQ 3.10 and later. A plain `amqp://` URL as `provider` is the same with no other option. */
export function rabbitmq(options: RabbitMqOptions): Provider {
  return new RabbitMqProvider(parseSettings(options));
}

class RabbitMqProvider implements Provider {
  readonly capabilities: Capabilities = {
    durable: true,
    atomicCommit: false,
    deduplication: false,
    selectiveConsumers: false,
    sorting: false,
  };
  readonly admin: RabbitAdmin = new RabbitAdmin(() => this.client);
  readonly pauses: Pauses = new Pauses((change) => this.changePauses(change));
  // These two hold the password and the key, so they are hidden from whatever prints the provider.
  readonly #settings: Settings;
  #opened: Client | undefined;
  private observer: Observer | undefined;
  private closing: Promise<void> | undefined;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  async open(environment: Environment): Promise<void> {
    if (this.#opened)
      throw new BeanpostError('INVALID_OPTION', 'This provider is in use by another app. Give each its own.');
    this.#opened = new Client(this.#settings, environment, this.pauses);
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
    return (await this.client.connectedSite()).topology.identify();
  }

  async declare(specs: readonly Spec[]): Promise<void> {
    for (const spec of specs) assertSupported(settingsOf(spec));
    const { client } = this;
    for (const spec of specs) await client.declare(spec);
  }

  async remove(name: string, discard: boolean, onlySubscription: boolean = false): Promise<void> {
    for (const gone of await removeDestination(this.client, this.admin, name, discard, onlySubscription))
      if (this.pauses.of(gone).length > 0) await this.pauses.set(gone, PAUSES, false);
  }

  async prefill(): Promise<void> {
    await this.client.prefill();
  }

  check(sends: readonly Outgoing[]): void {
    this.#opened?.check(sends);
  }

  async consume(source: Source, wake: () => void): Promise<Consumer> {
    return this.client.consume(source, wake);
  }

  commit(sends: readonly Outgoing[], settlements: readonly Settlement[], deadline?: number): Promise<void> {
    try {
      const outcome = this.client.commit(sends, settlements, deadline);
      this.observer?.committing(sends, settlements, outcome);
      return outcome;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async recordAttempts(delivery: Delivery, attempts: number): Promise<void> {
    const handout = openHandout(delivery);
    await handout.holder.record(handout, attempts);
    openHandout(delivery);
  }

  dropConnection(): void {
    this.#opened?.site()?.connection.drop();
  }

  close(): Promise<void> {
    this.closing ??= (async () => {
      await this.#opened?.close(this.admin.idle());
      this.#opened = undefined;
    })();
    return this.closing;
  }

  private async changePauses(change: PauseChange): Promise<void> {
    const { client } = this;
    const { name, pauses, isOn } = change;
    if (isOn && pauses.includes('insertion')) {
      const spec = client.routes.declared.get(name) ?? { kind: 'queue', name };
      throw unsupported(
        spec,
        'a pause of "insertion", since it cannot hide a message',
        'Pause production and consumption',
      );
    }
    await client.pauseBoard.change(await client.connectedSite(), (table) => withChange(table, change));
  }

  private get client(): Client {
    if (this.#opened) return this.#opened;
    throw new BeanpostError('NOT_RUNNING', 'The provider is not open.');
  }
}
