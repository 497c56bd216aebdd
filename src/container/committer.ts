import type { Logger } from 'pino';
import { BeanpostError, hasCode } from '../core/errors.js';
import { describeError, type FailureReason } from '../core/failure.js';
import type { EncodedBody } from '../core/message.js';
import type { Decision, Delivery, Outgoing, Provider } from '../provider/provider.js';
import type { Messaging } from '../session/messaging.js';
import type { Settler } from '../session/settler.js';
import type { OutboxResource } from '../transaction/outbox.js';
import { hasOutbox } from '../transaction/resource.js';
import { inboxKey } from '../transaction/stored-send.js';
import { type Effects, NO_EFFECTS, type Transaction } from '../transaction/transaction.js';
import type { BeanDefinition } from './bean-definition.js';
import type { Breaker } from './breaker.js';
import type { Job } from './feeder.js';

/** Resolves once a job's messages are settled. It is wrapped, so that a promise can resolve to it. */
export interface Settling {
  readonly settled: Promise<unknown>;
  /** The memory that it holds until then. */
  readonly bytes: number;
}

/** One for each of a job's messages; or none at all, if none of them has a `replyTo`. */
type Replies = readonly (Outgoing | undefined)[];

const NO_REPLIES: readonly Outgoing[] = [];
/** Before a message goes back uncharged, for a fault that will not have passed at once. */
const SETBACK_PAUSE = 1_000;

/** Begins the resources of one bean's runs, and turns the end of each run into commits. No promise here rejects but `enlist`. */
export class Committer {
  /** Messages whose runs have committed. */
  handled = 0;
  /** Whether the container begins resources for each run. */
  readonly enlists: boolean;
  private readonly inbox: OutboxResource | undefined;
  private readonly provider: Provider;

  constructor(
    private readonly bean: BeanDefinition,
    private readonly settler: Settler,
    private readonly breaker: Breaker,
    private readonly messaging: Messaging,
    private readonly log: Logger,
    /** Takes a batch that has failed, whose messages are still to be settled. */
    private readonly split: (job: Job) => void,
  ) {
    const { transaction, resources } = bean.options;
    this.enlists = transaction === 'required' && resources.length > 0;
    this.inbox = this.enlists && hasOutbox(resources[0]) ? resources[0] : undefined;
    this.provider = messaging.links.of(bean.provider).provider;
  }

  open(): Promise<void> {
    return this.messaging.coordinator.open(this.bean.options.resources, this.provider);
  }

  /** Resolves to false if a message has been handled before. */
  enlist({ deliveries }: Job, transaction: Transaction): Promise<boolean> {
    const { resources, timeout } = this.bean.options;
    const keys = deliveries.flatMap((delivery) => this.keyOf(delivery) ?? []);
    return this.messaging.coordinator.begin(transaction, { resources, provider: this.provider, timeout, keys });
  }

  /** Whether the run is still waiting for a resource, and so has not reached its handler. */
  isEnlisting(transaction: Transaction | undefined): boolean {
    return this.enlists && (transaction as Transaction).allMembers().length < this.bean.options.resources.length;
  }

  /** For a job that `enlist` has turned down. */
  async skip(job: Job): Promise<void> {
    const delivery = job.deliveries[0] as Delivery;
    if (job.deliveries.length > 1) this.split(job);
    else await this.unlessHandled(delivery, () => this.settler.release(delivery));
  }

  /** A message whose work has committed is acknowledged, and answered as it was then. It is never parked, nor expired. */
  async unlessHandled(delivery: Delivery, otherwise: () => Promise<void>): Promise<void> {
    const { inbox, settler } = this;
    const { envelope } = delivery;
    const key = this.keyOf(delivery);
    if (!inbox || key === undefined) return otherwise();
    let mark: { readonly reply: EncodedBody | undefined } | undefined;
    try {
      mark = await this.messaging.coordinator.lookUp(inbox, key);
    } catch (error) {
      this.log.warn({ messageId: envelope.id, error: describeError(error) }, 'could not read the inbox; trying again');
      await settler.pause(SETBACK_PAUSE);
      return settler.release(delivery);
    }
    if (!mark) return otherwise();
    this.log.debug({ messageId: envelope.id }, 'the message has been handled before');
    const isAsked = envelope.replyTo !== undefined && !envelope.failure;
    await settler.confirm(delivery, mark.reply && isAsked ? settler.reply(envelope, mark.reply) : undefined);
  }

  /** For a run with no resources. */
  commit(job: Job, transaction: Transaction | undefined, result: unknown): Settling {
    let replies: readonly Outgoing[];
    let effects: Effects;
    try {
      replies = present(this.repliesTo(job, transaction, result));
      effects = transaction?.end() ?? NO_EFFECTS;
    } catch (error) {
      return this.rollBack(job, transaction, 'error', error);
    }
    const committing = this.settler.commitRun(job.deliveries, effects, replies);
    const failed = (error: unknown): Promise<void> => this.commitFailed(job, transaction, effects, error);
    const succeeded = (): Promise<unknown> | undefined => {
      this.noteSuccess(job);
      return transaction?.isWatched ? transaction.finish() : undefined;
    };
    return { settled: committing.then(succeeded, failed), bytes: bytesOf(transaction, replies) };
  }

