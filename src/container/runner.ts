import type { Logger } from 'pino';
import { Deadlines } from '../core/deadlines.js';
import { formatDuration } from '../core/duration.js';
import { BeanpostError, BusinessError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { invalidOption } from '../core/options.js';
import type { Delivery } from '../provider/provider.js';
import type { Messaging } from '../session/messaging.js';
import type { BeanDefinition } from './bean-definition.js';
import type { Handler, Interceptor } from './bean-options.js';
import { type Context, HandlerContext } from './context.js';
import type { Instance, InstancePool } from './instance-pool.js';
import { currentInvocation, Invocation } from './invocation.js';
import type { Settler } from './settler.js';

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
  /** Called once per message, when its instance is free for the next. `settling` resolves when its commit is done. */
  ended(settling: Promise<void>, bytes: number): void;
  /** A handler that was cut short has returned at last. */
  unstuck(): void;
}

/** Takes one message through a handler: call, reply, settle. */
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
      this.cutShort(invocation, error, () => settler.fail(invocation.delivery, 'error', error));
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

  async run(delivery: Delivery, body: unknown, instance: Instance): Promise<void> {
    const invocation = new Invocation(this.messaging, this.bean, delivery, instance, this.log);
    const watch = this.running.watch(invocation);
    invocation.startedAt = watch.since;
    let result: unknown;
    let thrown: { readonly error: unknown } | undefined;
    try {
      result = await invocation.run(this.handler, body, new HandlerContext(invocation, body));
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
      this.cutShort(invocation, reason, () => this.settler.requeue(invocation.delivery));
    }
  }

  /** The broker is giving the message to somebody else, so the handler is told to stop. */
  abortLost(delivery: Delivery): void {
    const watch = this.running.find((invocation) => invocation.delivery === delivery);
    if (!watch) return;
    this.running.clear(watch);
    watch.item.log.warn('the broker took the message back while it was being handled');
    const reason = new BeanpostError('DELIVERY_LOST', 'The broker took the message back, and will deliver it again.');
    this.cutShort(watch.item, reason, () => Promise.resolve());
  }

  private commit(invocation: Invocation, result: unknown): void {
    const { delivery, transaction } = invocation;
    let settling: Promise<void>;
    let bytes = transaction?.size ?? 0;
    try {
      const parts = transaction?.end() ?? [];
      const reply = this.settler.replyTo(delivery.envelope, result);
      bytes += reply?.envelope.payload.length ?? 0;
      settling = this.settler.succeed(delivery, parts, reply);
    } catch (error) {
      settling = this.settler.fail(delivery, 'error', error);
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
    this.listener.ended(this.settler.fail(invocation.delivery, business ? 'business' : 'error', error), 0);
  }

  private cutShort(invocation: Invocation, reason: Error, settle: () => Promise<void>): void {
    this.stuck.add(invocation);
    this.pool.abandon();
    this.messaging.abort(invocation, reason);
    this.listener.ended(settle(), 0);
  }
}

/** Even `instanceof` can throw, as on a revoked proxy. */
function isBusinessError(thrown: unknown): boolean {
  try {
    return thrown instanceof BusinessError;
  } catch {
    return false;
  }
}

function callBean(body: unknown, context: Context): unknown {
  // An interceptor may pass on a context of its own.
  const invocation = context instanceof HandlerContext ? context.invocation : (currentInvocation() as Invocation);
  return invocation.instance.bean.onMessage(body, context);
}
