import type { Logger } from 'pino';
import { Deadlines } from '../core/deadlines.js';
import { detached } from '../core/detached.js';
import { formatDuration } from '../core/duration.js';
import { BeanpostError } from '../core/errors.js';
import { hasMethods } from '../core/options.js';
import type { Messaging } from '../session/messaging.js';
import { Session } from '../session/session.js';
import type { BeanDefinition } from './bean-definition.js';
import type { Handler } from './bean-options.js';
import { destroy } from './injector.js';

export interface Instance {
  readonly bean: { onMessage: Handler };
  readonly session: Session;
}

const CREATION_LIMIT = 5 * 60 * 1000;

/** A bean's instances. It makes one only when every other is busy, so it grows no further than the load asks. */
export class InstancePool {
  /** Idle and busy instances. One that is being replaced does not count. */
  size = 0;
  private readonly idle: Instance[] = [];
  private readonly destroying = new Set<Promise<void>>();
  private readonly creations: Deadlines<(error: Error) => void>;
  private limit: number;

  constructor(
    private readonly definition: BeanDefinition,
    private readonly build: () => Promise<object>,
    private readonly messaging: Messaging,
    private readonly log: Logger,
  ) {
    this.limit = definition.options.concurrency;
    this.creations = new Deadlines(messaging.environment.clock, CREATION_LIMIT, (reject) => {
      const message = `Bean ${definition.name} was not ready in ${formatDuration(CREATION_LIMIT)}. Look for a postConstruct that never ends.`;
      reject(new BeanpostError('INVALID_BEAN', message));
    });
  }

  get concurrency(): number {
    return this.limit;
  }

  /** Busy instances over the new limit are destroyed as they finish. */
  set concurrency(limit: number) {
    this.limit = limit;
    while (this.size > limit && this.idle.length > 0) this.discard(this.idle.shift() as Instance);
  }

  get hasIdle(): boolean {
    return this.idle.length > 0;
  }

  takeIdle(): Instance | undefined {
    return this.idle.pop();
  }

  /** Resolves to a busy instance, once its `postConstruct` has ended. */
  create(): Promise<Instance> {
    return new Promise((resolve, reject) => {
      const watch = this.creations.watch(reject);
      const built = (bean: object): void => {
        const instance = { bean, session: new Session(this.messaging) } as Instance;
        const wanted = this.creations.clear(watch);
        if (wanted && hasMethods(bean, 'onMessage')) {
          this.size++;
          resolve(instance);
          return;
        }
        this.destroy(instance);
        reject(new BeanpostError('INVALID_BEAN', `Bean ${this.definition.name} needs a method onMessage(body, ctx).`));
      };
      detached(this.build).then(built, (error: unknown) => {
        this.creations.clear(watch);
        reject(error);
      });
    });
  }

  giveBack(instance: Instance): void {
    if (this.size > this.limit) this.discard(instance);
    else this.idle.push(instance);
  }

  discard(instance: Instance): void {
    this.abandon();
    this.destroy(instance);
  }

  /** Stops counting a busy instance whose handler has overrun. `destroy` follows if the handler ever returns. */
  abandon(): void {
    this.size--;
  }

  destroy({ bean, session }: Instance): void {
    const destroying = detached(() => destroy(this.definition.type, bean, this.log))
      .then(() => session.close())
      .finally(() => this.destroying.delete(destroying));
    this.destroying.add(destroying);
  }

  /** Destroys the idle instances, and each other one as it comes back. */
  close(): void {
    this.concurrency = 0;
    for (const reject of this.creations.close()) reject(new BeanpostError('STOPPED', 'The bean is stopping.'));
  }

  async destroyed(): Promise<void> {
    await Promise.all(this.destroying);
  }
}
