import { setTimeout } from 'node:timers/promises';
import type { Channel, ConfirmChannel, Message } from 'amqplib';
import { z } from 'zod';
import { JSON_TYPE } from '../../core/body/codec.js';
import { BeanpostError } from '../../core/errors.js';
import { describeError } from '../../core/failure.js';
import { PAUSES, type Pauses, type PauseTable } from '../pauses.js';
import type { Environment } from '../provider.js';
import type { Caller } from './caller.js';
import {
  ACCESS_REFUSED,
  CALL_LIMIT,
  closeChannel,
  inTime,
  RESOURCE_LOCKED,
  replyCode,
  watchChannel,
} from './connection.js';
import { lockQueue, PAUSE_BOARD, QUORUM } from './layout.js';
import type { Site } from './site.js';

const noticeSchema = z.object({ version: z.number(), paused: z.array(z.tuple([z.string(), z.array(z.enum(PAUSES))])) });

/** Every virtual host has it, so listening needs nothing that lasts. */
const EXCHANGE = 'amq.direct';
/** How long another process may have the notice, before the board is taken to be empty. */
const TURN = 2_000;

/**
 * Shares pauses among a broker's processes. The board holds one notice, which whoever reads or replaces it takes for that
 * moment. Each new notice also goes to a queue of each connected process.
 */
export class PauseBoard {
  private version = 0;
  private lastChange: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly pauses: Pauses,
    private readonly environment: Environment,
  ) {}

  /** A user who may not declare a queue for this goes on without. */
  async attach({ connection, caller }: Site): Promise<void> {
    const { clock, log } = this.environment;
    const listen = async (): Promise<void> => {
      const channel = watchChannel(await connection.consuming.createChannel());
      const { queue } = await channel.assertQueue('', { exclusive: true, durable: false });
      await channel.bindQueue(queue, EXCHANGE, PAUSE_BOARD);
      await channel.consume(queue, (notice) => notice && this.adopt(notice), { noAck: true });
      if (!(await caller.checkQueue(PAUSE_BOARD))) return this.pauses.replace(new Map());
      const reader = watchChannel(await connection.consuming.createChannel());
      await this.takeNotices(reader).finally(() => closeChannel(reader, clock));
    };
    try {
      await inTime(clock, listen());
    } catch (error) {
      if (connection.hasEnded) throw error;
      const level = replyCode(error) === ACCESS_REFUSED ? 'info' : 'warn';
      log[level]({ error: describeError(error).message }, 'could not read which destinations are paused');
    }
  }

  change(site: Site, change: (table: PauseTable) => PauseTable): Promise<void> {
    const changing = this.lastChange.then(() => this.post(site, change));
    this.lastChange = changing.catch(() => {});
    return changing;
  }

  private async post({ connection, caller }: Site, change: (table: PauseTable) => PauseTable): Promise<void> {
    const { clock } = this.environment;
    const channel = watchChannel(await inTime(clock, connection.publishing.createConfirmChannel()));
    const replace = async (): Promise<void> => {
      await this.ensureBoard(caller, channel);
      const old = await this.takeNotices(channel);
      const notice = { version: Math.max(this.version + 1, clock.now()), paused: [...change(this.pauses.table)] };
      const content = Buffer.from(JSON.stringify(notice));
      await pin(channel, content);
      for (const message of old) channel.ack(message);
      this.adopt({ content });
      channel.publish(EXCHANGE, PAUSE_BOARD, content, { contentType: JSON_TYPE });
      // The broker refuses it if any listener has just gone. The others have it all the same.
      await channel.waitForConfirms().catch((error: unknown) => {
        if (describeError(error).message !== 'message nacked') throw error;
      });
    };
    try {
      await inTime(clock, replace());
    } catch (cause) {
      const code = replyCode(cause) === ACCESS_REFUSED ? 'ACCESS_REFUSED' : 'CONNECTION_FAILED';
      throw new BeanpostError(code, `The pause may not have been changed: ${describeError(cause).message}`, { cause });
    } finally {
      await closeChannel(channel, clock);
    }
  }

  /** Under a lock, since two first notices would let two processes make changes at once. */
  private async ensureBoard(caller: Caller, channel: ConfirmChannel): Promise<void> {
    const { clock } = this.environment;
    const lock = lockQueue(PAUSE_BOARD);
    for (const deadline = clock.elapsed() + CALL_LIMIT; !(await caller.checkQueue(PAUSE_BOARD)); await briefly()) {
      try {
        await caller.call((own) => own.assertQueue(lock, { exclusive: true, durable: false }));
      } catch (error) {
        if (replyCode(error) === RESOURCE_LOCKED && clock.elapsed() < deadline) continue;
        throw error;
      }
      try {
        if (await caller.checkQueue(PAUSE_BOARD)) return;
        await channel.assertQueue(PAUSE_BOARD, { arguments: QUORUM });
        return await pin(channel, Buffer.from(JSON.stringify({ version: 0, paused: [] })));
      } finally {
        await caller.call((own) => own.deleteQueue(lock)).catch(() => {}); // Else it ends with the connection.
      }
    }
  }

  /** There are several only after a race or a crash, and then the latest counts. */
  private async takeNotices(channel: Channel): Promise<Message[]> {
    const { clock } = this.environment;
    const notices: Message[] = [];
    for (const deadline = clock.elapsed() + TURN; clock.elapsed() < deadline; ) {
      const notice = await channel.get(PAUSE_BOARD);
      if (notice) {
        notices.push(notice);
        this.adopt(notice);
      } else if (notices.length > 0) break;
      else await briefly();
    }
    return notices;
  }

  private adopt({ content }: Pick<Message, 'content'>): void {
    let notice: z.infer<typeof noticeSchema>;
    try {
      notice = noticeSchema.parse(JSON.parse(content.toString()));
    } catch {
      return;
    }
    if (notice.version <= this.version) return;
    this.version = notice.version;
    this.pauses.replace(new Map(notice.paused));
  }
}

function pin(channel: ConfirmChannel, content: Buffer): Promise<void> {
  channel.sendToQueue(PAUSE_BOARD, content, { persistent: true, contentType: JSON_TYPE });
  return channel.waitForConfirms();
}

function briefly(): Promise<void> {
  return setTimeout(5 + Math.random() * 20);
}
