import type { Container } from 'inversify';
import { pino } from 'pino';
import type { AdminParts } from '../admin/admin.js';
import type { Connections } from '../admin/connections.js';
import { MessageLog } from '../admin/message-log.js';
import { Overview } from '../admin/overview.js';
import type { AdminTarget } from '../admin/target.js';
import { findTracer, tracingInterceptor } from '../admin/tracing.js';
import { type BridgeStatus, RunningBridge } from '../bridge/running-bridge.js';
import { BeanContainer, BROKER_PATIENCE, CLEANUP_LIMIT } from '../container/bean-container.js';
import { type BeanEntry, defineBean } from '../container/bean-definition.js';
import { Injector } from '../container/injector.js';
import type { RunningHandler } from '../container/runner.js';
import { Alerts } from '../core/alerts.js';
import { endsBy, systemClock } from '../core/clock.js';
import { BeanpostError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import type { FaultPoints } from '../core/faults/fault-points.js';
import { Faults } from '../core/faults.js';
import type { ProviderChoice } from '../core/provider-choice.js';
import type { ConnectionEvent, Environment } from '../provider/provider.js';
import { HttpService } from '../server/http-service.js';
import type { Served } from '../server/served.js';
import { type Link, Links, type Place } from '../session/link.js';
import { Messaging } from '../session/messaging.js';
import { Coordinator } from '../transaction/coordinator.js';
import { blueprintOf, type CheckedAppOptions } from './app-options.js';
import { Catalogs } from './catalogs.js';
import { ProviderChooser } from './choose-provider.js';
import { faultInterceptor, providerWrapper } from './fault-wiring.js';
import { type AppHealth, healthOf, NOT_RUNNING } from './health.js';
import { homeOf } from './provider-url.js';
import { bothObservers, type Rig } from './rig.js';

export interface StopReport {
  /** The handlers that were still running at the deadline. Their work was rolled back. */
  readonly unfinished: readonly RunningHandler[];
}

/** The parts of one app, wired together, and the order in which they start and stop. */
export class Runtime implements AdminParts {
  readonly messaging: Messaging;
  readonly container: BeanContainer;
  readonly overview: Overview;
  readonly http: HttpService | undefined;
  /** Whether every subscription has been declared, so that a send can miss none. */
  canSend = false;
  readonly environment: Environment;
  readonly links: Links;
  readonly catalogs: Catalogs;
  private readonly injector: Injector;
  private readonly messageLog: MessageLog | undefined;
  private readonly faultPoints: FaultPoints | undefined;
  private runningBridges: RunningBridge[] = [];
  private state: 'starting' | 'running' | 'stopping' = 'starting';

  constructor(
    private readonly options: CheckedAppOptions,
    services: Container,
    served: Omit<Served, 'log'>,
    rig: Rig,
  ) {
    const log = options.logger || pino({ name: 'beanpost', enabled: options.logger !== false });
    const { clock = systemClock, providers = new ProviderChooser() } = rig;
    const tracer = options.tracing ? findTracer(log) : undefined;
    this.messageLog = options.messageLog && new MessageLog(options.messageLog, { clock, log });
    const observer = bothObservers(this.messageLog, rig.observer);
    this.environment = { clock, log, notify: (event) => this.notify(event), observer };
    this.faultPoints = rig.faults && Faults.attach(rig.faults, this.environment);
    const wrap = providerWrapper(this.faultPoints, this.environment);
    this.links = new Links(
      wrap(providers.main(options.provider)),
      (choice) => wrap(providers.choose(choice)),
      this.environment,
      options.producers,
      new Alerts(clock, options.onAlert),
    );
    this.catalogs = new Catalogs(this.links);
    const coordinator = new Coordinator(this.catalogs, this.environment, this.faultPoints);
    this.messaging = new Messaging(this.links, this.catalogs, this.environment, coordinator, { ...options, tracer });
    this.injector = new Injector(services, log);
    this.container = new BeanContainer(this.messaging, this.injector, [
      ...(tracer ? [tracingInterceptor(tracer)] : []),
      ...options.interceptors,
      ...(this.faultPoints ? [faultInterceptor(this.faultPoints)] : []),
    ]);
    const errorDestinations = (): Place[] => this.container.statuses().flatMap(({ errorsTo }) => errorsTo ?? []);
    this.overview = new Overview(() => this.catalogs.all(), errorDestinations, clock);
    this.http = options.http && new HttpService(options.http, homeOf(options.provider), { ...served, log });
  }

  get connections(): Connections | undefined {
    return this.http?.endpoint;
  }

  locate(name: string, provider: ProviderChoice | undefined): Promise<AdminTarget> {
    return this.catalogs.locate(name, provider);
  }

  bridges(): BridgeStatus[] {
    return this.runningBridges.map((each) => each.status());
  }

  health(): AppHealth {
    return this.state === 'running' ? healthOf(this.links.all, this.bridges(), this.container.all) : NOT_RUNNING;
  }

  /** Everything that can be checked is checked before a provider is opened. */
  async start(): Promise<void> {
    const { options, links, catalogs } = this;
    const { beans, bridges } = blueprintOf(options);
    const prepare = (link: Link): Promise<void> => catalogs.declareOn(link);
    links.main.isEssential = true;
    for (const destination of options.destinations) catalogs.addDestination(destination).isEssential = true;
    for (const bean of beans) catalogs.addBean(bean).isEssential = true;
    for (const bridge of bridges) catalogs.addBridge(bridge);
    this.runningBridges = bridges.map(
      (each) => new RunningBridge(catalogs.resolveBridge(each), links, this.environment, prepare),
    );
    const dispatchers = beans.map((bean) => this.container.register(bean));
    const essential = links.all.filter((link) => link.isEssential);
    if (this.http || this.messageLog) {
      await this.messageLog?.open();
      if (this.state === 'stopping') await this.messageLog?.close();
      this.assertNotStopping();
      await this.http?.open();
    }
    await Promise.all(essential.map(prepare));
    if (options.producers.prefill) await Promise.all(essential.map(({ provider }) => provider.prefill?.()));
    this.assertNotStopping();
    // Nothing may take a two-phase transaction's sends before a commit that a crash cut short has been finished.
    await this.messaging.coordinator.open(options.resources, links.main.provider);
    await Promise.all(dispatchers.map(({ committer }) => committer.open()));
    this.assertNotStopping();
    await Promise.all(this.runningBridges.map((each) => each.start()));
    this.assertNotStopping();
    if (this.http) await this.http.serve(links.main.provider, this.environment, () => this.state !== 'stopping');
    this.assertNotStopping();
    this.canSend = true;
    await this.container.start(dispatchers);
    this.assertNotStopping();
    this.state = 'running';
    this.environment.log.info({ beans: beans.map((bean) => bean.name) }, 'started');
    if (this.http) await this.http.announce();
  }

  async addBean(entry: BeanEntry): Promise<void> {
    this.assertNotStopping();
    const bean = defineBean(entry);
    const dispatcher = this.container.register(bean);
    try {
      await dispatcher.prepare(); // A bean that cannot be built must leave no subscription behind.
      const link = await this.catalogs.joinBean(bean, () => this.container.start([dispatcher]));
      if (!dispatcher.isRunning)
        throw new BeanpostError('STOPPED', `Bean ${bean.name} was stopped while it was starting.`);
      link.isEssential = true;
    } catch (error) {
      await this.container.stop([dispatcher], this.deadlineAfter(0));
      throw error;
    }
  }

  async removeBean(type: unknown, timeout: number | undefined): Promise<StopReport> {
    return { unfinished: await this.container.stop([this.container.get(type)], this.deadlineAfter(timeout)) };
  }

  /** Each part closes only after everything that uses it: handlers, beans, sessions, services, producers, resources, bridges, clients, providers. */
  async stop(timeout: number | undefined): Promise<StopReport> {
    const { container, messaging } = this;
    const deadline = this.deadlineAfter(timeout);
    this.state = 'stopping';
    this.faultPoints?.endPauses();
    messaging.beginStopping();
    const unfinished = await container.stop(container.all, deadline, messaging.workEnded());
    await this.cleanUp('sessions', messaging.sessions.abort(), this.deadlineAfter(CLEANUP_LIMIT));
    await this.cleanUp('services', this.injector.close(), this.deadlineAfter(CLEANUP_LIMIT));
    const sendDeadline = Math.max(deadline, this.deadlineAfter(BROKER_PATIENCE));
    await this.cleanUp('sends', messaging.drain(), sendDeadline);
    await this.cleanUp('resources', messaging.coordinator.close(), this.deadlineAfter(CLEANUP_LIMIT));
    const bridges = this.runningBridges.map((each) => each.stop(sendDeadline));
    await this.cleanUp('bridges', Promise.all(bridges), sendDeadline + CLEANUP_LIMIT);
    const endpoint = this.http?.endpoint;
    if (endpoint) await this.cleanUp('clients', endpoint.shutDown(), this.deadlineAfter(CLEANUP_LIMIT));
    await this.cleanUp(
      'providers',
      Promise.all(this.links.all.map((link) => link.close())),
      this.deadlineAfter(CLEANUP_LIMIT),
    );
    await this.cleanUp(
      'logs and HTTP',
      Promise.all([this.messageLog?.close(), this.http?.close()]),
      this.deadlineAfter(CLEANUP_LIMIT),
    );
    this.links.alerts.close();
    if (this.canSend) this.environment.log.info('stopped');
    return { unfinished };
  }

  private notify(event: ConnectionEvent): void {
    const { log } = this.environment;
    const { type, ...fields } = event;
    log[fields.reason === undefined ? 'info' : 'warn'](fields, type);
    // Later, so that the provider has finished what it is announcing.
    queueMicrotask(async () => {
      for (const each of this.runningBridges) each.resume();
      try {
        await this.options.onConnectionEvent?.(event);
      } catch (error) {
        log.error({ error: describeError(error) }, 'onConnectionEvent failed');
      }
    });
  }

  private async cleanUp(part: string, closing: Promise<unknown>, deadline: number): Promise<void> {
    const { clock, log } = this.environment;
    const logged = closing.catch((error: unknown) =>
      log.error({ error: describeError(error) }, `could not close ${part}`),
    );
    if (!(await endsBy(clock, deadline, logged))) log.warn(`gave up waiting for ${part}`);
  }

  private deadlineAfter(timeout: number | undefined): number {
    return this.environment.clock.elapsed() + (timeout ?? this.options.stopTimeout);
  }

  private assertNotStopping(): void {
    if (this.state === 'stopping') throw new BeanpostError('STOPPED', 'The app was told to stop.');
  }
}
