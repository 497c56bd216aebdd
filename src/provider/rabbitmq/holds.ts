import type { Channel, Message } from 'amqplib';
import type { Clock, Timer } from '../../core/clock.js';
import type { Hold } from './hold.js';

/** Each acknowledgement costs a quorum queue a write, so those of a few milliseconds go as one. */
const BATCH_DELAY = 5;

/** One channel's unacknowledged messages, oldest first. */
export class Holds {
  size = 0;
  oldest: Hold | undefined;
  /** Of the last message to come, settled or not. */
  lastTag = 0;
  /** When a message last came or an acknowledgement last went, on the elapsed clock. */
  lastTraffic = Number.NEGATIVE_INFINITY;
  /** How many acknowledgements go without waiting for more. */
  batch = 1;
  private timer: Timer | undefined;
  private withheld = false;
  private readonly flushUnlessWithheld = (): void => {
    if (!this.withheld) this.flush();
  };
  private newest: Hold | undefined;
  private toAcknowledge: number[] = [];

  constructor(
    private readonly channel: Channel,
    private readonly clock: Clock,
  ) {}

  add(hold: Hold): void {
    hold.older = this.newest;
    if (this.newest) this.newest.newer = hold;
    else this.oldest = hold;
    this.newest = hold;
    this.lastTag = hold.tag;
    this.lastTraffic = hold.since;
    this.size++;
  }

  acknowledge(hold: Hold): void {
    if (hold.older) hold.older.newer = hold.newer;
    else this.oldest = hold.newer;
    if (hold.newer) hold.newer.older = hold.older;
    else this.newest = hold.older;
    hold.older = hold.newer = undefined;
    this.size--;
    if (this.toAcknowledge.push(hold.tag) === this.batch) setImmediate(this.flushUnlessWithheld);
    else if (this.toAcknowledge.length === 1) this.timer = this.clock.after(BATCH_DELAY, this.flushUnlessWithheld);
  }

  /** Sends no acknowledgement until the next `flush`, so that the broker's window fills up. */
  withhold(): void {
    this.withheld = true;
  }

  /** How many of the messages after `tag` the broker has had no acknowledgement for. */
  outstandingAfter(tag: number): number {
    return [...this].filter((hold) => hold.tag > tag).length + this.toAcknowledge.filter((each) => each > tag).length;
  }

  /** One cumulative acknowledgement covers what is below the oldest unsettled tag. The rest go singly. */
  flush(): void {
    const tags = this.toAcknowledge;
    this.toAcknowledge = [];
    this.withheld = false;
    this.timer?.cancel();
    if (tags.length > 0) this.lastTraffic = this.clock.elapsed();
    const unsettled = this.oldest?.tag ?? Number.POSITIVE_INFINITY;
    let cumulative = 0;
    for (const tag of tags) if (tag < unsettled && tag > cumulative) cumulative = tag;
    try {
      if (cumulative > 0) this.channel.ack(tagged(cumulative), true);
      for (const tag of tags) if (tag > unsettled) this.channel.ack(tagged(tag));
    } catch {
      // The channel has closed, so the broker will deliver them again.
    }
  }

  *[Symbol.iterator](): Generator<Hold> {
    for (let hold = this.oldest; hold; hold = hold.newer) yield hold;
  }
}

/** All that amqplib reads of a message to acknowledge it. */
function tagged(deliveryTag: number): Message {
  return { fields: { deliveryTag } } as Message;
}
