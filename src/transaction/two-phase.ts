import { backoffDelay, RECOVERY_BACKOFF } from '../core/backoff.js';
import type { Timer } from '../core/clock.js';
import { hasCode } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import type { FaultPoints } from '../core/faults/fault-points.js';
import { randomId } from '../core/ids.js';
import type { Decision, DecisionLog, Environment, Provider } from '../provider/provider.js';
import type { Branch, TwoPhaseResource } from './resource.js';
import type { Transaction } from './transaction.js';

/** A prepare that was under way when its connection died can still land, so recovery looks once more after this. */
const SECOND_LOOK = 5_000;
const FORGET_AFTER = 1_000;

export interface Vote {
  readonly resource: TwoPhaseResource;
  readonly branch: Branch;
}

/** A transaction of this run that some resource has not finished. */
interface Doubt {
  readonly since: number;
  readonly onApplied: () => void;
}

/**
 * Two-phase commit with one broker's store as its log. A transaction commits if and only if its decision is stored, so
 * a prepared branch with none is rolled back.
 */
export class TwoPhase {
  private readonly prefix: string;
  private readonly runPrefix: string;
  private readonly names = new Map<TwoPhaseResource, string>();
  private readonly doubts = new Map<string, Doubt>();
  private finished: string[] = [];
  private forgetting: Timer | undefined;
  private recovering: Promise<unknown> = Promise.resolve();
  private nextRecovery: Timer | undefined;
  private failures = 0;
  private closed = false;

  constructor(
    broker: string,
    private readonly provider: Provider,
    private readonly decisions: DecisionLog,
    private readonly environment: Environment,
    private readonly faults?: FaultPoints,
  ) {
    this.prefix = `beanpost.${broker}.`;
    this.runPrefix = `${this.prefix}${randomId().slice(0, 8)}.`;
  }

  /** Resolves once what earlier runs have left in doubt there is resolved. */
  async admit(resource: TwoPhaseResource): Promise<void> {
    this.names.set(resource, await resource.open());
    try {
      await this.recoverInTurn([resource]);
    } finally {
      this.recoverAfter(SECOND_LOOK);
    }
  }

  branchId(transaction: Transaction, index: number): string {
    return `${this.runPrefix}${transaction.id}.${index}`;
  }

  /** Rejects unless the decision is stored. A resource that then fails to commit is made to by recovery. */
  async commit(
    transaction: Transaction,
    votes: readonly Vote[],
    store: (decision: Decision) => Promise<void>,
  ): Promise<void> {
    const id = this.runPrefix + transaction.id;
    let onApplied!: () => void;
    const applied = new Promise<void>((resolve) => {
      onApplied = resolve;
    });
    const finish = async (step: 'commit' | 'rollback'): Promise<boolean> => {
      const failure = await firstFailure(votes.map(async ({ branch }) => branch[step]()));
      if (failure) this.doubt(id, onApplied, step, failure.reason);
      return !failure;
    };
    const refusal = await firstFailure(votes.map(async ({ branch }) => branch.prepare()));
    if (refusal) {
      await finish('rollback');
      throw refusal.reason;
    }
    transaction.trace('prepared');
    try {
      await store({ id, resources: votes.map(({ resource }) => this.names.get(resource) as string), applied });
    } catch (error) {
      if (hasCode(error, 'OUTCOME_UNKNOWN')) for (const { branch } of votes) branch.abandon?.();
      else await finish('rollback');
      throw error;
    }
    transaction.trace('decision stored');
    if (!(await finish('commit'))) return;
    onApplied();
    this.forgetSoon(id);
  }

  async close(): Promise<void> {
    this.closed = true;
    this.nextRecovery?.cancel();
    await this.recovering;
    await this.forget();
  }

  private doubt(id: string, onApplied: () => void, step: string, cause: unknown): void {
    const { clock, log } = this.environment;
    log.warn(
      { transaction: id, step, error: describeError(cause) },
      'a resource did not finish its transaction; recovery will',
    );
    this.doubts.set(id, { since: clock.elapsed(), onApplied });
    if (this.failures === 0) this.recoverAfter(RECOVERY_BACKOFF.delay);
  }

