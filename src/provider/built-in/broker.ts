import { type Bounds, isDurable, type Spec, settingsOf } from '../../core/destination-spec.js';
import { BeanpostError, handled } from '../../core/errors.js';
import { randomId } from '../../core/ids.js';
import { assertRemovable, notASubscription } from '../in-use.js';
import { type PauseChange, Pauses, withChange } from '../pauses.js';
import type {
  Capabilities,
  Consumer,
  Decision,
  DecisionLog,
  Delivery,
  Environment,
  Health,
  Logbooks,
  Outgoing,
  Provider,
  ProviderAdmin,
  Settlement,
  Source,
} from '../provider.js';
import { Admission } from './admission.js';
import { BrokerAdmin } from './broker-admin.js';
import { Commit, openCheckout, repeatKey } from './commit.js';
import { QueueConsumer } from './consumer.js';
import { Directory, type Target } from './directory.js';
import { HEAP } from './heap.js';
import { Journal } from './journal.js';
import { Load } from './load.js';
import { LogbookShelf, type LogEntry } from './logbooks.js';
import { Memory } from './memory.js';
import { Mover } from './mover.js';
import { Queue, type QueueParts } from './queue.js';
import { PAGED, type SavedSpec, type Store } from './store.js';

const RESTORE_PAGE = 4096;
const DEFAULT_MEMORY = 64 * 1024 * 1024;
/** Leaves the rest of the heap to the application, to consumers' margin and to the garbage collector. */
const SHARE_OF_HEAP = 0.3;

export interface BrokerSettings extends Bounds {
  /** For the messages that need no storing, in bytes. */
  readonly memory?: number | undefined;
}

interface Parts extends QueueParts {
  readonly directory: Directory;
  readonly admission: Admission;
  readonly shelf: LogbookShelf;
}

/** The built-in provider: an index in memory, with the truth in a `Store`. */
export class Broker implements Provider {
  readonly capabilities: Capabilities;
  readonly admin: ProviderAdmin;
  readonly pauses: Pauses = new Pauses((change) => this.changePauses(change));
  readonly decisions: DecisionLog | undefined;
  readonly logbooks: Logbooks = {
    open: async (client) => this.parts.shelf.open(client),
    keepReplies: (isAwaited) => {
      this.isCallerAwaited = isAwaited;
    },
  };
  declare readonly dropConnection?: () => void;
  private readonly consumers = new Set<QueueConsumer>();
  private opened: Parts | undefined;
  private closing: Promise<void> | undefined;
  private isCallerAwaited: ((queue: string) => boolean) | undefined;
  private run = '';
  private lastSeq = 0;
  private readonly nextSeq = (): number => ++this.lastSeq;

  constructor(
    private readonly store: Store,
    private readonly settings: BrokerSettings = {},
  ) {
    const { durable } = store;
    if (store.dropConnection) this.dropConnection = store.dropConnection.bind(store);
    this.admin = new BrokerAdmin(store, () => this.parts);
    this.capabilities = { durable, atomicCommit: true, deduplication: true, selectiveConsumers: true, sorting: true };
    this.decisions = durable
      ? {
          list: () => this.parts.journal.flushed().then(() => store.decisions()),
          forget: (ids) => this.parts.journal.write((batch) => ids.forEach((id) => void batch.forget.push(id))),
        }
      : undefined;
  }

  async open(environment: Environment): Promise<void> {
    if (this.opened)
      throw new BeanpostError('STORE_LOCKED', 'This provider is in use by another app. Give each its own.');
    const journal = new Journal(this.store, environment.clock);
    const mover = new Mover(journal, (sends, settlements) => this.commit(sends, settlements), environment);
    const { memory = Math.min(DEFAULT_MEMORY, HEAP / 16) } = this.settings;
    const load = new Load('The broker', environment);
    load.configure(this.settings, HEAP * SHARE_OF_HEAP + (this.settings.memory ?? 0));
    const shared = {
      environment,
      pauses: this.pauses,
      journal,
      mover,
      load,
      memory: new Memory(memory, this.store.durable, load),
    };
    const directory = new Directory(
      (spec) => new Queue(spec, shared),
      (name, spec) => journal.save(name, spec && this.withPauses(spec)),
    );
    const admission = new Admission(journal, environment.clock, (sends) => this.withoutRepeats(sends));
    const shelf = new LogbookShelf(this.store, journal, environment.clock, (sends, settlements, deadline, entry) =>
      this.admit(sends, settlements, deadline, undefined, entry),
    );
    this.opened = { ...shared, directory, admission, shelf };
    this.closing = undefined;
    this.run = randomId();
    try {
      const onBack = (): void => this.consumers.forEach((consumer) => void consumer.wake());
      const onLost = (): void => this.consumers.forEach((consumer) => void consumer.loseAll());
      const saved = await this.store.open({ ...environment, onBack, onLost });
      directory.restore(saved.map(({ paused: _, ...spec }) => spec));
      this.pauses.replace(new Map());
      await this.restoreMessages(directory, journal);
      this.pauses.replace(new Map(saved.flatMap(({ name, paused }) => (paused ? [[name, paused]] : []))));
    } catch (error) {
      await this.close();
      throw error;
    }
    mover.start();
  }

  async identify(): Promise<string> {
    return this.store.identity;
  }

  health(): Health {
    const problem = this.opened ? this.store.problem : 'the store is not open';
    return problem === undefined ? { connection: 'up', problems: [] } : { connection: 'down', problems: [problem] };
  }

