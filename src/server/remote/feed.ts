import type { Consumer, Provider, Source } from '../../provider/provider.js';
import type { Channel } from '../../provider/remote/channel.js';
import { MOST_CREDIT, TELL } from '../../provider/remote/protocol.js';
import type { Holdings, Lot } from './holdings.js';

export interface FeedParts {
  readonly provider: Provider;
  readonly channel: Channel;
  readonly holdings: Holdings;
  /** Those that have credit, and wait for the client to read or to settle. */
  readonly stalled: Set<Feed>;
}

/** Takes messages from one consumer of the broker, for as long as its client has given credit. */
export class Feed {
  private readonly lot: Lot = new Set();
  private opening: Promise<void> | undefined;
  private consumer: Consumer | undefined;
  private credit = 0;
  /** Later messages must not overtake those that are on their way back. */
  private returning: Promise<unknown> | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    private readonly number: number,
    readonly source: Source,
    private readonly parts: FeedParts,
  ) {}

  open(): Promise<void> {
    this.opening = this.parts.provider.consume(this.source, this.pump).then((consumer) => {
      this.consumer = consumer;
    });
    return this.opening;
  }

  grant(credit: number): void {
    this.credit = Math.min(this.credit + credit, MOST_CREDIT);
    this.pump();
  }

  /** One that holds nothing always gets a message, or handlers that await replies could keep those from coming. */
  readonly pump = (): void => {
    const { channel, holdings, stalled } = this.parts;
    while (this.credit > 0 && !this.returning && !this.closing && !channel.hasEnded) {
      if (channel.isBackedUp || (holdings.isFull && this.lot.size > 0)) {
        stalled.add(this);
        return;
      }
      const delivery = this.consumer?.next();
      if (!delivery) return;
      this.credit--;
      holdings.send(this.number, delivery, this.lot);
    }
  };

  recall(lastTaken: number): void {
    const { provider, channel, holdings } = this.parts;
    const releases = holdings.takeBack(this.lot, lastTaken).map((delivery) => ({ kind: 'release' as const, delivery }));
    this.credit = 0;
    channel.add([TELL.recalled, this.number]);
    if (releases.length === 0) return;
    const returning = provider.commit([], releases).then(
      () => {
        if (this.returning === returning) this.returning = undefined;
        this.pump();
      },
      // Closing the consumer puts them back without a write.
      () => channel.drop('its messages could not be put back'),
    );
    this.returning = returning;
  }

  async isExpecting(): Promise<boolean> {
    await this.returning;
    return (await this.consumer?.isExpecting()) === true;
  }

  /** With `isBlameless`, what it holds goes back as redelivered, rather than as what may have crashed its process. */
  close(isBlameless: boolean = false): Promise<void> {
    this.closing ??= this.finish(isBlameless);
    return this.closing;
  }

  private async finish(isBlameless: boolean): Promise<void> {
    const { provider, holdings, stalled } = this.parts;
    stalled.delete(this);
    const requeues = (isBlameless ? holdings.takeBack(this.lot) : []).flatMap((delivery) => {
      const { attempts, envelope, interrupted } = delivery;
      // Singly, since any of them may be part of a commit that is under way.
      return interrupted
        ? []
        : provider.commit([], [{ kind: 'retry', delivery, delay: 0, attempts, firstError: envelope.firstError }]);
    });
    await Promise.allSettled([this.opening, ...requeues]);
    await this.consumer?.close();
    holdings.takeBack(this.lot);
  }
}
