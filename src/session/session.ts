import { BeanpostError } from '../core/errors.js';
import { flag, optionsOf, parseOptions } from '../core/options.js';
import { findScope, Scope } from '../transaction/scope.js';
import { Transaction } from '../transaction/transaction.js';
import type { Messaging } from './messaging.js';
import { Producer } from './producer.js';

export interface SessionOptions {
  /** Sends wait for the session's own `commit()`, and ignore the current transaction. Default: `false`. */
  readonly transacted?: boolean | undefined;
}

const sessionOptions = optionsOf({ transacted: flag.default(false) });

/** A cheap object over the app's shared connections. Each bean instance owns one. */
export class Session extends Producer {
  private local: Scope | undefined;
  private closed = false;

  constructor(
    private readonly shared: Messaging,
    options: SessionOptions = {},
  ) {
    super();
    if (parseOptions('createSession()', sessionOptions, options).transacted) this.begin();
  }

  /** Resolves once the sends made since the last commit or rollback are stored, all or none. */
  async commit(): Promise<void> {
    const scope = this.end();
    try {
      if (scope.hasSupervisedSends) await scope.checkSends();
      await this.shared.commit(scope, undefined);
    } finally {
      scope.close();
    }
  }

  async rollback(): Promise<void> {
    this.end().close();
  }

  /** Rolls back what is not committed. Safe to repeat. */
  async close(): Promise<void> {
    this.closed = true;
    this.local?.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  protected get messaging(): Messaging {
    // A failed handler's session is closed, but its late sends are better refused for being late.
    if (this.local || !this.scope?.refusal) this.assertOpen();
    return this.shared;
  }

  protected override get scope(): Scope | undefined {
    return this.local ?? findScope((scope) => scope.owner === this.shared);
  }

  private assertOpen(): void {
    if (this.closed) throw new BeanpostError('NOT_RUNNING', 'The session is closed.');
  }

  private begin(): void {
    this.local = new Scope(this.shared, new Transaction());
  }

  private end(): Scope {
    this.assertOpen();
    const { local } = this;
    if (!local)
      throw new BeanpostError('NO_TRANSACTION', 'Create the session with { transacted: true } to commit or roll back.');
    this.begin();
    return local;
  }
}
