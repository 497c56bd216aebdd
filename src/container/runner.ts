import type { Logger } from 'pino';
import { Deadlines } from '../core/deadlines.js';
import { formatDuration } from '../core/duration.js';
import { BeanpostError, isBusinessError } from '../core/errors.js';
import { describeError, type FailureReason } from '../core/failure.js';
import { invalidOption } from '../core/options.js';
import type { Delivery, Outgoing } from '../provider/provider.js';
import type { Messaging } from '../session/messaging.js';
import type { Settler } from '../session/settler.js';
import { NO_EFFECTS } from '../transaction/transaction.js';
import type { BeanDefinition } from './bean-definition.js';
import type { Handler, Interceptor } from './bean-options.js';
import { type Context, HandlerContext } from './context.js';
import type { Job } from './feeder.js';
import type { Instance, InstancePool } from './instance-pool.js';
import { currentInvocation, Invocation } from './invocation.js';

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
  /** A batch has failed, and its messages are still to be settled. */
  split(job: Job): void;
  /** Called once per run, when its instance is free for the next. `settling` resolves when its commit is done. */
  ended(settling: Promise<void>, bytes: number): void;
  /** A handler that was cut short has returned at last. */
  unstuck(): void;
}

const NO_REPLIES: readonly Outgoing[] = [];

/** Takes one job through a handler: call, reply, settle. */
export class Runner {
  private readonly handler: Handler;
  private readonly running: Deadlines<Invocation>;
  private readonly stuck = new Set<Invocation>();

  constructor(
    private readonly bean: BeanDefinition,
    appInterceptors: readonly Interceptor[],
    private readonly pool: InstancePool,
    private readonly settler: Settler,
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
      this.cutShort(invocation, error, () => this.fail(invocation.job, 'error', error));
    });
  }

  get stuckCount(): number {
    return this.stuck.size;
  }

  handlers(): RunningHandler[] {
    const now = this.messaging.environment.clock.elapsed();
    return [...this.stuck, ...this.running.items()].map((invocation) => ({
      bean: this.bean.name,
      destination: this.bean.destination.name,
      messageId: invocation.delivery.envelope.id,
      age: Math.round(now - invocation.startedAt),
      stuck: this.stuck.has(invocation),
    }));
  }

  async run(job: Job, bodies: readonly unknown[], instance: Instance): Promise<void> {
    const invocation = new Invocation(this.messaging, this.bean, job, instance, this.log);
    const body = this.bean.options.batch ? [...bodies] : bodies[0];
    const watch = this.running.watch(invocation);
    invocation.startedAt = watch.since;
    let result: unknown;
    let thrown: { readonly error: unknown } | undefined;
    try {
      result = await invocation.run(this.handler, body, new HandlerContext(invocation, bodies));
    } catch (error) {
      thrown = { error };
    }
    try {
      if (invocation.services) await invocation.disposeServices();
      if (invocation.hasSupervisedSends && !thrown) await invocation.checkSends();
    } catch (error) {
      if (thrown || !watch.active)
        invocation.log.error({ error: describeError(error) }, 'cleaning up after the handler failed');
      thrown ??= { error };
    }
    if (!this.running.clear(watch)) {
      this.stuck.delete(invocation);
      this.pool.destroy(instance);
      this.listener.unstuck();
    } else if (thrown) this.rollBack(invocation, thrown.error);
    else this.commit(invocation, result);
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

  private commit(invocation: Invocation, result: unknown): void {
    const { job, transaction } = invocation;
    const fail = (error: unknown): Promise<void> => this.fail(job, 'error', error);
    let settling: Promise<void>;
    let bytes = transaction?.size ?? 0;
    try {
      if (transaction?.doom) throw transaction.doom;
      const replies = this.repliesTo(job, result);
      for (const { envelope } of replies) bytes += envelope.payload.length;
      settling = this.settler.succeed(job.deliveries, transaction?.end() ?? NO_EFFECTS, replies, fail);
    } catch (error) {
      settling = fail(error);
    }
    invocation.close();
    this.pool.giveBack(invocation.instance);
    this.listener.ended(settling, bytes);
  }

  /** A system error may have left the instance in any state, so it is replaced. */
  private rollBack(invocation: Invocation, error: unknown): void {
    const business = isBusinessError(error);
    invocation.close();
    if (business) this.pool.giveBack(invocation.instance);
    else this.pool.discard(invocation.instance);
    this.listener.ended(this.fail(invocation.job, business ? 'business' : 'error', error), 0);
  }

  private repliesTo({ deliveries }: Job, result: unknown): readonly Outgoing[] {
    if (!deliveries.some(wantsReply)) return NO_REPLIES;
    const results = this.bean.options.batch ? (result ?? deliveries.map(() => undefined)) : [result];
    if (!Array.isArray(results) || results.length !== deliveries.length) {
      const message = `Bean ${this.bean.name} must return a list with one answer for each body of its batch, or nothing.`;
      throw new BeanpostError('INVALID_BODY', message);
    }
    const replies: Outgoing[] = [];
    deliveries.forEach(({ envelope }, index) => {
      const reply = this.settler.replyTo(envelope, results[index]);
      if (reply) replies.push(reply);
    });
    return replies;
  }

  /** Only a message that fails alone is charged. */
  private async fail(job: Job, reason: FailureReason, error: unknown): Promise<void> {
    const { deliveries } = job;
    if (deliveries.length === 1) return this.settler.fail(deliveries[0] as Delivery, reason, error);
    this.log.debug({ size: deliveries.length, error: describeError(error) }, 'a batch failed; running it in halves');
    this.listener.split(job);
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

function wantsReply({ envelope }: Delivery): boolean {
  return envelope.replyTo !== undefined;
}

function callBean(body: unknown, context: Context): unknown {
  // An interceptor may pass on a context of its own.
  const invocation = context instanceof HandlerContext ? context.invocation : (currentInvocation() as Invocation);
  return invocation.instance.bean.onMessage(body, context);
}
