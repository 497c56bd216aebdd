import type { Logger } from 'pino';
import { backoffDelay, RECOVERY_BACKOFF } from '../core/backoff.js';
import type { Clock } from '../core/clock.js';
import { BeanpostError } from '../core/errors.js';
import { describeError, type Failure, type FailureReason } from '../core/failure.js';
import { derivedId } from '../core/ids.js';
import type { EncodedBody, Envelope } from '../core/message.js';
import { expire, failureOf, hasWaitingCaller, park } from '../provider/outgoing.js';
import type { Delivery, Outgoing, Provider, Settlement } from '../provider/provider.js';
import { composeReply } from '../session/compose.js';
import type { Links } from '../session/link.js';
import type { Part } from '../transaction/transaction.js';
import type { BeanDefinition } from './bean-definition.js';
import type { Redelivery } from './bean-options.js';
import { afterFailure } from './outcome.js';

/** What a consumer's messages are settled by. A bridge has these too. */
export interface Subject extends Pick<BeanDefinition, 'source' | 'errorsTo' | 'destination'> {
  readonly options: { readonly redelivery: Redelivery };
}

/** Keeps a reply's id apart from those of the handler's own sends to the same destination. */
const REPLY_INDEX = -1;

/** Turns the end of a run into one commit. No method rejects: each resolves once the message is settled, or lost to us. */
export class Settler {
  private readonly pauses = new Set<() => void>();
  private insisting = true;

  constructor(
    private readonly bean: Subject,
    private readonly provider: Provider,
    private readonly links: Links,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  /** The reply that a handler's result makes, if one is wanted. Throws if the result does not fit. */
  replyTo(envelope: Envelope, result: unknown): Outgoing | undefined {
    const { destination } = this.bean;
    // A parked request was answered when it failed, and a subscriber that returns nothing has nothing to say.
    if (envelope.replyTo === undefined || envelope.failure) return undefined;
    if (result === undefined && destination.kind === 'topic') return undefined;
    return this.reply(envelope, destination.reply.encode(result));
  }

  succeed(delivery: Delivery, parts: readonly Part[], reply: Outgoing | undefined): Promise<void> {
    const { provider } = this;
    const sends = parts.find((part) => part.provider === provider)?.sends ?? [];
    const settlements: Settlement[] = [{ kind: 'acknowledge', delivery }];
    const isLocal = parts.length === (sends.length > 0 ? 1 : 0);
    if (reply) sends.push(reply);
    const committing = isLocal
      ? provider.commit(sends, settlements)
      : this.sendElsewhere(parts).then(() => provider.commit(sends, settlements));
    return committing.catch(async (error: unknown) => {
      // A full disk is no fault of the message, and charging for it would park a whole backlog.
      if (error instanceof BeanpostError && error.code === 'STORE_FULL' && isLocal)
        await this.insist(delivery, sends, settlements);
      else if (!this.isLost(delivery, error)) await this.fail(delivery, 'error', error);
    });
  }

  /** Resolves to whether it was acknowledged. */
  acknowledge(delivery: Delivery): Promise<boolean> {
    return this.insist(delivery, [], [{ kind: 'acknowledge', delivery }]);
  }

  /** For a message that failed after it had been acknowledged. */
  async parkCopy(delivery: Delivery, thrown: unknown): Promise<void> {
    const ending = { reason: 'error', error: describeError(thrown), attempts: 1, timestamp: this.clock.now() } as const;
    await this.park(delivery, failureOf(this.bean.source, delivery, ending), []);
  }

  async fail(delivery: Delivery, reason: FailureReason, thrown: unknown): Promise<void> {
    const { envelope } = delivery;
    const { source, options } = this.bean;
    const error = describeError(thrown);
    const timestamp = this.clock.now();
    const outcome = afterFailure(reason, delivery, options.redelivery, timestamp);
    const { attempts } = outcome;
    if (outcome.kind === 'retry') {
      const { delay } = outcome;
      const firstError = envelope.firstError ?? { ...error, stack: undefined };
      this.log.warn({ messageId: envelope.id, attempts, error, retryIn: delay }, 'message failed; it will be retried');
      await this.insist(delivery, [], [{ kind: 'retry', delivery, delay, attempts, firstError }]);
      return;
    }
    const failure = failureOf(source, delivery, { reason, error, attempts, timestamp });
    await this.park(delivery, failure, [{ kind: 'acknowledge', delivery }]);
  }

  async expire(delivery: Delivery): Promise<void> {
    const sends = expire(this.bean.source, delivery, this.clock.now(), this.log);
    await this.insist(delivery, sends, [{ kind: 'acknowledge', delivery }]);
  }

  /** For a message that has not run. */
  async release(delivery: Delivery): Promise<void> {
    await this.insist(delivery, [], [{ kind: 'release', delivery }]);
  }

  /** For a message whose run we cut short: it is flagged as redelivered, but not charged. */
  async requeue(delivery: Delivery): Promise<void> {
    const { attempts, envelope } = delivery;
    await this.insist(delivery, [], [{ kind: 'retry', delivery, delay: 0, attempts, firstError: envelope.firstError }]);
  }

  /** From now on a settlement that fails is left to the provider, which delivers the message again. */
  stopInsisting(): void {
    this.insisting = false;
    for (const resume of this.pauses) resume();
  }

  /** Confirmed before the receipt is acknowledged. A failure in between repeats them, which their ids let a provider notice. */
  private sendElsewhere(parts: readonly Part[]): Promise<unknown> {
    const commits = parts.map(({ provider, sends, size }) => {
      if (provider === this.provider) return undefined;
      return this.links.to(provider).pool.commit(
        sends.map((outgoing) => ({ ...outgoing, deduplicate: true })),
        size,
        undefined,
      );
    });
    return Promise.all(commits);
  }

  private async park(delivery: Delivery, failure: Failure, settlements: readonly Settlement[]): Promise<void> {
    const { envelope } = delivery;
    const { errorsTo } = this.bean;
    const { reason, attempts, error } = failure;
    const sends = [...park(errorsTo, envelope, failure), ...this.replyOfFailure(envelope, failure)];
    if (!(await this.insist(delivery, sends, settlements)) || errorsTo === 'discard') return;
    const level = reason === 'business' ? 'warn' : 'error';
    const fields = { messageId: envelope.id, attempts, error, reason };
    if (errorsTo === 'log') this.log[level](fields, 'message failed for good; deleted');
    else this.log[level]({ ...fields, parkedIn: errorsTo.name }, 'message failed for good; parked');
  }

  /** Only for a caller that is waiting. An ordinary queue's bean would not expect it. */
  private replyOfFailure(envelope: Envelope, failure: Failure): Outgoing[] {
    const { reply } = this.bean.destination;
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

  private reply(request: Envelope, body: EncodedBody, failure?: Failure): Outgoing {
    const replyTo = request.replyTo as string;
    const lineage = { source: this.bean.source.name, id: request.id, replayCount: request.replayCount };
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

  private pause(delay: number): Promise<void> {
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

  private isLost({ envelope }: Delivery, error: unknown): boolean {
    if (!(error instanceof BeanpostError && error.code === 'DELIVERY_LOST')) return false;
    this.log.warn({ messageId: envelope.id }, 'the broker took the message back before it was settled');
    return true;
  }
}
