import { BeanpostError } from '../core/errors.js';
import { derivedId, type Lineage, randomId } from '../core/ids.js';
import { LIMITS } from '../core/limits.js';
import type { Outgoing } from '../provider/provider.js';

export const DEFAULT_TRANSACTION_TIMEOUT: number = 5 * 60 * 1000;

/** Holds sends back until its work has succeeded. Whoever began it commits what `end` returns. */
export class Transaction {
  isActive = true;
  /** The memory that its sends hold. */
  size = 0;
  /** Why it can no longer commit. */
  doom: unknown;
  private readonly sends: Outgoing[] = [];
  private countByTarget: Map<string, number> | undefined;

  /** With a lineage, the same work gives its sends the same ids each time it runs. */
  constructor(private readonly lineage?: Lineage) {}

  nextId(target: string): string {
    if (!this.lineage) return randomId();
    this.countByTarget ??= new Map();
    const index = this.countByTarget.get(target) ?? 0;
    this.countByTarget.set(target, index + 1);
    return derivedId(this.lineage, target, index);
  }

  add(outgoing: Outgoing, size: number): void {
    if (this.size + size > LIMITS.transactionSize) {
      throw new BeanpostError(
        'MESSAGE_TOO_LARGE',
        `A transaction may hold ${LIMITS.transactionSize} bytes of sends. Split the work into several.`,
      );
    }
    this.size += size;
    this.sends.push(outgoing);
  }

  setRollbackOnly(cause?: unknown): void {
    const message =
      cause === undefined ? 'The transaction was marked rollback-only.' : 'A part of the transaction failed.';
    this.doom ??= new BeanpostError('ROLLED_BACK', message, cause === undefined ? undefined : { cause });
  }

  /** Refuses later sends, and returns the ones to commit. Throws if it is rollback-only. */
  end(): Outgoing[] {
    this.isActive = false;
    if (this.doom) throw this.doom;
    return this.sends.splice(0);
  }

  rollBack(): void {
    this.isActive = false;
    this.sends.length = 0;
  }
}
