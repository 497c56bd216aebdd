import type { Spec } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import { randomId } from '../../core/ids.js';
import type {
  Capabilities,
  Consumer,
  Delivery,
  Environment,
  Health,
  Outgoing,
  Provider,
  ProviderAdmin,
  Settlement,
  Source,
} from '../provider.js';
import { BrokerAdmin } from './broker-admin.js';
import { Commit, openCheckout } from './commit.js';
import { QueueConsumer } from './consumer.js';
import { Directory } from './directory.js';
import { Expirer } from './expirer.js';
import { Journal } from './journal.js';
import { Queue } from './queue.js';
import type { Store } from './store.js';

const RESTORE_PAGE = 4096;

interface Parts {
  readonly environment: Environment;
  readonly journal: Journal;
  readonly directory: Directory;
  readonly expirer: Expirer;
}

/** The built-in provider: an index in memory, with the truth in a `Store`. */
export class Broker implements Provider {
  readonly capabilities: Capabilities;
  readonly admin: ProviderAdmin = new BrokerAdmin(() => this.parts);
  private readonly consumers = new Set<QueueConsumer>();
  private opened: Parts | undefined;
  private closing: Promise<void> | undefined;
  private run = '';
  private lastSeq = 0;
  private readonly nextSeq = (): number => ++this.lastSeq;

  constructor(private readonly store: Store) {
    const { durable } = store;
    this.capabilities = { durable, atomicCommit: true, deduplication: true, selectiveConsumers: true, sorting: true };
  }

  async open(environment: Environment): Promise<void> {
    if (this.opened)
      throw new BeanpostError('STORE_LOCKED', 'This provider is in use by another app. Give each its own.');
    const journal = new Journal(this.store, environment.clock);
    const expirer = new Expirer(journal, (sends, settlements) => this.commit(sends, settlements), environment);
    const directory = new Directory(
      (spec) => new Queue(spec, journal, environment, (queue, entry) => expirer.add(queue, entry)),
      (spec) => journal.save(spec),
    );
    this.opened = { environment, journal, directory, expirer };
    this.closing = undefined;
    this.run = randomId();
    try {
      directory.restore(await this.store.open());
      await this.restoreMessages(directory);
    } catch (error) {
      await this.close();
      throw error;
    }
    expirer.start();
  }

  async identify(): Promise<string> {
    return this.store.identity;
  }

  health(): Health {
    return this.opened
      ? { connection: 'up', problems: [] }
      : { connection: 'down', problems: ['the store is not open'] };
  }

  async declare(specs: readonly Spec[]): Promise<void> {
    const { directory, journal } = this.parts;
    for (const spec of specs) directory.declare(spec);
    await journal.write(() => {}); // The write that saves them.
  }

  async consume({ name, selector }: Source, wake: () => void): Promise<Consumer> {
    const { directory, journal } = this.parts;
    const queue = directory.queue(name);
    const lane = queue.joinLane(selector);
    const consumer = new QueueConsumer(queue, lane, journal, wake, () => {
      this.consumers.delete(consumer);
      if (!queue.isDurable && queue.consumers === 0) directory.delete(queue);
    });
    this.consumers.add(consumer);
    try {
      await lane.built;
    } catch (error) {
      await consumer.close();
      throw error;
    }
    return consumer;
  }

  commit(sends: readonly Outgoing[], settlements: readonly Settlement[]): Promise<void> {
    const commit = new Commit(this.nextSeq, this.run);
    try {
      const { directory, journal, environment } = this.parts;
      for (const outgoing of sends) {
        if (outgoing.replyTo) directory.declareOnce(outgoing.replyTo);
        const target = directory.targetOf(outgoing);
        if (target) commit.send(outgoing, target);
      }
      for (const settlement of settlements) commit.settle(settlement, environment.clock);
      return journal.add(commit);
    } catch (error) {
      commit.failed();
      return Promise.reject(error);
    }
  }

  async recordAttempts(delivery: Delivery, attempts: number): Promise<void> {
    const checkout = openCheckout(delivery);
    if (!checkout.entry.stored) return;
    checkout.recorded = true;
    const row = { ...checkout.row, attempts, deliveries: checkout.deliveryCount - 1, claimed: true };
    await this.parts.journal.write((batch) => batch.put.push(row));
  }

  close(): Promise<void> {
    this.closing ??= this.opened ? this.shutDown(this.opened) : Promise.resolve();
    return this.closing;
  }

  private get parts(): Parts {
    if (this.opened) return this.opened;
    throw new BeanpostError('NOT_RUNNING', 'The broker is not open.');
  }

  private async restoreMessages(directory: Directory): Promise<void> {
    this.lastSeq = 0;
    for (let page = await this.store.scan(0, RESTORE_PAGE); page.length > 0; ) {
      this.lastSeq = page.at(-1)?.seq ?? 0;
      const nextPage = this.store.scan(this.lastSeq, RESTORE_PAGE); // Read while this one is indexed.
      for (const summary of page) {
        if (!directory.targets.has(summary.queue)) directory.create({ kind: 'queue', name: summary.queue });
        directory.queue(summary.queue).restore(summary);
      }
      page = await nextPage;
    }
  }

  private async shutDown({ journal, directory, expirer }: Parts): Promise<void> {
    await expirer.close();
    await Promise.all([...this.consumers].map((consumer) => consumer.close()));
    this.opened = undefined;
    await journal.flushed();
    for (const queue of directory.queues()) queue.close();
    await journal.flushed();
    await this.store.close();
  }
}
