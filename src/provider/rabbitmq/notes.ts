import type { Channel, Message } from 'amqplib';
import { z } from 'zod';
import { JSON_TYPE } from '../../core/body/codec.js';
import { endsBy, type Timer } from '../../core/clock.js';
import { describeError } from '../../core/failure.js';
import { randomId } from '../../core/ids.js';
import { createEnvelope } from '../../core/message.js';
import type { Environment, Outgoing } from '../provider.js';
import { CLOSE_LIMIT, closeChannel, inTime, watchChannel } from './connection.js';
import type { Hold } from './hold.js';
import { notesQueue } from './layout.js';
import type { Site } from './site.js';

const remarkSchema = z.object({
  key: z.string(),
  /** The broker's count of returns when this was written; -1 on a queue that keeps none. */
  returns: z.number(),
  attempts: z.number(),
  deliveries: z.number(),
  /** A handler may have had it when its channel closed. */
  suspect: z.boolean(),
  due: z.number().optional(),
  firstError: z.unknown().optional(),
});

const noteSchema = z.object({ time: z.number(), remarks: z.array(remarkSchema) });

type Remark = z.infer<typeof remarkSchema>;

/** Long enough for every worker to have read it. One that starts later still gets a last look. */
const NOTE_LIFE = 60_000;
/** A recorded attempt has to last until its message runs again. */
const RECORD_LIFE = 24 * 60 * 60 * 1000;
const TIDY_DELAY = 1_000;
/** How long a reading waits for notes that were counted, and that another worker may have taken since. */
const READ_PATIENCE = 200;
const MOST_READINGS = 5;
const MOST_NOTES = 10_000;
const MOST_REMARKS = 100_000;

/**
 * What a consumer knows of a message that it holds, and the broker cannot be told: an attempt about to start, or that it
 * was prefetched and never run. These notes go to a queue beside the source, which is read when a message comes back.
 * A note that is missed costs one more run alone, and never an attempt.
 */
export class Notes {
  private readonly queue: string;
  /** The latest for each message. */
  private readonly remarks = new Map<string, Remark & { readonly time: number }>();
  /** For each settled message, the time of its last note. They outlast a reading, which can miss notes. */
  private readonly spent = new Map<string, number>();
  private isUntidy = false;
  /** Another worker had some of the notes during the last reading. */
  private wasShared = false;
  private reading: Promise<void> | undefined;
  private nextReading: Promise<void> | undefined;
  private tidying: Timer | undefined;
  private exists = false;
  private lastTime = 0;

  constructor(
    source: string,
    private readonly environment: Environment,
    private readonly site: () => Site | undefined,
    private readonly publish: (outgoing: Outgoing) => Promise<void>,
  ) {
    this.queue = notesQueue(source);
  }

  /**
   * Resolves once the state of the holds is stored, or the broker blocks publishers. Waiting for it then would stop the
   * consuming that ends the block.
   */
  write(holds: readonly Hold[]): Promise<void> {
    const remarks = holds.map((hold): Remark => {
      const { key, returns = -1, handout, due, envelope } = hold;
      const attempts = handout?.recorded ?? hold.attempts;
      const deliveries = handout ? handout.deliveryCount - 1 : hold.deliveries;
      return {
        key,
        returns,
        attempts,
        deliveries,
        suspect: hold.interrupted || handout !== undefined,
        due,
        firstError: envelope.firstError,
      };
    });
    this.lastTime = Math.max(this.environment.clock.now(), this.lastTime + 1);
    const body = { payload: JSON.stringify({ time: this.lastTime, remarks }), contentType: JSON_TYPE };
    const envelope = createEnvelope(randomId(), this.lastTime, body, {});
    const publishing = this.publish({
      to: { kind: 'queue', name: this.queue },
      role: 'move',
      envelope,
      due: undefined,
      deduplicate: false,
    });
    return this.site()?.connection.unlessBlocked(publishing) ?? publishing;
  }

  /** Gives redelivered messages the state that their last holders noted. It never rejects. */
  async restore(holds: readonly Hold[]): Promise<void> {
    const keys = holds.map((hold) => hold.key);
    await this.read();
    for (let readings = 1; readings < (this.wasShared ? MOST_READINGS : 2); readings++) {
      if (!this.exists || holds.every((hold, index) => this.isCurrent(hold, keys[index] as string))) break;
      // Another worker, given its share of the same messages, may have had the notes just then.
      await new Promise<void>((resolve) => this.environment.clock.after(10 + Math.random() * 40, resolve));
      await this.read();
    }
    for (const [index, hold] of holds.entries()) this.apply(hold, keys[index] as string);
  }

