import type { Logger } from 'pino';
import { Deadlines, type Watch } from '../core/deadlines.js';
import { formatDuration } from '../core/duration.js';
import { BeanpostError, isBusinessError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { invalidOption } from '../core/options.js';
import type { Delivery } from '../provider/provider.js';
import type { Messaging } from '../session/messaging.js';
import type { Settler } from '../session/settler.js';
import type { Transaction } from '../transaction/transaction.js';
import type { BeanDefinition } from './bean-definition.js';
import type { Handler, Interceptor } from './bean-options.js';
import type { Committer, Settling } from './committer.js';
import { type Context, HandlerContext } from './context.js';
import type { Job } from './feeder.js';
import type { Instance, InstancePool } from './instance-pool.js';
import { currentInvocation, Invocation } from './invocation.js';
import type { Outlets } from './outlets.js';
import { Timings } from './timings.js';

/** A handler that has been called and has not returned. */
export interface RunningHandler {
  readonly bean: string;
  readonly destination: string;
  readonly messageId: string;
  /** Milliseconds since it was called. */
  readonly age: number;
  /** It was rolled back, by its timeout or by `stop()`, and is still running. */
  readonly stuck: boolean;
}

export interface RunListener {
  /** In place of `ended`, for a job that has not run since its resources could not be begun. */
  heldUp(job: Job, error: unknown): void;
  /** Called once per run, when its instance is free for the next. `settling` resolves when its commit is done. */
  ended(settling: Promise<unknown>, bytes: number): void;
  /** A handler that was cut short has returned at last. */
  unstuck(): void;
}

/** Takes one job through a handler: call, reply, settle. */
export class Runner {
  readonly timings = new Timings();
  private readonly handler: Handler;
  private readonly running: Deadlines<Invocation>;
  private readonly stuck = new Set<Invocation>();

  constructor(
    private readonly bean: BeanDefinition,
    appInterceptors: readonly Interceptor[],
    private readonly pool: InstancePool,
    private readonly settler: Settler,
    private readonly committer: Committer,
    private readonly outlets: Outlets,
    private readonly messaging: Messaging,
    private readonly log: Logger,
    private readonly listener: RunListener,
  ) {
    const about = { name: bean.name, destination: bean.destination.name };
    const interceptors = [...appInterceptors, ...bean.options.interceptors];
    this.handler = interceptors.reduceRight((next, intercept) => {
      const handler = intercept(next, about);
      if (typeof handler === 'function') return handler;
      throw invalidOption(
        `Bean ${bean.name}`,
        'an interceptor must have the form (next) => (body, ctx) => next(body, ctx)',
      );
    }, callBean);
    const { timeout } = bean.options;
    this.running = new Deadlines(messaging.environment.clock, timeout, (invocation) => {
      const message = `Bean ${bean.name} did not finish in ${formatDuration(timeout)}. Raise its "timeout" if it needs longer.`;
      const error = new BeanpostError('HANDLER_TIMEOUT', message);
      const { job, transaction } = invocation;
      const isHeldUp = committer.isEnlisting(transaction);
      if (isHeldUp) invocation.log.error('could not begin a transaction within the timeout; trying again');
      this.cutShort(invocation, error, () =>
        isHeldUp ? this.requeue(job.deliveries) : committer.fail(job, 'error', error),
      );
    });
  }

  get stuckCount(): number {
    return this.stuck.size;
  }

  /** Those that have been neither ended nor cut short. */
  get invocations(): Invocation[] {
    return this.running.items();
  }

  handlers(): RunningHandler[] {
    const now = this.messaging.environment.clock.elapsed();
    return [...this.stuck, ...this.invocations].map((invocation) => ({
      bean: this.bean.name,
      destination: this.bean.destination.name,
      messageId: invocation.delivery.envelope.id,
      age: Math.round(now - invocation.startedAt),
      stuck: this.stuck.has(invocation),
    }));
  }

  async run(job: Job, bodies: readonly unknown[], instance: Instance): Promise<void> {
    const invocation = new Invocation(this.messaging, this.bean, job, instance, this.log, this.outlets);
    const body = this.bean.options.batch ? [...bodies] : bodies[0];
    const watch = this.running.watch(invocation);
    invocation.startedAt = watch.since;
    if (invocation.transaction?.isWatched)
      invocation.transaction.trace('for a message', {
        bean: this.bean.name,
        messageId: invocation.delivery.envelope.id,
      });
    if (this.committer.enlists && !(await this.enlist(watch))) return;
    let result: unknown;
    let thrown: { readonly error: unknown } | undefined;
    try {
      result = await invocation.run(this.handler, body, new HandlerContext(invocation, bodies));
    } catch (error) {
      thrown = { error };
    }
    this.timings.add(this.messaging.environment.clock.elapsed() - watch.since);
    try {
      if (invocation.services) await invocation.disposeServices();
      if (invocation.hasSupervisedSends && !thrown) await invocation.checkSends();
    } catch (error) {
      if (thrown || !watch.active)
        invocation.log.error({ error: describeError(error) }, 'cleaning up after the handler failed');
      thrown ??= { error };
    }
    const { transaction } = invocation;
    if (!this.running.clear(watch)) this.unstick(invocation);
    else if (thrown) this.rollBack(invocation, thrown.error);
    else if (!this.committer.enlists) this.end(invocation, this.committer.commit(job, transaction, result));
    else this.end(invocation, await this.committer.commitResources(job, transaction as Transaction, result));
  }

  /** Rolls back every handler that is still running, and hands its message back uncharged. */
  abortAll(): void {
    const reason = new BeanpostError('STOPPED', 'The bean was stopped before the handler finished.');
    for (const invocation of this.running.close()) {
      this.cutShort(invocation, reason, () => this.requeue(invocation.job.deliveries));
    }
  }

  /** The broker is giving the message to somebody else, so the handler is told to stop. */
  abortLost(delivery: Delivery): void {
    const watch = this.running.find((invocation) => invocation.job.deliveries.includes(delivery));
    if (!watch) return;
    this.running.clear(watch);
    watch.item.log.warn('the broker took the message back while it was being handled');
    const reason = new BeanpostError('DELIVERY_LOST', 'The broker took the message back, and will deliver it again.');
    const others = watch.item.job.deliveries.filter((other) => other !== delivery);
    this.cutShort(watch.item, reason, () => this.requeue(others));
  }

  /** Resolves to whether the handler is to run. If not, the run has been ended. */
  private async enlist(watch: Watch<Invocation>): Promise<boolean> {
    const invocation = watch.item;
    const { job } = invocation;
    let fault: { readonly error: unknown } | undefined;
    try {
      if (await this.committer.enlist(job, invocation.transaction as Transaction)) return true;
    } catch (error) {
      fault = { error };
    }
    if (!this.running.clear(watch)) this.unstick(invocation);
    else if (!fault) this.end(invocation, { settled: this.committer.skip(job), bytes: 0 });
    else {
      invocation.close();
      this.pool.giveBack(invocation.instance);
      this.listener.heldUp(job, fault.error);
    }
    return false;
  }

  private end(invocation: Invocation, { settled, bytes }: Settling): void {
    invocation.close();
    this.pool.giveBack(invocation.instance);
    this.listener.ended(settled, bytes);
  }

  /** A system error may have left the instance in any state, so it is replaced. */
  private rollBack(invocation: Invocation, error: unknown): void {
    const { job, transaction, instance } = invocation;
    const business = isBusinessError(error);
    invocation.close();
    if (business) this.pool.giveBack(instance);
    else this.pool.discard(instance);
    this.listener.ended(this.committer.rollBack(job, transaction, business ? 'business' : 'error', error).settled, 0);
  }

  private unstick(invocation: Invocation): void {
    this.stuck.delete(invocation);
    this.pool.destroy(invocation.instance);
    this.listener.unstuck();
  }

  private async requeue(deliveries: readonly Delivery[]): Promise<void> {
    await Promise.all(deliveries.map((delivery) => this.settler.requeue(delivery)));
  }

  private cutShort(invocation: Invocation, reason: Error, settle: () => Promise<void>): void {
    this.stuck.add(invocation);
    this.pool.abandon();
    this.messaging.abort(invocation, reason);
    this.listener.ended(settle(), 0);
  }
}

function callBean(body: unknown, context: Context): unknown {
  // An interceptor may pass on a context of its own.
  const invocation = context instanceof HandlerContext ? context.invocation : (currentInvocation() as Invocation);
  return invocation.instance.bean.onMessage(body, context);
}
