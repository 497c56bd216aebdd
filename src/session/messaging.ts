import { formatDuration } from '../core/duration.js';
import { BeanpostError, handled } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { timedId } from '../core/ids.js';
import { listOf } from '../core/lists.js';
import { invalidOption, parseOptions } from '../core/options.js';
import type { Decision, Environment, Outgoing, Provider, Settlement } from '../provider/provider.js';
import type { Coordinator } from '../transaction/coordinator.js';
import { notEnlisted } from '../transaction/current.js';
import { commitWith } from '../transaction/receipt.js';
import type { Participant } from '../transaction/resource.js';
import { findScope, finishScope, Scope } from '../transaction/scope.js';
import { type Effects, type Part, Transaction } from '../transaction/transaction.js';
import { composeSend, weightOf } from './compose.js';
import type { Link, Links } from './link.js';
import { Requester } from './requester.js';
import {
  type CheckedGatherOptions,
  type CheckedSendOptions,
  gatherOptions,
  requestOptions,
  sendOptions,
  transactionOptions,
} from './send-options.js';
import { Sessions } from './sessions.js';
import type { Targets } from './targets.js';
import type { Tracer } from './tracer.js';

const NO_OPTIONS: CheckedSendOptions = {};
const DEFAULT_REQUEST: CheckedGatherOptions = gatherOptions.parse({});

export interface MessagingSettings {
  readonly maxTransactions: number;
  readonly stopTimeout: number;
  readonly tracer?: Tracer | undefined;
}

/** What all of an app's producers and sessions share. Each call is given the scope that it is made in, if any. */
export class Messaging {
  readonly requester: Requester;
  readonly sessions = new Sessions();
  private openTransactions = 0;
  private state: 'open' | 'stopping' | 'closed' = 'open';
  private readonly transactions = new Map<Scope, Promise<unknown>>();

  constructor(
    readonly links: Links,
    readonly targets: Targets,
    readonly environment: Environment,
    readonly coordinator: Coordinator,
    readonly settings: MessagingSettings,
  ) {
    this.requester = new Requester(environment, settings.tracer);
  }

  get isStopping(): boolean {
    return this.state !== 'open';
  }

  send(scope: Scope | undefined, destination: unknown, input: unknown, given: unknown): Promise<string> {
    let sending: Promise<string>;
    try {
      const { definition, link } = this.targets.of('send()', destination);
      const options =
        given === undefined ? NO_OPTIONS : parseOptions(`A send to ${definition.label}`, sendOptions, given);
      const refusal = options.outsideTransaction ? undefined : scope?.refusal;
      if (refusal) return this.refuse(refusal, scope as Scope, definition.name);
      this.assertOpen();
      assertAccepted(scope, link, definition.name);
      const transaction = options.outsideTransaction ? undefined : scope?.transaction;
      const body = definition.body.encode(input, options.replyTo !== undefined);
      const work = options.outsideTransaction || scope?.root.hasEnded ? undefined : scope?.root;
      const now = this.environment.clock.now();
      const id = options.id ?? work?.nextId(definition.name) ?? timedId(now);
      const outgoing = composeSend(definition, body, options, id, now);
      sending = this.post(transaction, link, outgoing, weightOf(body, outgoing));
      if (transaction) return sending;
    } catch (error) {
      sending = Promise.reject(error);
    }
    return scope && !scope.hasEnded ? scope.supervise(sending) : sending;
  }

  /** Resolves to the message's id: at once in a transaction, else once it is stored. */
  post(transaction: Transaction | undefined, link: Link, outgoing: Outgoing, weight: number): Promise<string> {
    const { tracer } = this.settings;
    if (!tracer) return this.postAsItIs(transaction, link, outgoing, weight);
    return tracer.send(outgoing, transaction !== undefined, (traced) =>
      this.postAsItIs(transaction, link, traced, weight),
    );
  }

  private postAsItIs(
    transaction: Transaction | undefined,
    link: Link,
    outgoing: Outgoing,
    weight: number,
  ): Promise<string> {
    const { id } = outgoing.envelope;
    if (transaction) {
      transaction.add(link.provider, outgoing, weight);
      return Promise.resolve(id);
    }
    const sends = listOf(outgoing);
    return link.poolFor(sends).commit(sends, weight, id);
  }

