import { setTimeout } from 'node:timers/promises';
import type { Channel } from 'amqplib';
import type { Clock } from '../../core/clock.js';
import { handled } from '../../core/errors.js';
import {
  type Connection,
  closeChannel,
  inTime,
  NOT_FOUND,
  RESOURCE_LOCKED,
  replyCode,
  watchChannel,
} from './connection.js';

/** Makes calls one after another on a throw-away channel, since any refusal closes the channel that it came on. */
export class Caller {
  private channel: Channel | undefined;
  private last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly connection: Connection,
    private readonly clock: Clock,
  ) {}

  call<T>(work: (channel: Channel) => Promise<T>, limit?: number): Promise<T> {
    const calling = this.last.then(async () => {
      try {
        this.channel ??= watchChannel(await inTime(this.clock, this.connection.consuming.createChannel()));
        return await inTime(this.clock, work(this.channel), limit);
      } catch (error) {
        if (this.channel) void closeChannel(this.channel, this.clock);
        this.channel = undefined;
        throw error;
      }
    });
    this.last = calling.catch(() => {});
    return handled(calling);
  }

  /** `undefined` if there is no such queue. */
  checkQueue(name: string): Promise<{ messageCount: number; consumerCount: number } | undefined> {
    return this.call((channel) => channel.checkQueue(name)).catch((error: unknown) => {
      if (replyCode(error) === RESOURCE_LOCKED) return { messageCount: 0, consumerCount: 1 };
      return unlessMissing(error);
    });
  }

  /** A quorum queue's count can lag behind a consumer's leaving, so it is asked several times before a yes. */
  async hasConsumers(name: string, looks: number = 20): Promise<boolean> {
    while ((await this.checkQueue(name))?.consumerCount) {
      if (--looks === 0) return true;
      await setTimeout(25);
    }
    return false;
  }

  async hasExchange(name: string): Promise<boolean> {
    return (await this.call((channel) => channel.checkExchange(name)).catch(unlessMissing)) !== undefined;
  }
}

function unlessMissing(error: unknown): undefined {
  if (replyCode(error) !== NOT_FOUND) throw error;
  return undefined;
}