  /** Resolves once the resources have committed, so that the bean's next run sees what this one wrote. */
  async commitResources(job: Job, transaction: Transaction, result: unknown): Promise<Settling> {
    const { settler, provider } = this;
    const { deliveries } = job;
    let replies: Replies;
    let effects: Effects;
    try {
      replies = this.repliesTo(job, transaction, result);
      effects = transaction.end();
    } catch (error) {
      return this.rollBack(job, transaction, 'error', error);
    }
    const commit = (decision?: Decision): Promise<void> =>
      settler.commitRun(deliveries, effects, present(replies), decision);
    try {
      const isUnhurried =
        replies.length === 0 && deliveries.every(({ envelope }) => envelope.unitOfOrder === undefined);
      const broker = { provider, hasWork: true, isUnhurried, commit, replies: this.byKey(job, replies) };
      const relaying = await this.messaging.coordinator.commit(transaction, effects, broker);
      this.noteSuccess(job);
      const confirming = relaying?.relayed.then(() =>
        Promise.all(deliveries.map((each, index) => settler.confirm(each, replies[index]))),
      );
      return { settled: Promise.all([transaction.finish(), confirming]), bytes: bytesOf(undefined, present(replies)) };
    } catch (error) {
      for (const receipt of effects.receipts) receipt.putBack(error);
      return { settled: this.commitFailed(job, transaction, effects, error), bytes: 0 };
    }
  }

  rollBack(job: Job, transaction: Transaction | undefined, reason: FailureReason, error: unknown): Settling {
    transaction?.rollBack(undefined);
    const failing = this.fail(job, reason, error);
    return { settled: transaction?.aftermath ? Promise.all([failing, transaction.aftermath]) : failing, bytes: 0 };
  }

  /** Only a message that fails alone is charged. */
  async fail(job: Job, reason: FailureReason, error: unknown): Promise<void> {
    const { deliveries } = job;
    if (deliveries.length === 1) {
      const delivery = deliveries[0] as Delivery;
      if (reason === 'error' && this.breaker.mayBeStarving(delivery)) await this.breaker.tripIfBackedUp(error);
      const delay = reason === 'error' ? this.breaker.failed(delivery, error) : undefined;
      return delay === undefined
        ? this.settler.fail(delivery, reason, error)
        : this.settler.postpone(delivery, error, delay);
    }
    this.settler.noteMishap(deliveries[0] as Delivery, error);
    this.log.debug({ size: deliveries.length, error: describeError(error) }, 'a batch failed; running it in halves');
    this.split(job);
  }

  private noteSuccess({ deliveries }: Job): void {
    this.handled += deliveries.length;
    this.breaker.succeeded(deliveries[0] as Delivery);
  }

  private async commitFailed(
    job: Job,
    transaction: Transaction | undefined,
    { receipts }: Effects,
    error: unknown,
  ): Promise<void> {
    const [delivery, ...others] = job.deliveries as [Delivery];
    const finishing = transaction?.finish({ error });
    // Of several messages, any one may be the one that was lost.
    const isLost = others.length + receipts.length === 0 && this.settler.isLost(delivery, error);
    const isInDoubt = others.length === 0 && this.inbox !== undefined && hasCode(error, 'OUTCOME_UNKNOWN');
    if (this.enlists && hasCode(error, 'STORE_FULL')) {
      // A decision cannot wait for room, since its branches hold locks. Charging for it would park a whole backlog.
      await this.settler.pause(SETBACK_PAUSE);
      await Promise.all(job.deliveries.map((each) => this.settler.requeue(each)));
    } else if (!isLost) await (isInDoubt ? this.settler.retryInDoubt(delivery, error) : this.fail(job, 'error', error));
    await finishing;
  }

  /** Throws if the transaction is doomed, or the result does not fit. */
  private repliesTo({ deliveries }: Job, transaction: Transaction | undefined, result: unknown): Replies {
    if (transaction?.doom) throw transaction.doom;
    if (!deliveries.some(wantsReply)) return NO_REPLIES;
    const results = this.bean.options.batch ? (result ?? deliveries.map(() => undefined)) : [result];
    if (!Array.isArray(results) || results.length !== deliveries.length) {
      const message = `Bean ${this.bean.name} must return a list with one answer for each body of its batch, or nothing.`;
      throw new BeanpostError('INVALID_BODY', message);
    }
    return deliveries.map(({ envelope }, index) => this.settler.replyTo(envelope, results[index]));
  }

  private byKey({ deliveries }: Job, replies: Replies): Map<string, EncodedBody> {
    const bodies = new Map<string, EncodedBody>();
    replies.forEach((reply, index) => {
      const key = reply && this.keyOf(deliveries[index] as Delivery);
      if (reply && key) bodies.set(key, reply.envelope);
    });
    return bodies;
  }

  private keyOf({ envelope }: Delivery): string | undefined {
    return this.inbox && inboxKey(this.bean.source.name, envelope);
  }
}

function wantsReply({ envelope }: Delivery): boolean {
  return envelope.replyTo !== undefined;
}

function present(replies: Replies): readonly Outgoing[] {
  return replies.length === 0 ? NO_REPLIES : replies.filter((reply) => reply !== undefined);
}

function bytesOf(transaction: Transaction | undefined, replies: readonly Outgoing[]): number {
  let bytes = transaction?.size ?? 0;
  for (const { envelope } of replies) bytes += envelope.payload.length;
  return bytes;
}
