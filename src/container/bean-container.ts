import { endsBy } from '../core/clock.js';
import { BeanpostError } from '../core/errors.js';
import { optionsOf, parseOptions } from '../core/options.js';
import type { Messaging } from '../session/messaging.js';
import type { BeanDefinition } from './bean-definition.js';
import { concurrencyOption, type Interceptor } from './bean-options.js';
import { type BeanStatus, statusOf } from './bean-status.js';
import { Dispatcher } from './dispatcher.js';
import type { Injector } from './injector.js';
import { Quarantine } from './quarantine.js';
import type { RunningHandler } from './runner.js';

/** How long each step of cleaning up may take, after the handlers have had their time. */
export const CLEANUP_LIMIT = 5_000;
/** Past the deadline, how long a broker is given to confirm. One that is blocked or gone would take for ever. */
export const BROKER_PATIENCE = 1_000;

const concurrencyChange = optionsOf({ concurrency: concurrencyOption });

/** An app's beans: starts them together, and stops them in order. */
export class BeanContainer {
  private readonly dispatchers = new Map<unknown, Dispatcher>();
  private readonly quarantine: Quarantine;
  private readonly idleChecks = new Set<() => void>();
  private stopping = 0;

  constructor(
    private readonly messaging: Messaging,
    private readonly injector: Injector,
    private readonly interceptors: readonly Interceptor[],
  ) {
    this.quarantine = new Quarantine(messaging.environment.clock);
    // A bean that is holding back may be the one that has to answer.
    messaging.requester.onScopedRequest = () => {
      if (this.stopping > 0 || this.quarantine.hasWaiters) for (const dispatcher of this.all) dispatcher.pump();
    };
  }

  get all(): Dispatcher[] {
    return [...this.dispatchers.values()];
  }

  statuses(): BeanStatus[] {
    return this.all.map((dispatcher) => statusOf(dispatcher, this.messaging.links));
  }

  /** Checks that the bean can be built. Nothing runs before `start`. */
  register(bean: BeanDefinition): Dispatcher {
    if (this.dispatchers.has(bean.type)) {
      throw new BeanpostError(
        'INVALID_BEAN',
        `Bean ${bean.name} is already in the app, or is still being removed. For more instances, raise its "concurrency".`,
      );
    }
    const { messaging, quarantine, interceptors } = this;
    const onIdle = (): void => {
      for (const check of this.idleChecks) check();
    };
    const dispatcher = new Dispatcher(bean, this.injector.factoryFor(bean), {
      messaging,
      quarantine,
      interceptors,
      onIdle,
    });
    this.dispatchers.set(bean.type, dispatcher);
    return dispatcher;
  }

  /** No bean gets a message before all of them are ready. */
  async start(dispatchers: readonly Dispatcher[]): Promise<void> {
    await Promise.all(dispatchers.map((dispatcher) => dispatcher.connect()));
    await Promise.all(dispatchers.map((dispatcher) => dispatcher.prepare()));
    for (const dispatcher of dispatchers) dispatcher.start();
  }

  /** By its class, or by a name that only one of them has. */
  get(type: unknown): Dispatcher {
    const [named, namesake] = this.all.filter(({ bean }) => bean.name === type);
    const dispatcher = this.dispatchers.get(type) ?? (namesake ? undefined : named);
    if (dispatcher) return dispatcher;
    const known = this.all.map(({ bean }) => bean.name).join(', ') || 'none';
    const name = typeof type === 'string' ? type : (type as { name?: string })?.name;
    const fault = namesake
      ? 'is the name of several beans; rename one'
      : `is not one of this app's bean classes: ${known}`;
    throw new BeanpostError('INVALID_BEAN', `${name} ${fault}.`);
  }

  setConcurrency(type: unknown, concurrency: number): void {
    const dispatcher = this.get(type);
    parseOptions(`Bean ${dispatcher.bean.name}`, concurrencyChange, { concurrency });
    dispatcher.setConcurrency(concurrency);
  }

  /**
   * Stops intake, gives running handlers and `otherWork` until the deadline, rolls back the rest, and destroys the
   * instances. `otherWork` is given when the whole app stops. Resolves to the handlers that are still running.
   */
  async stop(
    dispatchers: readonly Dispatcher[],
    deadline: number,
    otherWork?: Promise<void>,
  ): Promise<RunningHandler[]> {
    const { clock, log } = this.messaging.environment;
    this.stopping++;
    for (const dispatcher of dispatchers) dispatcher.beginStopping(otherWork !== undefined);
    if (otherWork) await endsBy(clock, deadline, otherWork);
    await this.idleBy(deadline, dispatchers);
    for (const dispatcher of dispatchers) dispatcher.abort();
    const unfinished = dispatchers.flatMap((dispatcher) => dispatcher.runner.handlers());
    for (const handler of unfinished)
      log.warn(handler, 'a handler was still running when its bean stopped; it was rolled back');
    const cleanupDeadline = clock.elapsed() + CLEANUP_LIMIT;
    await this.idleBy(clock.elapsed() + BROKER_PATIENCE, dispatchers);
    const closing = Promise.allSettled(dispatchers.flatMap((each) => [each.disconnect(), each.pool.destroyed()]));
    if (!(await endsBy(clock, cleanupDeadline, closing))) log.warn('gave up waiting for beans to close');
    for (const dispatcher of dispatchers) {
      if (this.dispatchers.get(dispatcher.bean.type) === dispatcher) this.dispatchers.delete(dispatcher.bean.type);
    }
    this.stopping--;
    return unfinished;
  }

  /** They must all be idle at one moment, since one may still hand work to another. */
  private async idleBy(deadline: number, dispatchers: readonly Dispatcher[]): Promise<void> {
    let check!: () => void;
    const idle = new Promise<void>((resolve) => {
      check = () => dispatchers.every((dispatcher) => dispatcher.isIdle) && resolve();
    });
    this.idleChecks.add(check);
    check();
    await endsBy(this.messaging.environment.clock, deadline, idle);
    this.idleChecks.delete(check);
  }
}
