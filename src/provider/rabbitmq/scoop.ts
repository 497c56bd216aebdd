import type { Channel, Message } from 'amqplib';
import { type Clock, endsBy } from '../../core/clock.js';

const LULL = 20;

/**
 * Takes the messages at the head of a queue without acknowledging them, so that closing the channel puts them back in
 * order. A quorum queue puts back each consumer's messages in order, and the consumers by their tags, if they are few.
 * It counts each `get` as a consumer, so that would shuffle the queue.
 */
export class Scoop {
  /** What the queue had left after the last scoop. */
  left = 0;
  /** Whether the queue had consumers before the first scoop. Later counts may include the scoops themselves. */
  hasRivals = false;
  private scoops = 0;

  constructor(
    private readonly channel: Channel,
    private readonly queue: string,
    private readonly clock: Clock,
  ) {}

  /** Gives fewer than `most` if the queue has no more, or other consumers take them first. */
  async take(most: number, onMessage: (message: Message) => void): Promise<void> {
    const { channel, queue, clock } = this;
    const { messageCount, consumerCount } = await channel.checkQueue(queue);
    if (this.scoops === 0) this.hasRivals = consumerCount > 0;
    let missing = Math.min(most, messageCount);
    this.left = messageCount - missing;
    if (missing === 0) return;
    const consumerTag = `!look-${String(++this.scoops).padStart(3, '0')}`;
    let onAll!: () => void;
    const all = new Promise<void>((resolve) => {
      onAll = resolve;
    });
    const receive = (message: Message | null): void => {
      if (message) onMessage(message);
      if (!message || --missing === 0) onAll();
    };
    await channel.prefetch(missing);
    await channel.consume(queue, receive, { consumerTag });
    for (let calmAnswers = 0; calmAnswers < 2 && !(await endsBy(clock, clock.elapsed() + LULL, all)); ) {
      const before = missing;
      const isEmpty = (await channel.checkQueue(queue)).messageCount === 0;
      calmAnswers = isEmpty && missing === before ? calmAnswers + 1 : 0;
    }
    if (missing > 0) this.left = 0;
    await channel.cancel(consumerTag);
  }

  /** The broker's channel queues up acknowledgements, and drops them if it closes before the queue has caught up. */
  async awaitAcknowledgements(): Promise<void> {
    const taken = await this.channel.get(this.queue); // Its tag is a number, which sorts after ours.
    if (taken) this.left = taken.fields.messageCount + 1;
  }
}
