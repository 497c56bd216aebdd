import type { Logger } from 'pino';
import { backoffDelay, RECOVERY_BACKOFF } from '../core/backoff.js';
import type { Clock, Timer } from '../core/clock.js';
import { displayName } from '../core/destination-spec.js';
import { detached } from '../core/detached.js';
import { describeError } from '../core/failure.js';
import type { Consumer, Delivery, Provider, Source } from '../provider/provider.js';
import type { Messaging } from '../session/messaging.js';
import { CRASHED, Settler } from '../session/settler.js';
import { readingOf } from '../session/source.js';
import type { Scope } from '../transaction/scope.js';
import type { BeanDefinition } from './bean-definition.js';
import type { Interceptor } from './bean-options.js';
import { Breaker } from './breaker.js';
import { Committer } from './committer.js';
import { Feeder, type Job } from './feeder.js';
import { type Instance, InstancePool } from './instance-pool.js';
import { Invocation } from './invocation.js';
import { Outlets } from './outlets.js';
import type { Quarantine } from './quarantine.js';
import { Runner } from './runner.js';
import { TimeSlice } from './time-slice.js';

/** An instance takes its next message without waiting for the commit of the last, up to these ceilings. */
const MAX_SETTLING = 4096;
const MAX_SETTLING_BYTES = 64 * 1024 * 1024;
/** Each handler that never returns holds its instance and message. Past this many, the bean waits for them. */
const MAX_STUCK = 10_000;
/** In place of the body of a message that is not to run. */
const SETTLED = Symbol('settled');

export interface DispatcherParts {
  readonly messaging: Messaging;
  readonly quarantine: Quarantine;
  readonly interceptors: readonly Interceptor[];
  /** Called when a bean that is stopping has nothing left to do. */
  readonly onIdle: () => void;
}

/** Decides when one bean takes its next message. */
export class Dispatcher {
  readonly pool: InstancePool;
  readonly runner: Runner;
  readonly log: Logger;
  readonly provider: Provider;
  readonly settler: Settler;
  readonly committer: Committer;
  readonly breaker: Breaker;
  readonly outlets: Outlets;
  readonly feeder: Feeder;
  private readonly clock: Clock;
  private readonly slice: TimeSlice;
  private consumer: Consumer | undefined;
  private state: 'starting' | 'running' | 'stopping' | 'stopped' = 'starting';
  private servesRequests = false;
  /** While stopping, takes only the awaited requests, which may be behind a backlog. */
  private requests: { consumer?: Consumer } | undefined;
  private pumping = false;
  /** Messages that hold, or are about to hold, an instance. */
  private active = 0;
  private settling = 0;
  private settlingBytes = 0;
  /** A message that may have crashed the process, waiting to run alone. */
  private suspect: Job | undefined;
  private runningAlone = false;
  /** Those that the broker takes back meanwhile leave this, and do not run. */
  private readonly awaitingInstance = new Set<Delivery>();
  private setbacks = 0;
  /** After a setback, holds back new instances and suspects. The instances that exist go on working. */
  private pause: Timer | undefined;
  /** The setback was a resource's, so the pause holds back every run. */
  private isHeldUp = false;

