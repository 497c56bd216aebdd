import { BeanpostError } from '../core/errors.js';
import { invalidOption } from '../core/options.js';
import { type Branch, type Participant, participantOf, type TwoPhaseResource } from './resource.js';
import { findScope, finishScope, Scope } from './scope.js';
import type { Member, Transaction, TransactionStatus } from './transaction.js';

/** The transaction that the calling code runs in, however deep the call, or `undefined` if there is none. */
export function currentTransaction(): TransactionHandle | undefined {
  const scope = findScope(() => true);
  return scope?.transaction && new TransactionHandle(scope, scope.transaction);
}

/** Stays valid after the transaction has ended, when it tells how. */
export class TransactionHandle {
  constructor(
    private readonly scope: Scope,
    private readonly transaction: Transaction,
  ) {
    transaction.isWatched = true;
  }

  /** As in the debug log. */
  get id(): string {
    return this.transaction.id;
  }

  get status(): TransactionStatus {
    return this.transaction.status;
  }

  setRollbackOnly(): void {
    this.active.setRollbackOnly();
  }

  /** Runs outside the transaction, once it has committed. A crash can skip it, and a throw is only logged. */
  afterCommit(hook: () => unknown): void {
    this.active.addHook('committed', checked('afterCommit()', hook));
  }

  /** As `afterCommit`. Neither kind runs if the outcome is unknown. */
  afterRollback(hook: () => unknown): void {
    this.active.addHook('rolled-back', checked('afterRollback()', hook));
  }

  /** Runs `work` with no transaction: its sends leave at once, and a transaction that it begins is its own. */
  async suspend<T>(work: () => T | Promise<T>): Promise<T> {
    const { scope } = this;
    const outside = new Scope(scope.owner, undefined, scope.hasEnded ? undefined : scope);
    outside.foreign = scope.foreign;
    this.transaction.trace('suspended');
    try {
      return await finishScope(outside, () => checked('suspend()', work)());
    } finally {
      outside.close();
    }
  }

  /** Runs `work` in this transaction, from code that is outside it: a suspension, or a callback that has lost its context. */
  resume<T>(work: () => T): T {
    this.active.trace('resumed');
    return this.scope.run(checked('resume()', work));
  }

  /** What the resource's `begin` gave for this transaction. Only a resource that is asked for takes part in the commit. */
  branchOf<B extends Branch>(resource: TwoPhaseResource<B>): B {
    const member = this.active.memberFor(participantOf(resource));
    if (!member) throw notEnlisted(true);
    member.isUsed = true;
    return member.work as B;
  }

  private get active(): Transaction {
    const { refusal } = this.scope;
    if (refusal) throw refusal;
    return this.transaction;
  }
}

/** The resource's part in the calling code's transaction. It may have ended, which the scope tells. */
export function currentMember(resource: Participant): { readonly scope: Scope; readonly member: Member } {
  const scope = findScope(({ transaction }) => transaction?.memberFor(resource) !== undefined);
  const member = scope?.transaction?.memberFor(resource);
  if (scope && member) return { scope, member };
  throw notEnlisted(findScope(() => true)?.transaction !== undefined);
}

export function notEnlisted(hasTransaction: boolean): BeanpostError {
  const message = hasTransaction
    ? 'The current transaction does not have this resource. Add it to "resources" of the bean or of the outermost transaction().'
    : 'This resource was used outside a transaction. Use it in a bean or a transaction() that lists it in "resources"; for work that belongs to none, use the pool itself.';
  return new BeanpostError('NO_TRANSACTION', message);
}

function checked<T>(owner: string, work: T): T {
  if (typeof work !== 'function') throw invalidOption(owner, 'the argument must be a function');
  return work;
}