  request(
    scope: Scope | undefined,
    kind: 'queue' | 'topic',
    destination: unknown,
    input: unknown,
    given: unknown,
  ): Promise<unknown> {
    try {
      const { definition, link } = this.targets.of('request()', destination);
      if (definition.kind !== kind)
        throw invalidOption(definition.label, 'use request() on a queue, and gather() on a topic');
      const options =
        given === undefined
          ? DEFAULT_REQUEST
          : parseOptions(`A request to ${definition.label}`, kind === 'queue' ? requestOptions : gatherOptions, given);
      if (scope?.abortReason) throw scope.refusal;
      const running = scope?.root.hasEnded === false ? scope : undefined;
      this.assertOpen();
      if (this.state === 'stopping' && !running) throw stopped();
      assertAccepted(running, link, definition.name);
      return this.requester.call(link, definition, input, options, running);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Runs `work` in the scope's transaction or, if it has none, in a new one that commits when `work` resolves. */
  async transaction<T>(scope: Scope | undefined, given: unknown, work: (scope: Scope) => T | Promise<T>): Promise<T> {
    const { timeout, outsideTransaction, resources: listed } = parseOptions('transaction()', transactionOptions, given);
    this.assertOpen();
    const refusal = outsideTransaction ? undefined : scope?.refusal;
    if (refusal) throw refusal;
    if (scope?.transaction && !outsideTransaction) return joinTransaction(scope, scope.transaction, listed, work);
    const { provider = this.links.main.provider, resources: usual = [] } = scope?.root.ownTransactions ?? {};
    const resources = listed ?? usual;
    const inner = this.begin(scope?.hasEnded ? undefined : scope);
    inner.foreign = findScope((other) => other.owner !== this && !other.hasEnded);
    const timer = this.environment.clock.after(timeout, () => {
      const message = `The transaction did not end in ${formatDuration(timeout)}, and was rolled back. Raise "timeout" if it needs longer.`;
      this.abort(inner, new BeanpostError('TRANSACTION_TIMEOUT', message));
    });
    const transaction = inner.transaction as Transaction;
    const enlistAndWork = async (): Promise<T> => {
      if (await this.coordinator.begin(transaction, { resources, provider, timeout, keys: [] })) return work(inner);
      throw inner.abortReason;
    };
    const finishing = finishScope(inner, resources.length > 0 ? enlistAndWork : work).finally(() => timer.cancel());
    const committing = finishing.then((result) => this.commit(inner, result, provider));
    this.transactions.set(inner, committing);
    try {
      return await committing;
    } finally {
      this.end(inner);
      if (transaction.aftermath) await transaction.aftermath;
      this.transactions.delete(inner);
    }
  }

  /** Opens a transaction, which counts towards the limit until `end`. */
  begin(parent?: Scope): Scope {
    const { maxTransactions } = this.settings;
    if (this.openTransactions >= maxTransactions) {
      throw new BeanpostError(
        'TOO_MANY_TRANSACTIONS',
        `${maxTransactions} transactions are open already. Await them, commit or close transacted sessions, or raise "maxTransactions".`,
      );
    }
    this.openTransactions++;
    return new Scope(this, new Transaction(this.environment), parent);
  }

  /** Rolls back what has not been committed. */
  end(scope: Scope): void {
    this.openTransactions--;
    scope.close();
  }

  /** Ends the scope's transaction, and resolves to `result` once its sends and acknowledgements are stored. */
  async commit<T>(scope: Scope, result: T, provider: Provider = this.links.main.provider): Promise<T> {
    if (scope.abortReason) throw scope.abortReason;
    const transaction = scope.transaction as Transaction;
    const effects = transaction.end();
    const commit = (decision?: Decision): Promise<void> =>
      this.commitToBrokers(effects, decision && { provider, decision });
    try {
      if (!transaction.hasResources) await commit();
      else
        await (
          await this.coordinator.commit(transaction, effects, { provider, hasWork: false, commit, replies: new Map() })
        )?.relayed;
    } catch (error) {
      for (const receipt of effects.receipts) receipt.putBack(error);
      await transaction.finish({ error });
      throw error;
    }
    await transaction.finish();
    return result;
  }

  abort(scope: Scope, reason: Error): void {
    scope.abort(reason);
    this.requester.rejectAll(reason, (request) => request.scope?.isWithin(scope) === true);
  }

  /** From now on only work that is already running may make requests. */
  beginStopping(): void {
    this.state = 'stopping';
    this.requester.rejectAll(stopped(), ({ scope }) => scope?.root.hasEnded !== false);
    this.sessions.beginStopping();
  }

  /** Resolves once the transactions that are open now, and the sessions' running listeners, have ended. */
  async workEnded(): Promise<void> {
    await Promise.allSettled([...this.transactions.values(), this.sessions.idle()]);
  }

  /** Refuses new work, and resolves once the sends already made have their answers. */
  async drain(): Promise<void> {
    this.state = 'closed';
    for (const scope of this.transactions.keys()) if (scope.transaction?.isActive) this.abort(scope, stopped());
    this.requester.rejectAll(stopped(), () => true);
    await Promise.all(this.links.all.flatMap((link) => link.pools.map((pool) => pool.idle())));
  }

  /** The sends to other providers are confirmed before any receipt is acknowledged. */
  private async commitToBrokers(
    { parts, receipts }: Effects,
    deciding?: { provider: Provider; decision: Decision },
  ): Promise<void> {
    const provider = deciding?.provider ?? receipts[0]?.provider;
    if (!provider) {
      await Promise.all(parts.map((part) => this.commitPart(part)));
      return;
    }
    await commitWith(receipts, provider, async (acknowledgements) => {
      const home = parts.find((part) => part.provider === provider) ?? { provider, sends: [], size: 0 };
      // A decision takes no producer, whose deadline would leave its outcome unknown.
      if (deciding) return provider.commit(home.sends, acknowledgements, undefined, deciding.decision);
      if (parts.some((part) => part !== home))
        await Promise.all(parts.map((part) => part !== home && this.commitPart(part)));
      return this.commitPart(home, acknowledgements);
    });
  }

  private async commitPart({ provider, sends, size }: Part, settlements?: readonly Settlement[]): Promise<void> {
    this.assertOpen();
    await this.links.to(provider).poolFor(sends).commit(sends, size, undefined, settlements);
  }

  assertOpen(): void {
    if (this.state === 'closed') throw new BeanpostError('NOT_RUNNING', 'The app has stopped, so nothing was sent.');
  }

  /** Such a send is rarely awaited, so it is logged rather than left to end the process as an unhandled rejection. */
  private refuse(refusal: Error, scope: Scope, target: string): Promise<never> {
    const log = scope.root.log ?? this.environment.log;
    log.error({ target, error: describeError(refusal) }, 'a late send was refused');
    if (!scope.abortReason) this.links.onMishap?.({ subject: `A send to "${target}" failed`, thrown: refusal });
    return handled(Promise.reject(refusal));
  }
}

/** A handler that is running is work in flight, so its sends land, and it is its bean that waits. */
function assertAccepted(scope: Scope | undefined, { provider }: Link, name: string): void {
  const isHandler = scope?.root.noteOutlet(provider, name) === true;
  if (!isHandler && provider.pauses.refusesSendsTo(name)) throw provider.pauses.refusal(name);
}

function stopped(): BeanpostError {
  return new BeanpostError('STOPPED', 'The app is stopping.');
}

async function joinTransaction<T>(
  scope: Scope,
  transaction: Transaction,
  resources: readonly Participant[] | undefined,
  work: (scope: Scope) => T | Promise<T>,
): Promise<T> {
  try {
    if (resources?.some((resource) => !transaction.memberFor(resource))) throw notEnlisted(true);
    // Entering a scope that is already current would hide the scopes that other apps have begun inside it.
    const isCurrent = findScope((other) => other.owner === scope.owner) === scope;
    return await (isCurrent ? work(scope) : scope.run(work, scope));
  } catch (error) {
    transaction.setRollbackOnly(error); // Its sends cannot be told from the rest, so none may leave.
    throw error;
  }
}
