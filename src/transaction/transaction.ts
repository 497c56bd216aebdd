import { BeanpostError } from '../core/errors.js';
import { LIMITS } from '../core/limits.js';
import type { Outgoing, Provider } from '../provider/provider.js';

export const DEFAULT_TRANSACTION_TIMEOUT: number = 5 * 60 * 1000;

/** A transaction's sends to one provider. */
export interface Part {
  readonly provider: Provider;
  readonly sends: Outgoing[];
  size: number;
}

/** Holds sends back until its work has succeeded. Whoever began it commits what `end` returns. */
export class Transaction {
  isActive = true;
  /** The memory that its sends hold. */
  size = 0;
  /** Why it can no longer commit. */
  doom: unknown;
  private parts: Part[] = [];

  add(provider: Provider, outgoing: Outgoing, size: number): void {
    if (this.size + size > LIMITS.transactionSize) {
      throw new BeanpostError(
        'MESSAGE_TOO_LARGE',
        `A transaction may hold ${LIMITS.transactionSize} bytes of sends. Split the work into several.`,
      );
    }
    this.size += size;
    const part = this.parts.find((each) => each.provider === provider);
    if (!part) this.parts.push({ provider, sends: [outgoing], size });
    else {
      part.sends.push(outgoing);
      part.size += size;
    }
  }

  setRollbackOnly(cause?: unknown): void {
    const message =
      cause === undefined ? 'The transaction was marked rollback-only.' : 'A part of the transaction failed.';
    this.doom ??= new BeanpostError('ROLLED_BACK', message, cause === undefined ? undefined : { cause });
  }

  /** Refuses later sends, and returns the ones to commit. Throws if it is rollback-only. */
  end(): Part[] {
    this.isActive = false;
    if (this.doom) throw this.doom;
    return this.parts;
  }

  rollBack(): void {
    this.isActive = false;
    if (this.parts.length > 0) this.parts = [];
  }
}
