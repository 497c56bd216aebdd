import { AsyncLocalStorage } from 'node:async_hooks';
import type { Logger } from 'pino';
import { BeanpostError, handled } from '../core/errors.js';
import type { Provider } from '../provider/provider.js';
import type { Participant } from './resource.js';
import type { Transaction } from './transaction.js';

const storage = new AsyncLocalStorage<Scope>();

/** The innermost scope of the running code that `matches`, across awaits and timers. It may have ended. */
export function findScope(matches: (scope: Scope) => boolean): Scope | undefined {
  let scope = storage.getStore();
  while (scope && !matches(scope)) scope = scope.foreign;
  return scope;
}

/** Knows whether anybody is waiting for it. `await` calls `then` on any promise of a subclass. */
class SupervisedSend extends Promise<string> {
  isAwaited = false;

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  // biome-ignore lint/suspicious/noThenProperty: this is a promise.
  override then<A = string, B = never>(
    onSent?: ((id: string) => A | PromiseLike<A>) | null,
    onFailed?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isAwaited = true;
    return super.then(onSent, onFailed);
  }
}

/** One piece of work, such as a handler's run or the callback of `transaction()`, and what its sends belong to. */
export class Scope {
  /** The outermost scope of this app that it runs in. */
  readonly root: Scope;
  /** The scope of another app, in which this one was begun. */
  foreign: Scope | undefined;
  hasEnded = false;
  onAbort: ((reason: Error) => void) | undefined;
  private ownAbortReason: Error | undefined;
  private controller: AbortController | undefined;
  private joinedSignal: AbortSignal | undefined;
  private supervised: Set<Promise<void>> | undefined;
  private failedSends: { send: SupervisedSend; error: unknown }[] | undefined;

  constructor(
    /** The app's messaging. Another app's sends ignore this scope. */
    readonly owner: object,
    readonly transaction: Transaction | undefined,
    private readonly parent?: Scope,
  ) {
    this.root = parent?.root ?? this;
  }

  /** A logger that says which work this is, if the scope knows. */
  get log(): Logger | undefined {
    return undefined;
  }

  /** What the transactions that this work begins have, unless they say otherwise. */
  get ownTransactions(): { readonly provider: Provider; readonly resources: readonly Participant[] } | undefined {
    return undefined;
  }

  get abortReason(): Error | undefined {
    return this.ownAbortReason ?? this.parent?.abortReason;
  }

  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController();
      if (this.ownAbortReason) this.controller.abort(this.ownAbortReason);
    }
    const { signal } = this.controller;
    this.joinedSignal ??= this.parent ? AbortSignal.any([signal, this.parent.signal]) : signal;
    return this.joinedSignal;
  }

  /** The id for a send that names none, if this work decides it. */
  nextId(_target: string): string | undefined {
    return undefined;
  }

  /** Returns whether this is a running handler, whose bean keeps track of where it sends. */
  noteOutlet(_provider: Provider, _name: string): boolean {
    return false;
  }

  isWithin(other: Scope): boolean {
    return this === other || this.parent?.isWithin(other) === true;
  }

  run<Args extends unknown[], Result>(work: (...args: Args) => Result, ...args: Args): Result {
    return storage.run(this, work, ...args);
  }

  /** Rolls back, and tells the work to stop. It may go on running, but whatever it sends is refused. */
  abort(reason: Error): void {
    this.ownAbortReason ??= reason;
    this.close();
    this.controller?.abort(reason);
    this.onAbort?.(reason);
  }

  close(): void {
    this.hasEnded = true;
    this.transaction?.rollBack(this.abortReason);
  }

  /** Why work that belongs to this scope is refused now, if it is. */
  get refusal(): BeanpostError | undefined {
    const cause = this.abortReason;
    if (!cause && this.transaction?.isActive !== false) return undefined;
    const message = cause
      ? `This work was refused, because what it belongs to was rolled back: ${cause.message}`
      : 'This work came after its transaction had ended. Await it before returning, or pass { outsideTransaction: true }.';
    return new BeanpostError('TRANSACTION_ENDED', message, { cause });
  }

  /** The work cannot succeed before this send does. A failure is the awaiter's to handle or, with none, the work's. */
  supervise(sending: Promise<string>): Promise<string> {
    const send = handled(new SupervisedSend((resolve) => resolve(sending))) as SupervisedSend;
    send.isAwaited = false;
    this.supervised ??= new Set();
    const ended: Promise<void> = sending.then(
      () => void this.supervised?.delete(ended),
      (error: unknown) => {
        this.supervised?.delete(ended);
        this.failedSends ??= [];
        if (!send.isAwaited) this.failedSends.push({ send, error });
      },
    );
    this.supervised.add(ended);
    return send;
  }

  get hasSupervisedSends(): boolean {
    return this.supervised !== undefined;
  }

  /** Waits for the supervised sends, and throws the first failure that nobody awaited. */
  async checkSends(): Promise<void> {
    while (this.supervised?.size) await Promise.all(this.supervised);
    const unnoticed = this.failedSends?.find(({ send }) => !send.isAwaited);
    if (unnoticed) throw unnoticed.error;
  }
}

/** Rejects as soon as the scope is aborted, whether or not the work notices. */
export function finishScope<T>(scope: Scope, work: (scope: Scope) => T | Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    scope.onAbort = reject;
    const finish = async (): Promise<T> => {
      const result = await work(scope);
      await scope.checkSends();
      return result;
    };
    scope.run(finish).then(resolve, reject);
  });
}
