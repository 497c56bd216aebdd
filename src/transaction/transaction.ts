import { endsBy } from '../core/clock.js';
import { detached } from '../core/detached.js';
import { BeanpostError, hasCode } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { randomId } from '../core/ids.js';
import { LIMITS } from '../core/limits.js';
import { append, listOf } from '../core/lists.js';
import type { Environment, Outgoing, Provider } from '../provider/provider.js';
import type { OutboxBranch } from './outbox.js';
import type { Receipt } from './receipt.js';
import type { Branch, Participant } from './resource.js';

export const DEFAULT_TRANSACTION_TIMEOUT: number = 5 * 60 * 1000;

/** A transaction's sends to one provider. */
export class Part {
  constructor(
    readonly provider: Provider,
    readonly sends: Outgoing[],
    public size: number,
  ) {}
}

/** What a transaction that has ended leaves to commit. */
export class Effects {
  constructor(
    readonly parts: readonly Part[],
    readonly receipts: readonly Receipt[],
  ) {}
}

const NONE: never[] = [];

export const NO_EFFECTS: Effects = new Effects(NONE, NONE);

/** `'unknown'` is when the answer to a commit was lost. */
export type TransactionStatus = 'active' | 'rollback-only' | 'committing' | 'committed' | 'rolled-back' | 'unknown';

/** A resource in a transaction. */
export interface Member {
  readonly resource: Participant;
  /** What its `begin` gave, for the user's code. */
  readonly work: Branch | OutboxBranch;
  /** For ending it: the same, unless it has fault points. */
  readonly branch: Branch | OutboxBranch;
  isUsed: boolean;
}

type Outcome = 'committed' | 'rolled-back';

/** How long a transaction's caller waits for its hooks. */
const HOOK_PATIENCE = 30_000;

/** Holds sends and receipts back until its work has succeeded. Whoever began it commits what `end` returns. */
export class Transaction {
  /** Somebody may ask how it ended, so `finish` must be called. Otherwise that is spared. */
  isWatched: boolean;
  /** Resolves once its rollback and its hooks have run, if it has had any. */
  aftermath: Promise<unknown> | undefined;
  /** The memory that its sends hold. */
  size = 0;
  /** Why it can no longer commit. */
  doom: unknown;
  private parts: Part[] = NONE;
  private receipts: Receipt[] | undefined;
  private phase: Exclude<TransactionStatus, 'rollback-only'> = 'active';
  private members: Member[] | undefined;
  private hooks: { readonly after: Outcome; readonly hook: () => unknown }[] | undefined;
  private ownId: string | undefined;
  private readonly isTraced: boolean;

  constructor(private readonly environment: Environment) {
    this.isTraced = environment.log.isLevelEnabled?.('debug') === true;
    this.isWatched = this.isTraced;
    this.trace('begun');
  }

  get id(): string {
    this.ownId ??= randomId();
    return this.ownId;
  }

  get log(): Environment['log'] {
    return this.environment.log;
  }

  get isActive(): boolean {
    return this.phase === 'active';
  }

  get status(): TransactionStatus {
    return this.isActive && this.doom ? 'rollback-only' : this.phase;
  }

  get hasResources(): boolean {
    return this.members !== undefined;
  }

  get hasHooks(): boolean {
    return this.hooks !== undefined;
  }

  trace(step: string, fields?: object): void {
    if (this.isTraced) this.environment.log.debug({ transaction: this.id, ...fields }, `transaction: ${step}`);
  }

  /** A branch that comes after the transaction has ended is rolled back. */
  join(resource: Participant, work: Member['work'], branch: Member['branch']): void {
    this.members ??= [];
    this.members.push({ resource, work, branch, isUsed: false });
    this.trace('resource enlisted');
    if (!this.isActive) void Promise.allSettled([(async () => branch.rollback())()]);
  }

  memberFor(resource: Participant): Member | undefined {
    return this.members?.find((member) => member.resource === resource);
  }

  /** After `end`, it is for the caller to commit or roll back each. */
  allMembers(): readonly Member[] {
    return this.members ?? [];
  }

  addHook(after: Outcome, hook: () => unknown): void {
    this.isWatched = true;
    this.hooks ??= [];
    this.hooks.push({ after, hook });
  }

  add(provider: Provider, outgoing: Outgoing, size: number): void {
    if (this.size + size > LIMITS.transactionSize) {
      throw new BeanpostError(
        'MESSAGE_TOO_LARGE',
        `A transaction may hold ${LIMITS.transactionSize} bytes of sends. Split the work into several.`,
      );
    }
    this.size += size;
    if (this.isTraced) this.trace('send held', { destination: outgoing.to.name, messageId: outgoing.envelope.id });
    const part = this.parts.find((each) => each.provider === provider);
    if (!part) this.parts = append(this.parts, new Part(provider, listOf(outgoing), size));
    else {
      part.sends.push(outgoing);
      part.size += size;
    }
  }

  enlist(receipt: Receipt): void {
    this.receipts ??= [];
    this.receipts.push(receipt);
  }

  setRollbackOnly(cause?: unknown): void {
    const message =
      cause === undefined ? 'The transaction was marked rollback-only.' : 'A part of the transaction failed.';
    this.doom ??= new BeanpostError('ROLLED_BACK', message, cause === undefined ? undefined : { cause });
  }

  /** Refuses later work. Throws if it is rollback-only, which leaves it to be rolled back. */
  end(): Effects {
    if (this.doom) throw this.doom;
    const { parts, receipts = NO_EFFECTS.receipts } = this;
    this.phase = 'committing';
    this.receipts = undefined;
    this.trace('committing');
    return parts.length + receipts.length === 0 ? NO_EFFECTS : new Effects(parts, receipts);
  }

  /** Tells how the commit that followed `end` went. Never rejects. */
  finish(failure?: { readonly error: unknown }): Promise<unknown> | undefined {
    this.phase = !failure ? 'committed' : hasCode(failure.error, 'OUTCOME_UNKNOWN') ? 'unknown' : 'rolled-back';
    this.trace(this.phase);
    this.aftermath = this.hooks && this.runHooks();
    return this.aftermath;
  }

  /** Does nothing but free memory once the commit has begun. */
  rollBack(cause: Error | undefined): void {
    if (this.parts.length > 0) this.parts = NONE;
    if (!this.isActive) return;
    const { receipts, members, hooks } = this;
    this.phase = 'rolled-back';
    this.receipts = undefined;
    this.trace(this.phase);
    if (members || hooks) {
      const undoing = Promise.allSettled(members?.map(async ({ branch }) => branch.rollback()) ?? []);
      this.aftermath = undoing.then(() => this.hooks && this.runHooks());
    }
    if (!receipts) return;
    const reason = cause ?? new BeanpostError('ROLLED_BACK', 'The transaction that received it was rolled back.');
    for (const receipt of receipts) receipt.putBack(reason);
  }

  /** In order, outside the transaction. The outcome stands whatever they do. */
  private runHooks(): Promise<unknown> {
    const { clock, log } = this.environment;
    const hooks = this.hooks?.filter(({ after }) => after === this.phase) ?? [];
    this.hooks = undefined;
    const running = detached(async () => {
      for (const { hook } of hooks) {
        try {
          await hook();
        } catch (error) {
          log.error(
            { transaction: this.id, error: describeError(error) },
            'a hook threw after its transaction had ended',
          );
        }
      }
    });
    return endsBy(clock, clock.elapsed() + HOOK_PATIENCE, running);
  }
}
