import type { Channel, Message } from 'amqplib';
import type { Hold } from './hold.js';

/** One channel's unacknowledged messages, oldest first. It sends their acknowledgements together, once per tick. */
export class Holds {
  size = 0;
  oldest: Hold | undefined;
  private newest: Hold | undefined;
  private toAcknowledge: number[] = [];

  constructor(private readonly channel: Channel) {}

  add(hold: Hold): void {
    hold.older = this.newest;
    if (this.newest) this.newest.newer = hold;
    else this.oldest = hold;
    this.newest = hold;
    this.size++;
  }

  acknowledge(hold: Hold): void {
    if (hold.older) hold.older.newer = hold.newer;
    else this.oldest = hold.newer;
    if (hold.newer) hold.newer.older = hold.older;
    else this.newest = hold.older;
    hold.older = hold.newer = undefined;
    this.size--;
    if (this.toAcknowledge.push(hold.tag) === 1) setImmediate(() => this.flush());
  }

  /** One cumulative acknowledgement covers what is below the oldest unsettled tag. The rest go singly. */
  flush(): void {
    const tags = this.toAcknowledge;
    this.toAcknowledge = [];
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
