import { type Clock, endsBy, type Timer } from '../../core/clock.js';
import { isDurable, isSessionsTemporaryName, type Spec } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import { describeError } from '../../core/failure.js';
import { exclusivityConflict } from '../in-use.js';
import type { Pauses } from '../pauses.js';
import type { Consumer, Environment, Health, Outgoing, Settlement, Source } from '../provider.js';
import { Reconnector } from '../reconnector.js';
import { commitTo, scatter } from './commit.js';
import { CALL_LIMIT, Connection } from './connection.js';
import { RabbitConsumer } from './consumer.js';
import type { Scatter } from './hold.js';
import { TEMPORARY_LIFE } from './layout.js';
import type { Address, Settings } from './options.js';
import { PauseBoard } from './pause-board.js';
import { Publisher } from './publisher.js';
import type { AdminParts } from './rabbit-admin.js';
import { Routes } from './routes.js';
import { Site } from './site.js';
import { assertConsumable } from './unsupported.js';

const FLUSH_LIMIT = 1_000;

/** An open RabbitMQ provider: what outlives any one connection, and is put back in place on each. */
export class Client implements AdminParts {
  readonly routes = new Routes();
  readonly consumers = new Set<RabbitConsumer>();
  readonly reconnector: Reconnector<Site>;
  readonly clock: Clock;
  readonly pauseBoard: PauseBoard;
  private readonly publisher: Publisher;
  private renewal: Timer | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly environment: Environment,
    readonly pauses: Pauses,
  ) {
    const { clock } = environment;
    this.pauseBoard = new PauseBoard(pauses, environment);
    this.clock = clock;
    const endpoints = settings.addresses.map((address) => ({
      name: address.name,
      connect: (signal: AbortSignal) => this.connect(address, signal),
    }));
    this.reconnector = new Reconnector(endpoints, environment, (site) => this.resume(site));
    const obstacle = (): string => this.connectionProblem() ?? 'RabbitMQ has not answered';
    this.publisher = new Publisher(settings.channels, { routes: this.routes, clock, site: this.site, obstacle });
  }

  readonly site = (): Site | undefined => {
    const { current } = this.reconnector;
    return current?.connection.hasEnded ? undefined : current;
  };

  /** Waits out a short reconnection. */
  readonly connectedSite = async (): Promise<Site> => {
    if (!this.site()) await this.reconnector.next(this.clock.elapsed() + CALL_LIMIT);
    const site = this.site();
    if (site) return site;
    throw new BeanpostError('CONNECTION_FAILED', `There is ${this.connectionProblem()}.`);
  };

  readonly scatter: Scatter = (queue, packs) =>
    scatter(this.publisher, queue, packs, this.clock.elapsed() + CALL_LIMIT);

  health(): Health {
    const site = this.site();
    const problem = this.connectionProblem();
    const faults = [...this.consumers].flatMap(({ spec, feeds }) => {
      const fault = site && feeds.find((feed) => feed.fault)?.fault;
      return fault ? [`"${spec.name}" is not being consumed: ${fault}`] : [];
    });
    return {
      connection: site ? (problem ? 'blocked' : 'up') : 'down',
      problems: problem ? [problem, ...faults] : faults,
    };
  }

  async declare(spec: Spec): Promise<void> {
    await this.routes.declare(spec, (await this.connectedSite()).topology);
    if (isSessionsTemporaryName(spec.name)) this.renewLater();
  }

  async prefill(): Promise<void> {
    await this.publisher.prefill(await this.connectedSite());
  }

  check(sends: readonly Outgoing[]): void {
    const now = this.clock.now();
    for (const outgoing of sends) this.routes.check(outgoing, now);
  }

  async consume(source: Source, wake: () => void): Promise<Consumer> {
    const spec = this.routes.declared.get(source.name);
    if (!spec || spec.kind === 'topic') {
      throw new BeanpostError('UNKNOWN_DESTINATION', `"${source.name}" is not a declared queue or subscription.`);
    }
    try {
      assertConsumable(spec, source);
    } catch (error) {
      await this.endIfUnused(spec);
      throw error;
    }
    for (const other of this.consumers) {
      if (other.spec.name === spec.name && (source.exclusive || other.source.exclusive))
        throw exclusivityConflict(`${spec.kind} "${spec.name}"`, other.source.exclusive === true);
    }
    const consumer = new RabbitConsumer(spec, source, wake, {
      environment: this.environment,
      routes: this.routes,
      pauses: this.pauses,
      consumerTimeout: this.settings.consumerTimeout,
      site: this.site,
      scatter: this.scatter,
      publish: (outgoing) => this.commit([outgoing], [], this.clock.elapsed() + CALL_LIMIT),
      onClosed: (closed) => this.forget(closed),
    });
    this.consumers.add(consumer);
    try {
      const site = await this.connectedSite();
      await Promise.all(consumer.feeds.map((feed) => feed.start(site)));
    } catch (error) {
      await consumer.close();
      throw error;
    }
    return consumer;
  }

  commit(sends: readonly Outgoing[], settlements: readonly Settlement[], deadline: number | undefined): Promise<void> {
    if (sends.length > 0) this.check(sends);
    return commitTo(this.publisher, sends, settlements, deadline);
  }

  async close(otherWork: Promise<void>): Promise<void> {
    const { clock } = this;
    this.renewal?.cancel();
    const closing = [...this.consumers].map((consumer) => consumer.close());
    await Promise.all([...closing, endsBy(clock, clock.elapsed() + FLUSH_LIMIT * 2, otherWork)]);
    if (!this.connectionProblem()) await endsBy(clock, clock.elapsed() + FLUSH_LIMIT, this.publisher.idle());
    this.publisher.close();
    await Promise.all([...this.routes.declared.values()].map((spec) => this.endUnlessDurable(spec)));
    await this.reconnector.close();
  }

  /** Subscriptions are back in place before anything is published, since the broker may be a new one. */
  private async connect(address: Address, signal: AbortSignal): Promise<Site> {
    const site = new Site(await Connection.open(address, this.settings, this.environment, signal), this.clock);
    await this.pauseBoard.attach(site);
    this.routes.forget();
    for (const spec of [...this.routes.declared.values()]) {
      try {
        await this.routes.declare(spec, site.topology, true);
      } catch (error) {
        if (site.connection.hasEnded) throw error;
        // Its consumers and senders go on trying, and the other destinations need not wait for that.
        this.environment.log.error(
          { destination: spec.name, error: describeError(error) },
          'could not declare it again',
        );
      }
    }
    return site;
  }

  private resume(site: Site): void {
    site.connection.onUnblocked = () => this.publisher.resume();
    for (const { feeds, spec } of this.consumers)
      for (const feed of feeds) feed.resume(!this.routes.isInPlace(spec.name));
    this.publisher.resume();
  }

  /** A session's temporary destination may have no consumer for long, and would expire unless it is declared again. */
  private renewLater(): void {
    this.renewal ??= this.clock.after(TEMPORARY_LIFE / 5, () => {
      this.renewal = undefined;
      for (const spec of this.routes.declared.values()) {
        if (!isSessionsTemporaryName(spec.name)) continue;
        this.renewLater();
        // If this fails the connection is going, and the next one declares everything.
        this.site()
          ?.topology.declare(spec, this.routes.nameOnBroker(spec.name))
          .catch(() => {});
      }
    });
  }

  private connectionProblem(): string | undefined {
    const site = this.site();
    if (!site) return `no connection to ${this.reconnector.fault}`;
    return site.connection.blocked === undefined
      ? undefined
      : `RabbitMQ is blocking publishers (${site.connection.blocked})`;
  }

  private async forget(consumer: RabbitConsumer): Promise<void> {
    this.consumers.delete(consumer);
    await this.endIfUnused(consumer.spec);
  }

  private async endIfUnused(spec: Spec): Promise<void> {
    const isLast = ![...this.consumers].some((other) => other.spec.name === spec.name);
    if (isLast && spec.kind === 'subscription') await this.endUnlessDurable(spec);
  }

  /** One that cannot be deleted now expires by itself. */
  private async endUnlessDurable(spec: Spec): Promise<void> {
    if (isDurable(spec)) return;
    this.routes.drop(spec.name);
    const name = this.routes.dropAlias(spec.name);
    const removing = this.site()?.topology.removeTemporary(spec, name);
    if (removing) await endsBy(this.clock, this.clock.elapsed() + FLUSH_LIMIT, removing);
  }
}