  /** The recorded attempt of a settled message no longer matters. */
  discard(hold: Hold): void {
    const { key } = hold;
    this.spent.set(key, Math.max(this.remarks.get(key)?.time ?? 0, this.lastTime));
    this.remarks.delete(key);
    this.isUntidy = true;
    if (this.spent.size > MOST_REMARKS) this.spent.delete(this.spent.keys().next().value as string);
    this.tidying ??= this.environment.clock.after(TIDY_DELAY, () => {
      this.tidying = undefined;
      void this.read();
    });
  }

  async close(): Promise<void> {
    const { clock } = this.environment;
    this.tidying?.cancel();
    if (this.isUntidy) await endsBy(clock, clock.elapsed() + CLOSE_LIMIT, this.read());
  }

  /** Whether the note of its last holder is known. */
  private isCurrent({ returns = 0 }: Hold, key: string): boolean {
    const remark = this.remarks.get(key);
    return remark !== undefined && remark.returns + 1 >= returns;
  }

  private apply(hold: Hold, key: string): void {
    const remark = this.remarks.get(key);
    if (!remark || (hold.returns !== undefined && remark.returns > hold.returns)) return;
    hold.attempts = remark.attempts;
    hold.deliveries = remark.deliveries;
    hold.due = remark.due;
    // Any further return was that of a holder who left no note.
    hold.interrupted = remark.suspect || hold.returns === undefined || hold.returns > remark.returns + 1;
    if (remark.firstError) hold.envelope = { ...hold.envelope, firstError: describeError(remark.firstError) };
  }

  /** Resolves after a reading that started after this call. */
  private read(): Promise<void> {
    if (this.reading) {
      this.nextReading ??= this.reading.then(() => {
        this.nextReading = undefined;
        return this.read();
      });
      return this.nextReading;
    }
    this.reading = this.sweep()
      .catch((error: unknown) => {
        this.exists = false;
        this.environment.log.debug({ queue: this.queue, error: describeError(error) }, 'could not read notes');
      })
      .finally(() => {
        this.reading = undefined;
      });
    return this.reading;
  }

  /** All at once, on a channel whose close puts back those that are kept. A `get` would cost a disk write for each. */
  private async sweep(): Promise<void> {
    const { clock } = this.environment;
    const site = this.site();
    const found = await site?.caller.checkQueue(this.queue);
    this.exists = found !== undefined;
    this.isUntidy = false;
    if (!site || !found) return;
    this.wasShared = found.consumerCount > 0;
    if (found.messageCount === 0) return;
    const channel = watchChannel(await inTime(clock, site.connection.consuming.createChannel()));
    try {
      await inTime(clock, this.takeNotes(channel, Math.min(found.messageCount, MOST_NOTES)));
    } finally {
      await closeChannel(channel, clock);
    }
    for (const key of this.remarks.keys()) {
      if (this.remarks.size <= MOST_REMARKS) break;
      this.remarks.delete(key);
    }
  }

  private async takeNotes(channel: Channel, count: number): Promise<void> {
    const { clock } = this.environment;
    const messages: Message[] = [];
    let onAll!: () => void;
    const all = new Promise<void>((resolve) => {
      onAll = resolve;
    });
    await channel.prefetch(MOST_NOTES);
    const { consumerTag } = await channel.consume(this.queue, (message) => {
      if (!message || messages.push(message) === count) onAll();
    });
    if (!(await endsBy(clock, clock.elapsed() + READ_PATIENCE, all))) this.wasShared = true;
    for (const message of messages) if (!this.absorb(message.content)) channel.ack(message);
    await channel.cancel(consumerTag); // Lets the acknowledgements reach the queue before the channel closes.
  }

  /** Returns whether the note is worth keeping on the broker. */
  private absorb(content: Buffer): boolean {
    let note: z.infer<typeof noteSchema>;
    try {
      note = noteSchema.parse(JSON.parse(content.toString()));
    } catch {
      return false;
    }
    const { time, remarks } = note;
    for (const remark of remarks) {
      const known = this.remarks.get(remark.key);
      if (time <= (this.spent.get(remark.key) ?? 0)) continue;
      if (known && (known.returns - remark.returns || known.time - time) > 0) continue;
      this.remarks.set(remark.key, { ...remark, time });
    }
    const live = remarks.filter(({ key }) => this.remarks.get(key)?.time === time);
    const life = live.some((remark) => remark.attempts > 0) ? RECORD_LIFE : NOTE_LIFE;
    return live.length > 0 && this.environment.clock.now() - time < life;
  }
}