  constructor(
    readonly bean: BeanDefinition,
    build: () => Promise<object>,
    private readonly parts: DispatcherParts,
  ) {
    const { messaging, interceptors } = parts;
    this.clock = messaging.environment.clock;
    this.log = messaging.environment.log.child({ bean: bean.name, destination: displayName(bean.source) });
    this.slice = new TimeSlice(this.clock, this.pump);
    this.feeder = new Feeder(bean.options, this.clock, this.pump);
    this.pool = new InstancePool(bean, build, messaging, this.log);
    this.provider = messaging.links.of(bean.provider).provider;
    this.settler = new Settler(bean, this.provider, messaging.links, this.clock, this.log);
    this.breaker = new Breaker(bean, this.settler, this.provider, this.clock, this.log, {
      wake: this.pump,
      isBusy: () => this.active > 0,
    });
    this.outlets = new Outlets({ provider: this.provider, name: bean.destination.name }, this.pump);
    this.committer = new Committer(bean, this.settler, this.breaker, messaging, this.log, (job) => {
      if (this.state === 'stopped') this.track(this.handBack({ ...job, reruns: 1 }), 0);
      else this.feeder.split(job);
    });
    this.runner = new Runner(
      bean,
      interceptors,
      this.pool,
      this.settler,
      this.committer,
      this.outlets,
      messaging,
      this.log,
      {
        heldUp: (job, error) => {
          this.isHeldUp = true;
          this.setBack(job, error, 'could not begin a transaction; trying again');
        },
        ended: (settling, bytes) => {
          if (this.isHeldUp && !this.pause) [this.isHeldUp, this.setbacks] = [false, 0];
          this.runEnded(settling, bytes);
        },
        unstuck: this.pump,
      },
    );
  }

  get isRunning(): boolean {
    return this.state === 'running';
  }

  get isIdle(): boolean {
    return this.active === 0 && this.settling === 0;
  }

  /** Opens its resources and makes the first instance, which proves that the bean's dependencies are ready. */
  async prepare(): Promise<void> {
    if (this.state === 'starting' && this.bean.options.resources.length > 0) await this.committer.open();
    if (this.state === 'starting' && this.pool.size === 0) this.pool.giveBack(await this.pool.create());
  }

  async connect(): Promise<void> {
    const { options } = this.bean;
    const source: Source = {
      ...readingOf(this.bean.source, options),
      concurrency: () => this.pool.concurrency * (options.batch?.size ?? 1),
      timeout: options.timeout + (options.batch?.wait ?? 0),
      parksIn: typeof this.bean.errorsTo === 'object' ? this.bean.errorsTo.name : undefined,
      onLost: (delivery) => {
        this.feeder.drop(delivery);
        this.awaitingInstance.delete(delivery);
        this.runner.abortLost(delivery);
      },
    };
    const consumer = await this.provider.consume(source, this.pump);
    if (this.state === 'starting') this.consumer = consumer;
    else await consumer.close();
    await this.breaker.open();
  }

  start(): void {
    if (this.state === 'starting') this.state = 'running';
    this.pump();
  }

  setConcurrency(concurrency: number): void {
    if (this.state === 'stopped') return;
    this.pool.concurrency = concurrency;
    this.pump();
  }

  /** Starts no more handlers. If the whole app is stopping, it still serves the requests that running work awaits. */
  beginStopping(servesRequests: boolean): void {
    if (this.state !== 'stopped') this.state = 'stopping';
    this.servesRequests ||= servesRequests;
    this.settler.stopInsisting();
    this.pump();
  }

  /** Rolls back what is still running, and hands back what has not run. */
  abort(): void {
    this.state = 'stopped';
    this.pause?.cancel();
    this.runner.abortAll();
    this.pool.close();
    this.feeder.close();
    this.outlets.close();
    for (const job of [this.suspect ?? [], this.feeder.empty()].flat()) this.track(this.handBack(job), 0);
    this.suspect = undefined;
    this.parts.quarantine.leave(this.pump);
  }

  async disconnect(): Promise<void> {
    await Promise.all([this.breaker.close(), this.consumer?.close(), this.requests?.consumer?.close()]);
  }

  readonly pump = (): void => {
    if (this.pumping) return;
    this.pumping = true;
    try {
      while (this.mayStart()) {
        const isStopping = this.state !== 'running';
        const job =
          this.suspect ?? this.feeder.next(isStopping ? this.consumerOfRequests() : this.consumer, isStopping);
        if (!job || !this.begin(job)) break;
      }
    } finally {
      this.pumping = false;
    }
  };