  private recoverAfter(delay: number): void {
    this.nextRecovery?.cancel();
    if (this.closed) return;
    const { clock, log } = this.environment;
    this.nextRecovery = clock.after(delay, async () => {
      const began = clock.elapsed();
      try {
        await this.recoverInTurn([...this.names.keys()]);
        this.failures = 0;
        for (const [id, { since }] of this.doubts) if (since + SECOND_LOOK <= began) this.doubts.delete(id);
        const isFresh = [...this.doubts.values()].some(({ since }) => since >= began);
        if (this.doubts.size > 0) this.recoverAfter(isFresh ? RECOVERY_BACKOFF.delay : SECOND_LOOK);
      } catch (error) {
        if (Number.isInteger(Math.log2(++this.failures)))
          log.warn({ error: describeError(error) }, 'recovery failed; trying again');
        this.recoverAfter(backoffDelay(RECOVERY_BACKOFF, this.failures));
      }
    });
  }

  private recoverInTurn(resources: readonly TwoPhaseResource[]): Promise<void> {
    const recovering = this.recovering.then(() => this.recover(resources));
    this.recovering = recovering.catch(() => {});
    return recovering;
  }

  /** Touches only this broker's branches, and of this run's only those that were in doubt before it began. */
  private async recover(resources: readonly TwoPhaseResource[]): Promise<void> {
    const doubts = new Map(this.doubts);
    const isOver = (id: string): boolean =>
      id.startsWith(this.prefix) && (!id.startsWith(this.runPrefix) || doubts.has(id));
    const recovered = new Set<string | undefined>();
    const failure = await firstFailure(
      resources.map(async (resource) => {
        await this.resolveBranches(resource, isOver);
        recovered.add(this.names.get(resource));
      }),
    );
    for (const { id, resources: names } of await this.decisions.list()) {
      if (!isOver(id) || !names.every((name) => recovered.has(name))) continue;
      doubts.get(id)?.onApplied();
      this.forgetSoon(id);
    }
    if (failure) throw failure.reason;
  }

  /** The decisions are read after the branches, which proves that those are not of a process that has replaced us. */
  private async resolveBranches(resource: TwoPhaseResource, isOver: (id: string) => boolean): Promise<void> {
    await this.faults?.pass('recover', { code: 'RESOURCE_FAILED' });
    const branches = (await resource.recover(this.prefix)).filter((branch) => isOver(transactionOf(branch)));
    if (branches.length === 0) return;
    const decided = new Set((await this.decisions.list()).map(({ id }) => id));
    for (const branch of branches) {
      const step = decided.has(transactionOf(branch)) ? 'commit' : 'rollback';
      await resource[step](branch);
      this.environment.log.info({ branch, step }, 'resolved a transaction that was in doubt');
    }
  }

  /** Together and later, since each would otherwise cost a write of its own. */
  private forgetSoon(id: string): void {
    this.finished.push(id);
    if (!this.closed) this.forgetting ??= this.environment.clock.after(FORGET_AFTER, () => void this.forget());
  }

  private async forget(): Promise<void> {
    const ids = this.finished;
    this.finished = [];
    this.forgetting?.cancel();
    this.forgetting = undefined;
    try {
      if (ids.length === 0) return;
      await this.decisions.forget(ids);
      await this.faults?.pass('afterCleanUp', {
        code: 'OUTCOME_UNKNOWN',
        drop: () => this.provider.dropConnection?.(),
      });
    } catch {
      // The next start finds them finished.
    }
  }
}

function transactionOf(branch: string): string {
  return branch.slice(0, branch.lastIndexOf('.'));
}

async function firstFailure(steps: readonly Promise<unknown>[]): Promise<PromiseRejectedResult | undefined> {
  return (await Promise.allSettled(steps)).find((result) => result.status === 'rejected');
}
