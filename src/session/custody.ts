import { BeanpostError } from '../core/errors.js';
import { commitWith } from '../transaction/receipt.js';
import type { Transaction } from '../transaction/transaction.js';
import type { Received } from './received.js';
import type { SessionSettings } from './session-options.js';

const MOST_MESSAGES = 50_000;
const MOST_BYTES = 256 * 1024 * 1024;

/** The messages that one session has received and not settled, and who is to settle each. */
export class Custody {
  /** All of them, in transactions too. */
  size = 0;
  private bytes = 0;
  /** Those that `acknowledge` and `recover` cover, oldest first. */
  private readonly unacknowledged = new Set<Received>();

  constructor(
    readonly settings: SessionSettings,
    private readonly onRoom: () => void,
  ) {}

  get isFull(): boolean {
    return this.size >= MOST_MESSAGES || this.bytes >= MOST_BYTES;
  }

  assertRoom(): void {
    if (!this.isFull) return;
    throw new BeanpostError(
      'TOO_MANY_UNACKNOWLEDGED',
      `The session holds ${this.size} messages, of ${this.bytes} bytes, which is its limit. Acknowledge or commit them first.`,
    );
  }

  keep(received: Received, transaction: Transaction | undefined): void {
    this.size++;
    this.bytes += received.delivery.envelope.payload.length;
    const { acknowledge } = this.settings;
    if (transaction) {
      received.keeper = 'transaction';
      transaction.enlist(received);
    } else if (acknowledge === 'none') void received.acknowledge();
    else {
      if (acknowledge === 'client') received.keeper = 'client';
      this.unacknowledged.add(received);
    }
  }

  release(received: Received): void {
    const wasFull = this.isFull;
    this.size--;
    this.bytes -= received.delivery.envelope.payload.length;
    this.unacknowledged.delete(received);
    if (wasFull && !this.isFull) this.onRoom();
  }

  /** For the end of a listener or of a loop's turn. In `'dups-ok'` it does not wait. */
  finish(received: Received): Promise<void> | undefined {
    if (received.keeper) return undefined;
    const acknowledging = received.acknowledge();
    return this.settings.acknowledge === 'auto' ? acknowledging : undefined;
  }

  /** All of them, or those up to and including `last`. */
  async acknowledge(last?: Received): Promise<void> {
    if (last?.state === 'returned') {
      throw new BeanpostError('DELIVERY_LOST', 'That message has been put back. Acknowledge it when it comes again.');
    }
    if (last && !this.unacknowledged.has(last)) return;
    const receipts: Received[] = [];
    for (const received of this.unacknowledged) {
      receipts.push(received);
      if (received === last) break;
    }
    await this.commit(receipts);
  }

  /** Rejects, with the messages put back, if the acknowledgements cannot be stored. */
  async commit(receipts: readonly Received[]): Promise<void> {
    const provider = receipts[0]?.provider;
    for (const received of receipts) {
      received.keeper = 'transaction';
      this.unacknowledged.delete(received);
    }
    if (provider) await commitWith(receipts, provider, (acknowledgements) => provider.commit([], acknowledgements));
  }

  recover(): void {
    const cause = new BeanpostError('ROLLED_BACK', 'The session that received it was recovered.');
    for (const received of this.unacknowledged) received.putBack(cause);
  }

  /** A message that a loop is still working on is left to that loop, unless `all` is set. */
  giveBack(cause: Error, all: boolean): void {
    for (const received of this.unacknowledged) if (all || received.keeper) received.putBack(cause);
  }
}
