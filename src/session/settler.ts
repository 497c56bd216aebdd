import type { Logger } from 'pino';
import type { Occurrence } from '../core/alerts.js';
import { type Backoff, backoffDelay, RECOVERY_BACKOFF } from '../core/backoff.js';
import type { Clock } from '../core/clock.js';
import { displayName, errorPolicy, type ParkingPolicy, type Spec } from '../core/destination-spec.js';
import { BeanpostError, hasCode } from '../core/errors.js';
import { describeError, type ErrorDetails, type Failure, type FailureReason } from '../core/failure.js';
import { derivedId } from '../core/ids.js';
import type { EncodedBody, Envelope } from '../core/message.js';
import { Acknowledgement, expire, failureOf, hasWaitingCaller, park } from '../provider/outgoing.js';
import type { Decision, Delivery, Outgoing, Provider, Settlement } from '../provider/provider.js';
import { commitWith } from '../transaction/receipt.js';
import type { Effects, Part } from '../transaction/transaction.js';
import { composeReply, type SendDefinition } from './compose.js';
import type { Links } from './link.js';
import { afterFailure } from './outcome.js';
import type { Redelivery } from './redelivery.js';

/** What the messages of a bean, a bridge or a session's consumer are settled by. */
export interface Subject {
  /** A bean's. */
  readonly name?: string | undefined;
  readonly destination: SendDefinition;
  readonly source: Spec;
  readonly errorsTo: ParkingPolicy;
  readonly options: { readonly redelivery: Redelivery };
}

export const CRASHED = { name: 'Crash', message: 'the process died while handling the message, on its last attempt' };

/** Keeps a reply's id apart from those of the handler's own sends to the same destination. */
const REPLY_INDEX = -1;

/** Turns the end of a run into one commit. Each method resolves once the message is settled, or lost to us. */
export class Settler {
  readonly counts = { retried: 0, parked: 0 };
  private readonly pauses = new Set<() => void>();
  private insisting = true;

