import { hash } from 'node:crypto';
import type { Newable } from 'inversify';
import type { Logger } from 'pino';
import { derivedId, type Lineage } from '../core/ids.js';
import type { Delivery, Provider } from '../provider/provider.js';
import type { Messaging } from '../session/messaging.js';
import { findScope, Scope } from '../transaction/scope.js';
import { Transaction } from '../transaction/transaction.js';
import type { BeanDefinition } from './bean-definition.js';
import { runPreDestroy } from './class-metadata.js';
import type { Job } from './feeder.js';
import type { Instance } from './instance-pool.js';
import type { Outlets } from './outlets.js';

/** One message's instance of a class with scope 'message'. */
interface MessageService {
  readonly type: Newable;
  readonly instance: object;
  /** Higher than that of each service that it depends on. */
  readonly rank: number;
  disposed: boolean;
}

/** One run of a handler. */
export class Invocation extends Scope {
  /** The job's first. */
  readonly delivery: Delivery;
  services: Map<Newable, MessageService> | undefined;
  isDisposing = false;
  /** On the elapsed clock. */
  startedAt = 0;
  private lineage: Lineage | undefined;
  private sendCounts: Map<string, number> | undefined;
  private ownLog: Logger | undefined;

  constructor(
    readonly messaging: Messaging,
    readonly bean: BeanDefinition,
    readonly job: Job,
    readonly instance: Instance,
    private readonly beanLog: Logger,
    private readonly outlets: Outlets,
  ) {
    super(messaging, bean.options.transaction === 'required' ? new Transaction(messaging.environment) : undefined);
    this.delivery = job.deliveries[0] as Delivery;
  }

  /** The same run gives its sends the same ids on every attempt. */
  override nextId(target: string): string {
    this.lineage ??= lineageOf(this.bean.source.name, this.job);
    this.sendCounts ??= new Map();
    const index = this.sendCounts.get(target) ?? 0;
    this.sendCounts.set(target, index + 1);
    return derivedId(this.lineage, target, index);
  }

  override noteOutlet(provider: Provider, name: string): boolean {
    if (!this.hasEnded) this.outlets.note(provider, name);
    return !this.hasEnded;
  }

  override get ownTransactions(): Scope['ownTransactions'] {
    const { provider, options } = this.bean;
    if (options.transaction !== 'bean' || options.resources.length === 0) return undefined;
    return { provider: this.messaging.links.of(provider).provider, resources: options.resources };
  }

  override get log(): Logger {
    this.ownLog ??= this.beanLog.child({ messageId: this.delivery.envelope.id });
    return this.ownLog;
  }

  /** Disposes of every one, each before those that it depends on, and then throws the first error, if any. */
  async disposeServices(): Promise<void> {
    const errors: unknown[] = [];
    this.isDisposing = true;
    // Chosen one at a time, since a preDestroy may be the first to use another service.
    for (let next = this.nextToDispose(); next; next = this.nextToDispose()) {
      next.disposed = true;
      await this.run(runPreDestroy, next.type, next.instance).catch((error: unknown) => errors.push(error));
    }
    this.isDisposing = false;
    this.services = undefined;
    if (errors.length > 0) throw errors[0];
  }

  private nextToDispose(): MessageService | undefined {
    let next: MessageService | undefined;
    for (const service of this.services?.values() ?? []) {
      if (!service.disposed && (!next || service.rank > next.rank)) next = service;
    }
    return next;
  }
}

/** A batch's sends derive from all of its messages, so that two different batches never give a send the same id. */
function lineageOf(source: string, { deliveries }: Job): Lineage {
  const { id, replayCount } = (deliveries[0] as Delivery).envelope;
  if (deliveries.length === 1) return { source, id, replayCount };
  const all = deliveries.map(({ envelope }) => `${envelope.id}\0${envelope.replayCount}`).join('\0');
  return { source, id: hash('sha256', all), replayCount };
}

export function currentInvocation(): Invocation | undefined {
  return findScope((scope) => scope.root instanceof Invocation)?.root as Invocation | undefined;
}
