import { BeanpostError, isBusinessError } from '../core/errors.js';
import type { Message } from '../core/message.js';
import type { Delivery, Provider } from '../provider/provider.js';
import type { Receipt } from '../transaction/receipt.js';
import type { Intake } from './intake.js';

const byMessage = new WeakMap<object, Received>();

/** A message that a session's consumer has handed out. The first way of settling it counts, and later ones do nothing. */
export class Received implements Receipt {
  readonly provider: Provider;
  state: 'open' | 'acknowledged' | 'returned' = 'open';
  /** Who settles it, if not the consumer. */
  keeper: 'client' | 'transaction' | undefined;

  constructor(
    readonly intake: Intake,
    readonly delivery: Delivery,
    readonly message: Message,
  ) {
    this.provider = intake.target.link.provider;
    byMessage.set(message, this);
  }

  static of(message: unknown): Received | undefined {
    return byMessage.get(message as object);
  }

  committed(): void {
    void this.settle('acknowledged', () => undefined);
  }

  acknowledge(): Promise<void> {
    return this.settle('acknowledged', () => this.intake.settler.acknowledge(this.delivery));
  }

  /** A stop or a close is not the message's fault, so it costs no attempt. */
  putBack(cause: unknown): void {
    const { settler, custody } = this.intake;
    const isStop = cause instanceof BeanpostError && cause.code === 'STOPPED';
    void this.settle('returned', () =>
      isStop ? settler.requeue(this.delivery, true) : settler.putBack(this.delivery, cause, custody.settings.recovery),
    );
  }

  /** As when a bean throws. Resolves to whether that was stored. */
  async fail(thrown: unknown): Promise<boolean> {
    const reason = isBusinessError(thrown) ? 'business' : 'error';
    let stored: Promise<boolean> | undefined;
    await this.settle('returned', () => {
      stored = this.intake.settler.retryOrPark(this.delivery, reason, thrown);
      return stored;
    });
    return stored ?? false;
  }

  private async settle(state: Received['state'], commit: () => Promise<unknown> | undefined): Promise<void> {
    if (this.state !== 'open') return;
    this.state = state;
    await this.intake.ended(this, commit());
  }
}