  private mayStart(): boolean {
    if (this.active >= this.pool.concurrency || this.runningAlone) return false;
    if (this.pause && (this.isHeldUp || !this.pool.hasIdle)) return false;
    if (this.settling >= MAX_SETTLING || this.settlingBytes >= MAX_SETTLING_BYTES) return false;
    if (this.runner.stuckCount >= MAX_STUCK || this.outlets.isBlocked) return false;
    if (!this.breaker.allows(this.active + this.settling)) return false;
    const wanted =
      this.state === 'running' || (this.state === 'stopping' && this.servesRequests && this.isAwaitedBy(isRunning));
    return wanted && !this.slice.isUsedUp;
  }

  /** Where requests cannot be picked out, or must wait for their unit, the bean works its way towards them. */
  private consumerOfRequests(): Consumer | undefined {
    const { destination, source, options } = this.bean;
    if (!this.provider.capabilities.selectiveConsumers || destination.spec.ordered || options.exclusive)
      return this.consumer;
    if (!this.requests) {
      const requests: { consumer?: Consumer } = {};
      const { requester, links } = this.parts.messaging;
      const selector = requester.selectorOn(links.of(this.bean.provider), readingOf(source, options).selector);
      this.requests = requests;
      this.provider.consume({ name: source.name, selector }, this.pump).then(
        (consumer) => {
          requests.consumer = consumer;
          this.pump();
        },
        (error: unknown) => this.log.error({ error: describeError(error) }, 'could not serve requests while stopping'),
      );
    }
    return this.requests.consumer;
  }

  /** Returns false if the job has to wait. A message that was interrupted is always a job of its own. */
  private begin(job: Job): boolean {
    const first = job.deliveries[0] as Delivery;
    this.suspect = undefined;
    if (first.interrupted && first.attempts >= this.bean.options.redelivery.attempts) {
      job.noteStart?.();
      this.track(
        this.committer.unlessHandled(first, () => this.settler.fail(first, 'crash', CRASHED)),
        0,
      );
    } else if (!first.interrupted || this.hasExpired(first)) {
      this.active++;
      detached(() => this.handle(job));
    } else if (this.tryRunAlone()) {
      this.active++;
      this.runningAlone = true;
      detached(() => void this.handleAlone(job));
    } else {
      this.suspect = job;
    }
    return this.suspect === undefined;
  }

  private hasExpired({ envelope: { expiration } }: Delivery): boolean {
    return expiration !== undefined && expiration <= this.clock.now();
  }

  private tryRunAlone(): boolean {
    if (this.active > 0 || this.pause) return false;
    return this.isAwaitedBy(isRunningAlone) || this.parts.quarantine.tryEnter(this.pump);
  }

  /** Messages that have expired, are invalid or are not wanted as probes are settled here, and the rest run. */
  private handle(given: Job): void {
    let job = given;
    let bodies = given.deliveries.map(this.decodeOrSettle, this);
    if (bodies.includes(SETTLED)) {
      job = { ...given, deliveries: given.deliveries.filter((_, index) => bodies[index] !== SETTLED) };
      bodies = bodies.filter((body) => body !== SETTLED);
    }
    if (bodies.length === 0) {
      job.noteStart?.();
      this.runEnded(Promise.resolve(), 0);
      return;
    }
    const instance = this.pool.takeIdle();
    if (instance) this.run(job, bodies, instance);
    else this.runOnNewInstance(job, bodies);
  }

  private decodeOrSettle(delivery: Delivery): unknown {
    try {
      if (!this.hasExpired(delivery)) {
        const passing = this.breaker.outage && this.breaker.passOver(delivery);
        if (!passing) return this.bean.destination.body.decode(delivery.envelope);
        this.track(passing, 0);
        return SETTLED;
      }
      const expire = (): Promise<void> => this.settler.expire(delivery);
      this.track(delivery.deliveryCount > 1 ? this.committer.unlessHandled(delivery, expire) : expire(), 0);
    } catch (error) {
      this.track(this.settler.fail(delivery, 'invalid', error), 0);
    }
    return SETTLED;
  }

