import type { Logger } from 'pino';
import { backoffDelay, RECOVERY_BACKOFF } from '../core/backoff.js';
import { JSON_TYPE } from '../core/body/codec.js';
import type { Clock } from '../core/clock.js';
import { BeanpostError } from '../core/errors.js';
import { describeError, type Failure, type FailureReason } from '../core/failure.js';
import { derivedId } from '../core/ids.js';
import type { EncodedBody, Envelope } from '../core/message.js';
import { expire, failureOf, isRequest, park } from '../provider/outgoing.js';
import type { Delivery, Outgoing, Provider, Settlement } from '../provider/provider.js';
import { composeReply } from '../session/compose.js';
import type { BeanDefinition } from './bean-definition.js';
import { afterFailure } from './outcome.js';

const NO_BODY: EncodedBody = { payload: '', contentType: JSON_TYPE };
/** Keeps a reply's id apart from those of the handler's own sends to the same destination. */
const REPLY_INDEX = -1;

/** Turns the end of a run into one commit. No method rejects: each resolves once the message is settled, or lost to us. */
export class Settler {
  private readonly pauses = new Set<() => void>();
  private insisting = true;

  constructor(
    private readonly bean: BeanDefinition,
    private readonly provider: Provider,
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

  succeed(delivery: Delivery, sends: readonly Outgoing[]): Promise<void> {
    return this.provider.commit(sends, [{ kind: 'acknowledge', delivery }]).catch((error: unknown) => {
      return this.isLost(delivery, error) ? undefined : this.fail(delivery, 'error', error);
    });
  }

  async fail(delivery: Delivery, reason: FailureReason, thrown: unknown): Promise<void> {
    const { envelope } = delivery;
    const { source, errorsTo, options } = this.bean;
    const error = describeError(thrown);
    const timestamp = this.clock.now();
    const outcome = afterFailure(reason, delivery, options.redelivery, timestamp);
    const { attempts } = outcome;
    const fields = { messageId: envelope.id, attempts, error };
    if (outcome.kind === 'retry') {
      const { delay } = outcome;
      const firstError = envelope.firstError ?? { ...error, stack: undefined };
      this.log.warn({ ...fields, retryIn: delay }, 'message failed; it will be retried');
      await this.insist([], { kind: 'retry', delivery, delay, attempts, firstError });
      return;
    }
    const failure = failureOf(source, delivery, { reason, error, attempts, timestamp });
    const sends = park(errorsTo, envelope, failure);
    if (isRequest(envelope))
      sends.push(this.reply(envelope, NO_BODY, { ...failure, error: { ...error, stack: undefined } }));
    if (!(await this.insist(sends, { kind: 'acknowledge', delivery })) || errorsTo === 'discard') return;
    const level = reason === 'business' ? 'warn' : 'error';
    if (errorsTo === 'log') this.log[level]({ ...fields, reason }, 'message failed for good; deleted');
    else this.log[level]({ ...fields, reason, parkedIn: errorsTo.name }, 'message failed for good; parked');
  }

  async expire(delivery: Delivery): Promise<void> {
    await this.insist(expire(this.bean.source, delivery, this.clock.now(), this.log), {
      kind: 'acknowledge',
      delivery,
    });
  }

  /** For a message that has not run. */
  async release(delivery: Delivery): Promise<void> {
    await this.insist([], { kind: 'release', delivery });
  }

  /** For a message whose run we cut short: it is flagged as redelivered, but not charged. */
  async requeue(delivery: Delivery): Promise<void> {
    const { attempts, envelope } = delivery;
    await this.insist([], { kind: 'retry', delivery, delay: 0, attempts, firstError: envelope.firstError });
  }

  /** From now on a settlement that fails is left to the provider, which delivers the message again. */
  stopInsisting(): void {
    this.insisting = false;
    for (const resume of this.pauses) resume();
  }

  private reply(request: Envelope, body: EncodedBody, failure?: Failure): Outgoing {
    const replyTo = request.replyTo as string;
    const lineage = { source: this.bean.source.name, id: request.id, replayCount: request.replayCount };
    return composeReply(request, replyTo, derivedId(lineage, replyTo, REPLY_INDEX), this.clock.now(), body, failure);
  }

  /** The message stays ours until the commit succeeds, so it is neither lost nor run again meanwhile. */
  private async insist(sends: readonly Outgoing[], settlement: Settlement): Promise<boolean> {
    for (let failures = 1; ; failures++) {
      try {
        await this.provider.commit(sends, [settlement]);
        return true;
      } catch (error) {
        if (this.isLost(settlement.delivery, error)) return false;
        const fields = { messageId: settlement.delivery.envelope.id, error: describeError(error) };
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
