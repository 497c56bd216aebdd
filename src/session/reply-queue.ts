import { temporaryName } from '../core/destination-spec.js';
import { describeError } from '../core/failure.js';
import type { Envelope } from '../core/message.js';
import { Acknowledgement } from '../provider/outgoing.js';
import type { Consumer, Environment, Settlement } from '../provider/provider.js';
import type { Link } from './link.js';

/** Replies are taken as they come. */
const REPLIES_AT_ONCE = 1024;

/** The temporary queue on which an app gets its replies from one provider. The first request opens it. */
export class ReplyQueue {
  readonly name = temporaryName();
  private opening: Promise<void> | undefined;
  private consumer: Consumer | undefined;

  constructor(
    private readonly link: Link,
    private readonly environment: Environment,
    private readonly onReply: (reply: Envelope) => void,
  ) {}

  get isOpen(): boolean {
    return this.consumer !== undefined;
  }

  open(): Promise<void> {
    this.opening ??= this.consume().catch((error: unknown) => {
      this.opening = undefined;
      throw error;
    });
    return this.opening;
  }

  private async consume(): Promise<void> {
    const { name, link } = this;
    await link.declare([{ kind: 'queue', name }]);
    this.consumer = await link.provider.consume({ name, concurrency: () => REPLIES_AT_ONCE }, () => this.receive());
    this.receive();
  }

  private receive(): void {
    const settlements: Settlement[] = [];
    for (let delivery = this.consumer?.next(); delivery; delivery = this.consumer?.next()) {
      settlements.push(new Acknowledgement(delivery));
      this.onReply(delivery.envelope);
    }
    if (settlements.length === 0) return;
    this.link.provider.commit([], settlements).catch((error: unknown) => {
      this.environment.log.debug({ error: describeError(error) }, 'replies were not acknowledged');
    });
  }
}