  private run(job: Job, bodies: readonly unknown[], instance: Instance): void {
    job.noteStart?.();
    void this.runner.run(job, bodies, instance);
  }

  private runOnNewInstance(job: Job, bodies: readonly unknown[]): void {
    for (const delivery of job.deliveries) this.awaitingInstance.add(delivery);
    const stillOurs = (): Job => ({
      ...job,
      deliveries: job.deliveries.filter((delivery) => this.awaitingInstance.delete(delivery)),
    });
    this.pool.create().then(
      (instance) => {
        const kept = stillOurs();
        if (!this.isHeldUp) this.setbacks = 0;
        if (this.state !== 'stopped' && kept.deliveries.length === bodies.length)
          return this.run(job, bodies, instance);
        job.noteStart?.();
        this.pool.giveBack(instance);
        return this.runEnded(this.handBack(kept), 0);
      },
      (error: unknown) => this.setBack(stillOurs(), error, 'could not make an instance; trying again'),
    );
  }

  /** The attempt is stored first, so that it counts even if the process dies. The crash before it counts too. */
  private async handleAlone(job: Job): Promise<void> {
    const delivery = job.deliveries[0] as Delivery;
    try {
      await this.provider.recordAttempts(delivery, Math.max(delivery.attempts + 1, 2));
    } catch (error) {
      this.setBack(job, error, 'could not record an attempt; trying again');
      return;
    }
    if (this.state === 'stopped') this.runEnded(this.handBack(job), 0);
    else this.handle(job);
  }

  /** Uncharged, and flagged as redelivered only if a handler has seen them. */
  private async handBack({ deliveries, reruns }: Job): Promise<void> {
    await Promise.all(deliveries.map((each) => (reruns > 0 ? this.settler.requeue(each) : this.settler.release(each))));
  }

  /** For a fault that is not the message's: it goes back uncharged, and the bean waits before trying that again. */
  private setBack(job: Job, error: unknown, message: string): void {
    job.noteStart?.();
    if (this.state !== 'stopped' && !this.pause) {
      this.log.error({ error: describeError(error) }, message);
      this.settler.noteMishap(job.deliveries[0] as Delivery, error);
      this.pause = this.clock.after(backoffDelay(RECOVERY_BACKOFF, ++this.setbacks), () => {
        this.pause = undefined;
        this.pump();
      });
    }
    this.runEnded(this.handBack(job), 0);
  }

  private runEnded(settling: Promise<unknown>, bytes: number): void {
    this.active--;
    // The next suspect waits for this commit, or its crash would be charged to this message as well.
    this.track(this.runningAlone ? settling.then(() => this.leaveQuarantine()) : settling, bytes);
    this.pump();
  }

  private leaveQuarantine(): void {
    this.runningAlone = false;
    this.parts.quarantine.leave(this.pump);
  }

  private track(settling: Promise<unknown>, bytes: number): void {
    this.settling++;
    this.settlingBytes += bytes;
    void settling.then(() => {
      this.settling--;
      this.settlingBytes -= bytes;
      this.pump();
      if (this.state !== 'running' && this.isIdle) this.parts.onIdle();
    });
  }

  private isAwaitedBy(matches: (scope: Scope) => boolean): boolean {
    const { name } = this.bean.destination;
    return this.parts.messaging.requester.some(({ destination, scope }) => {
      return destination.name === name && scope !== undefined && matches(scope.root);
    });
  }
}

function isRunning(scope: Scope): boolean {
  return !scope.hasEnded;
}

/** A suspect that awaits a reply could not finish its turn if the responder had to wait for that turn. */
function isRunningAlone(scope: Scope): boolean {
  return scope instanceof Invocation && scope.delivery.interrupted && !scope.hasEnded;
}
