import type { Container } from 'inversify';
import { pino } from 'pino';
import type { AdminParts, RequestStats } from '../admin/admin.js';
import { BeanContainer, type BeanStatus, CLEANUP_LIMIT } from '../container/bean-container.js';
import { type BeanEntry, defineBean } from '../container/bean-definition.js';
import { Injector } from '../container/injector.js';
import type { RunningHandler } from '../container/runner.js';
import { endsBy, systemClock } from '../core/clock.js';
import type { DestinationDefinition } from '../core/destination.js';
import { BeanpostError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import type { Environment, Provider } from '../provider/provider.js';
import { Messaging } from '../session/messaging.js';
import { ProducerPool } from '../session/producer-pool.js';
import type { CheckedAppOptions } from './app-options.js';
import { Catalog } from './catalog.js';
import { chooseProvider } from './choose-provider.js';

export interface StopReport {
  /** The handlers that were still running at the deadline. Their work was rolled back. */
  readonly unfinished: readonly RunningHandler[];
}

/** The parts of one app, wired together, and the order in which they start and stop. */
export class Runtime implements AdminParts {
  readonly provider: Provider;
  readonly messaging: Messaging;
  readonly container: BeanContainer;
  /** Whether every subscription has been declared, so that a send can miss none. */
  canSend = false;
  private readonly environment: Environment;
  private readonly injector: Injector;
  private readonly catalog = new Catalog();
  private opening: Promise<void> | undefined;
  private stopping = false;

  constructor(
    private readonly options: CheckedAppOptions,
    services: Container,
  ) {
    const log = options.logger || pino({ name: 'beanpost', enabled: options.logger !== false });
    this.environment = { clock: systemClock, log };
    this.provider = chooseProvider(options.provider);
    const pool = new ProducerPool(this.provider, systemClock, options.producers);
    this.messaging = new Messaging(this.provider, pool, this.environment);
    this.injector = new Injector(services, log);
    this.container = new BeanContainer(this.messaging, this.injector, options.interceptors);
  }

  get definitions(): ReadonlyMap<string, DestinationDefinition> {
    return this.catalog.definitions;
  }

  beans(): BeanStatus[] {
    return this.container.statuses();
  }

  requests(): RequestStats {
    const { pending, lateReplies } = this.messaging.requester;
    return { pending, lateReplies };
  }

  /** Everything that can be checked is checked before the provider is opened. */
  async start(): Promise<void> {
    const beans = this.options.beans.map(defineBean);
    const specs = this.catalog.add(this.options.destinations, beans);
    const dispatchers = beans.map((bean) => this.container.register(bean));
    this.opening = this.provider.open(this.environment);
    await this.opening;
    this.assertNotStopping();
    await this.provider.declare(specs);
    this.assertNotStopping();
    this.canSend = true;
    await this.container.start(dispatchers);
    this.assertNotStopping();
    this.environment.log.info({ beans: beans.map((bean) => bean.name) }, 'started');
  }

  async addBean(entry: BeanEntry): Promise<void> {
    this.assertNotStopping();
    const bean = defineBean(entry);
    const specs = this.catalog.add([], [bean]);
    const dispatcher = this.container.register(bean);
    try {
      await this.provider.declare(specs);
      await this.container.start([dispatcher]);
      this.assertNotStopping();
    } catch (error) {
      await this.container.stop([dispatcher], this.deadlineAfter(0));
      throw error;
    }
  }

  async removeBean(type: unknown, timeout: number | undefined): Promise<StopReport> {
    return { unfinished: await this.container.stop([this.container.get(type)], this.deadlineAfter(timeout)) };
  }

  /** Each part closes only after everything that uses it: handlers, beans, services, producers, the provider. */
  async stop(timeout: number | undefined): Promise<StopReport> {
    const { container, messaging } = this;
    this.stopping = true;
    messaging.beginStopping();
    const unfinished = await container.stop(container.all, this.deadlineAfter(timeout), messaging.transactionsEnded());
    await this.cleanUp('services', this.injector.close());
    await this.cleanUp('sends', messaging.drain());
    messaging.close();
    // A provider that would not open has cleaned up after itself, and may be another app's.
    await this.cleanUp(
      'the provider',
      this.opening?.then(
        () => this.provider.close(),
        () => {},
      ),
    );
    if (this.canSend) this.environment.log.info('stopped');
    return { unfinished };
  }

  private async cleanUp(part: string, closing: Promise<void> | undefined): Promise<void> {
    const { clock, log } = this.environment;
    const logged = closing?.catch((error: unknown) =>
      log.error({ error: describeError(error) }, `could not close ${part}`),
    );
    if (logged && !(await endsBy(clock, clock.elapsed() + CLEANUP_LIMIT, logged)))
      log.warn(`gave up waiting for ${part}`);
  }

  private deadlineAfter(timeout: number | undefined): number {
    return this.environment.clock.elapsed() + (timeout ?? this.options.stopTimeout);
  }

  private assertNotStopping(): void {
    if (this.stopping) throw new BeanpostError('STOPPED', 'The app was told to stop.');
  }
}
