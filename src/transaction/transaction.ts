import { BeanpostError } from '../core/errors.js';
import { LIMITS } from '../core/limits.js';
import type { Outgoing, Provider } from '../provider/provider.js';
import type { Receipt } from './receipt.js';

export const DEFAULT_TRANSACTION_TIMEOUT: number = 5 * 60 * 1000;

/** A transaction's sends to one provider. */
export interface Part {
  readonly provider: Provider;
  readonly sends: Outgoing[];
  size: number;
}

/** What a transaction that has ended leaves to commit. */
export interface Effects {
  readonly parts: readonly Part[];
  readonly receipts: readonly Receipt[];
}

export const NO_EFFECTS: Effects = { parts: [], receipts: [] };

/** Holds sends and receipts back until its work has succeeded. Whoever began it commits what `end` returns. */
export class Transaction {
  isActive = true;
  /** The memory that its sends hold. */
  size = 0;
  /** Why it can no longer commit. */
  doom: unknown;
  private parts: Part[] = [];
  private receipts: Receipt[] | undefined;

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

  enlist(receipt: Receipt): void {
    this.receipts ??= [];
    this.receipts.push(receipt);
  }

  setRollbackOnly(cause?: unknown): void {
    const message =
      cause === undefined ? 'The transaction was marked rollback-only.' : 'A part of the transaction failed.';
    this.doom ??= new BeanpostError('ROLLED_BACK', message, cause === undefined ? undefined : { cause });
  }

  /** Refuses later work. Throws if it is rollback-only. */
  end(): Effects {
    this.isActive = false;
    if (this.doom) throw this.doom;
    const { parts, receipts = NO_EFFECTS.receipts } = this;
    this.receipts = undefined;
    return parts.length + receipts.length === 0 ? NO_EFFECTS : { parts, receipts };
  }

  rollBack(cause: Error | undefined): void {
    const { receipts } = this;
    this.isActive = false;
    this.receipts = undefined;
    if (this.parts.length > 0) this.parts = [];
    if (!receipts) return;
    const reason = cause ?? new BeanpostError('ROLLED_BACK', 'The transaction that received it was rolled back.');
    for (const receipt of receipts) receipt.putBack(reason);
  }
}