  async declare(specs: readonly Spec[], keepsSettings: boolean = false): Promise<void> {
    const { directory, journal } = this.parts;
    for (const spec of specs) directory.declare(spec, keepsSettings);
    await journal.write(() => {}); // The write that saves them.
  }

  async remove(name: string, discard: boolean, onlySubscription: boolean = false): Promise<void> {
    await this.parts.journal.flushed();
    const { directory, journal } = this.parts;
    const target = directory.targets.get(name);
    if (!target) return;
    const stats = target.stats();
    if (onlySubscription && stats.kind !== 'subscription') throw notASubscription(name, stats.kind);
    assertRemovable(name, stats, discard);
    const kept = [...this.pauses.table].filter(([each]) => each !== name && !stats.subscriptions.includes(each));
    this.pauses.replace(new Map(kept));
    await Promise.all([directory.delete(target), journal.write(() => {})]);
  }

  async consume(source: Source, wake: () => void): Promise<Consumer> {
    const { directory, journal } = this.parts;
    const queue = directory.queue(source.name);
    const lane = queue.lanes.join(source, settingsOf(queue.spec));
    const consumer = new QueueConsumer(queue, lane, journal, wake, source.onLost, () => {
      this.consumers.delete(consumer);
      const { spec, lanes } = queue;
      // What it has paged is deleted at the next opening, if not now.
      if (spec.kind === 'subscription' && !spec.durable && lanes.consumers === 0) handled(directory.delete(queue));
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

  commit(
    sends: readonly Outgoing[],
    settlements: readonly Settlement[],
    deadline?: number,
    decision?: Decision,
  ): Promise<void> {
    return this.admit(sends, settlements, deadline, decision, undefined);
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

  private withPauses(spec: Spec): SavedSpec {
    const paused = this.pauses.table.get(spec.name);
    return paused ? { ...spec, paused } : spec;
  }

  private async changePauses(change: PauseChange): Promise<void> {
    const { name } = change;
    const { directory, journal } = this.parts;
    const { spec } = directory.targets.get(name) ?? directory.declare({ kind: 'queue', name });
    this.pauses.replace(withChange(this.pauses.table, change));
    for (const queue of directory.queues()) queue.releaseWithheld();
    for (const consumer of this.consumers) consumer.wake();
    if (isDurable(spec)) journal.save(name, this.withPauses(spec));
    await journal.write(() => {});
  }

  private admit(
    sends: readonly Outgoing[],
    settlements: readonly Settlement[],
    deadline: number | undefined,
    decision: Decision | undefined,
    entry: LogEntry | undefined,
  ): Promise<void> {
    try {
      const { admission, environment } = this.parts;
      const outcome = admission.admit(sends, (rest) => this.prepare(rest, settlements, decision, entry), deadline);
      environment.observer?.committing(sends, settlements, outcome);
      return outcome;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  private prepare(
    sends: readonly Outgoing[],
    settlements: readonly Settlement[],
    decision: Decision | undefined,
    entry: LogEntry | undefined,
  ): Commit {
    entry?.assertCurrent();
    const { directory, environment, load } = this.parts;
    const commit = new Commit(this.nextSeq, this.run, load, decision, entry);
    try {
      for (const outgoing of sends) {
        if (outgoing.replyTo && isDurable(outgoing.replyTo))
          directory.declareOnce(outgoing.replyTo, outgoing.keepsSettings);
        const target = directory.targetOf(outgoing) ?? this.queueForAbsentCaller(outgoing.to.name);
        if (target) commit.send(outgoing, target);
      }
      for (const settlement of settlements) commit.settle(settlement, environment.clock);
      return commit;
    } catch (error) {
      commit.cancel();
      throw error;
    }
  }

  private queueForAbsentCaller(name: string): Target | undefined {
    return this.isCallerAwaited?.(name) ? this.parts.directory.create({ kind: 'queue', name }) : undefined;
  }

  /** If the store cannot tell, none counts as a repeat. */
  private async withoutRepeats(sends: readonly Outgoing[]): Promise<readonly Outgoing[]> {
    const keys = sends.map((outgoing) => (outgoing.deduplicate ? repeatKey(outgoing, this.run) : ''));
    if (!keys.some(Boolean)) return sends;
    try {
      await this.parts.journal.flushed();
      const known = new Set(await this.store.remembered(keys.filter(Boolean), this.parts.environment.clock.now()));
      return sends.filter((_, index) => !known.has(keys[index] as string));
    } catch {
      return sends;
    }
  }

  private async restoreMessages(directory: Directory, journal: Journal): Promise<void> {
    const paged: number[] = [];
    this.lastSeq = 0;
    for (let page = await this.store.scan(0, RESTORE_PAGE); page.length > 0; ) {
      this.lastSeq = page.at(-1)?.seq ?? 0;
      const nextPage = this.store.scan(this.lastSeq, RESTORE_PAGE); // Read while this one is indexed.
      for (const summary of page) {
        if (summary.queue === PAGED) {
          paged.push(summary.seq);
          continue;
        }
        if (!directory.targets.has(summary.queue)) directory.create({ kind: 'queue', name: summary.queue });
        directory.queue(summary.queue).restore(summary);
      }
      page = await nextPage;
    }
    for (const queue of directory.queues()) queue.review();
    if (paged.length > 0) await journal.remove(paged);
  }

  private async shutDown({ journal, directory, mover, admission }: Parts): Promise<void> {
    admission.close();
    this.store.stopWaiting?.();
    await mover.close();
    await Promise.all([...this.consumers].map((consumer) => consumer.close()));
    this.opened = undefined;
    await journal.flushed();
    for (const queue of directory.queues()) queue.close();
    await journal.flushed();
    await this.store.close();
  }
}