  constructor(
    private readonly subject: Subject,
    private readonly provider: Provider,
    private readonly links: Links,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  /** The reply that a handler's result makes, if one is wanted. Throws if the result does not fit. */
  replyTo(envelope: Envelope, result: unknown): Outgoing | undefined {
    const { destination } = this.subject;
    // A parked request was answered when it failed, and a subscriber that returns nothing has nothing to say.
    if (envelope.replyTo === undefined || envelope.failure) return undefined;
    if (result === undefined && destination.kind === 'topic') return undefined;
    return this.reply(envelope, destination.reply.encode(result));
  }

  /** Commits a run: its messages' acknowledgements, its transaction and its replies. This alone can reject. */
  commitRun(
    deliveries: readonly Delivery[],
    { parts, receipts }: Effects,
    replies: readonly Outgoing[],
    decision?: Decision,
  ): Promise<void> {
    const first = deliveries[0] as Delivery;
    const own = deliveries.map(acknowledgementOf);
    if (receipts.length === 0) return this.commit(first, parts, replies, own, decision);
    return commitWith(receipts, this.provider, (others) =>
      this.commit(first, parts, replies, [...own, ...others], decision),
    );
  }

  /** For a message whose work has committed elsewhere, so that nothing may fail it now. */
  async confirm(delivery: Delivery, reply: Outgoing | undefined): Promise<void> {
    await this.insist(delivery, reply ? [reply] : [], [acknowledgementOf(delivery)]);
  }

  /** For a run that may have committed. It is retried even if it was the last, since the inbox will then tell. */
  async retryInDoubt(delivery: Delivery, thrown: unknown): Promise<void> {
    const { redelivery } = this.subject.options;
    const error = describeError(thrown);
    const attempts = Math.min(delivery.attempts + 1, redelivery.attempts - 1);
    const delay = Math.min(
      this.backoff(redelivery, delivery.attempts + 1),
      delivery.longestRetry ?? Number.POSITIVE_INFINITY,
    );
    this.log.warn(
      { messageId: delivery.envelope.id, error, retryIn: delay },
      'its outcome is not known; it will be retried',
    );
    await this.insist(
      delivery,
      [],
      [{ kind: 'retry', delivery, delay, attempts, firstError: delivery.envelope.firstError }],
    );
  }

  /** Resolves to whether it was acknowledged. */
  acknowledge(delivery: Delivery): Promise<boolean> {
    return this.insist(delivery, [], [{ kind: 'acknowledge', delivery }]);
  }

  /** For a message that failed after it had been acknowledged. */
  async parkCopy(delivery: Delivery, thrown: unknown): Promise<void> {
    const ending = { reason: 'error', error: describeError(thrown), attempts: 1, timestamp: this.clock.now() } as const;
    await this.park(delivery, failureOf(this.subject.source, delivery, ending), []);
  }

  async fail(delivery: Delivery, reason: FailureReason, thrown: unknown): Promise<void> {
    await this.retryOrPark(delivery, reason, thrown);
  }

  /** Resolves to whether that was stored. */
  async retryOrPark(delivery: Delivery, reason: FailureReason, thrown: unknown): Promise<boolean> {
    if (reason === 'error') this.noteMishap(delivery, thrown);
    const { source, options } = this.subject;
    const error = describeError(thrown);
    const timestamp = this.clock.now();
    const outcome = afterFailure(reason, delivery, options.redelivery, timestamp, this.links.random());
    const { attempts } = outcome;
    if (outcome.kind === 'retry') {
      return this.retry(delivery, error, attempts, outcome.delay);
    }
    const failure = failureOf(source, delivery, { reason, error, attempts, timestamp });
    return this.park(delivery, failure, [{ kind: 'acknowledge', delivery }]);
  }

  /** For a failure that is an outage's fault, and so costs no attempt. */
  async postpone(delivery: Delivery, thrown: unknown, delay: number): Promise<void> {
    this.noteMishap(delivery, thrown);
    await this.retry(
      delivery,
      describeError(thrown),
      delivery.attempts,
      Math.min(delay, delivery.longestRetry ?? delay),
    );
  }

  backoff(backoff: Backoff, failures: number): number {
    return backoffDelay(backoff, failures, this.links.random());
  }

  noteMishap({ envelope }: Delivery, thrown: unknown): void {
    const { name, source } = this.subject;
    const who = name === undefined ? 'A listener or bridge' : `Bean ${name}`;
    this.links.onMishap?.({ subject: `${who} failed on message ${envelope.id} of "${displayName(source)}"`, thrown });
  }

  alert(occurrence: Omit<Occurrence, 'log' | 'bean' | 'destination'>): void {
    const { name, source } = this.subject;
    this.links.alerts.raise({ ...occurrence, log: this.log, bean: name, destination: displayName(source) });
  }

  /** For a rollback that was asked for. It counts as an attempt, so that it cannot go on for ever, and is not logged. */
  async putBack(delivery: Delivery, cause: unknown, redelivery: Redelivery): Promise<void> {
    const error = { ...describeError(cause), stack: undefined };
    const timestamp = this.clock.now();
    const outcome = afterFailure('error', delivery, redelivery, timestamp, this.links.random());
    if (outcome.kind === 'park') {
      const failure = failureOf(this.subject.source, delivery, {
        reason: 'error',
        error,
        attempts: outcome.attempts,
        timestamp,
      });
      await this.park(delivery, failure, [{ kind: 'acknowledge', delivery }]);
      return;
    }
    const firstError = delivery.envelope.firstError ?? error;
    await this.insist(delivery, [], [{ ...outcome, delivery, firstError, keepsPlace: outcome.delay === 0 }]);
  }

  async expire(delivery: Delivery): Promise<void> {
    const sends = expire(this.subject.source, delivery, this.clock.now(), this.log);
    await this.insist(delivery, sends, [{ kind: 'acknowledge', delivery }]);
  }

  /** For a message that has not run. */
  async release(delivery: Delivery): Promise<void> {
    await this.insist(delivery, [], [{ kind: 'release', delivery }]);
  }

  /** For a message whose run we cut short: it is flagged as redelivered, but not charged. */
  async requeue(delivery: Delivery, keepsPlace: boolean = false, delay: number = 0): Promise<void> {
    const { attempts, envelope } = delivery;
    await this.insist(
      delivery,
      [],
      [{ kind: 'retry', delivery, delay, attempts, firstError: envelope.firstError, keepsPlace }],
    );
  }

  /** From now on a settlement that fails is left to the provider, which delivers the message again. */
  stopInsisting(): void {
    this.insisting = false;
    for (const resume of this.pauses) resume();
  }

  private commit(
    first: Delivery,
    parts: readonly Part[],
    replies: readonly Outgoing[],
    settlements: readonly Settlement[],
    decision: Decision | undefined,
  ): Promise<void> {
    const { provider } = this;
    const sends = parts.find((part) => part.provider === provider)?.sends ?? [];
    const isLocal = parts.length === (sends.length > 0 ? 1 : 0);
    for (const reply of replies) sends.push(reply);
    if (decision) return provider.commit(sends, settlements, undefined, decision);
    if (!isLocal) return this.sendElsewhere(parts).then(() => provider.commit(sends, settlements));
    return provider.commit(sends, settlements).catch(async (error: unknown) => {
      // A full disk is no fault of the message, and charging for it would park a whole backlog.
      if (!(error instanceof BeanpostError && error.code === 'STORE_FULL')) throw error;
      if (await this.insist(first, sends, settlements)) return;
      throw new BeanpostError('DELIVERY_LOST', 'The commit was given up, so the message will be delivered again.');
    });
  }

  /** Confirmed before the receipt is acknowledged. A failure in between repeats them, which their ids let a provider notice. */
  private sendElsewhere(parts: readonly Part[]): Promise<unknown> {
    const commits = parts.map(({ provider, sends, size }) => {
      if (provider === this.provider) return undefined;
      return this.links
        .to(provider)
        .poolFor(sends)
        .commit(
          sends.map((outgoing) => ({ ...outgoing, deduplicate: true })),
          size,
          undefined,
        );
    });
    return Promise.all(commits);
  }

  private async retry(delivery: Delivery, error: ErrorDetails, attempts: number, delay: number): Promise<boolean> {
    const { id: messageId, firstError = { ...error, stack: undefined } } = delivery.envelope;
    const message = 'message failed; it will be retried';
    this.counts.retried++;
    this.alert({ type: 'retry', level: 'warn', message, messageId, error, details: { attempts, retryIn: delay } });
    return this.insist(delivery, [], [{ kind: 'retry', delivery, delay, attempts, firstError }]);
  }

  private async park(delivery: Delivery, failure: Failure, settlements: readonly Settlement[]): Promise<boolean> {
    const { envelope } = delivery;
    const errorsTo = this.errorPolicyFor(envelope);
    const { reason, attempts, error } = failure;
    const sends = [...park(errorsTo, envelope, failure), ...this.replyOfFailure(envelope, failure)];
    if (!(await this.insist(delivery, sends, settlements))) return false;
    this.counts.parked++;
    const level = reason === 'business' ? 'warn' : 'error';
    const messageId = envelope.id;
    // This line is all that is left of the message, so it is never held back.
    if (errorsTo === 'log') this.log[level]({ messageId, attempts, error, reason }, 'message failed for good; deleted');
    if (typeof errorsTo === 'string') return true;
    const details = { attempts, reason, parkedIn: errorsTo.name };
    this.alert({ type: 'parked', level, message: 'message failed for good; parked', messageId, error, details });
    return true;
  }

  /** An app refuses a loop of its own at start, but two apps can make one between them. */
  private errorPolicyFor({ failure }: Envelope): ParkingPolicy {
    const { errorsTo, source } = this.subject;
    const leadsBack = typeof errorsTo === 'object' && errorsTo.name === failure?.origin;
    return leadsBack ? errorPolicy(source, undefined) : errorsTo;
  }

  /** Only for a caller that is waiting. An ordinary queue's bean would not expect it. */
  private replyOfFailure(envelope: Envelope, failure: Failure): Outgoing[] {
    const { reply } = this.subject.destination;
    if (envelope.replyTo === undefined || envelope.failure || !(hasWaitingCaller(envelope) || reply.tellsFailures))
      return [];
    const error = { ...failure.error, stack: undefined };
    try {
      return [this.reply(envelope, reply.encodeFailure(error), { ...failure, error })];
    } catch (fault) {
      this.log.error({ messageId: envelope.id, error: describeError(fault) }, "the codec's encodeFailure threw");
      return [];
    }
  }

  reply(request: Envelope, body: EncodedBody, failure?: Failure): Outgoing {
    const replyTo = request.replyTo as string;
    const lineage = { source: this.subject.source.name, id: request.id, replayCount: request.replayCount };
    return composeReply(request, replyTo, derivedId(lineage, replyTo, REPLY_INDEX), this.clock.now(), body, failure);
  }

  /** The message stays ours until the commit succeeds, so it is neither lost nor run again meanwhile. */
  private async insist(
    delivery: Delivery,
    sends: readonly Outgoing[],
    settlements: readonly Settlement[],
  ): Promise<boolean> {
    for (let failures = 1; ; failures++) {
      try {
        await this.provider.commit(sends, settlements);
        return true;
      } catch (error) {
        if (this.isLost(delivery, error)) return false;
        const fields = { messageId: delivery.envelope.id, error: describeError(error) };
        // Logged at each doubling, so that a long outage does not flood the log.
        if (Number.isInteger(Math.log2(failures))) this.log.error(fields, 'could not settle a message; it is kept');
        if (!this.insisting) return false;
        await this.pause(backoffDelay(RECOVERY_BACKOFF, failures));
      }
    }
  }

  /** Ends early once the consumer is stopping. */
  pause(delay: number): Promise<void> {
    return new Promise((resolve) => {
      const resume = (): void => {
        timer.cancel();
        this.pauses.delete(resume);
        resolve();
      };
      const timer = this.clock.after(delay, resume);
      this.pauses.add(resume);
    });
  }

  isLost({ envelope }: Delivery, error: unknown): boolean {
    if (!(error instanceof BeanpostError && [error, error.cause].some((each) => hasCode(each, 'DELIVERY_LOST'))))
      return false;
    this.log.warn({ messageId: envelope.id }, 'the broker took the message back before it was settled');
    return true;
  }
}

function acknowledgementOf(delivery: Delivery): Settlement {
  return new Acknowledgement(delivery);
}
