import type { Newable } from 'inversify';
import type { Logger } from 'pino';
import type { Delivery } from '../provider/provider.js';
import type { Messaging } from '../session/messaging.js';
import { findScope, Scope } from '../transaction/scope.js';
import { Transaction } from '../transaction/transaction.js';
import type { BeanDefinition } from './bean-definition.js';
import { runPreDestroy } from './class-metadata.js';
import type { Instance } from './instance-pool.js';

/** One run of a handler. */
export class Invocation extends Scope {
  /** The services with scope 'message' that this run has used, in the order they were made. */
  services: Map<Newable, object> | undefined;
  /** On the elapsed clock. */
  startedAt = 0;
  private ownLog: Logger | undefined;

  constructor(
    readonly messaging: Messaging,
    readonly bean: BeanDefinition,
    readonly delivery: Delivery,
    readonly instance: Instance,
    private readonly beanLog: Logger,
  ) {
    const { id, replayCount } = delivery.envelope;
    const managed = bean.options.transaction === 'required';
    super(messaging, managed ? new Transaction({ source: bean.source.name, id, replayCount }) : undefined);
  }

  override get log(): Logger {
    this.ownLog ??= this.beanLog.child({ messageId: this.delivery.envelope.id });
    return this.ownLog;
  }

  /** Disposes of every one, newest first, and then throws the first error, if any. */
  async disposeServices(): Promise<void> {
    const errors: unknown[] = [];
    for (const [type, service] of [...(this.services ?? [])].reverse()) {
      await this.run(runPreDestroy, type, service).catch((error: unknown) => errors.push(error));
    }
    this.services = undefined;
    if (errors.length > 0) throw errors[0];
  }
}

export function currentInvocation(): Invocation | undefined {
  return findScope((scope) => scope.root instanceof Invocation)?.root as Invocation | undefined;
}
