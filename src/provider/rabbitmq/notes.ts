import type { Channel, GetMessage } from 'amqplib';
import { z } from 'zod';
import { JSON_TYPE } from '../../core/body/codec.js';
import { endsBy, type Timer } from '../../core/clock.js';
import { describeError } from '../../core/failure.js';
import { randomId } from '../../core/ids.js';
import { createEnvelope } from '../../core/message.js';
import type { Environment, Outgoing } from '../provider.js';
import { CLOSE_LIMIT } from './connection.js';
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
const TIDY_DELAY = 200;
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
  /** The messages that were settled after an attempt was recorded, whose notes can go. */
  private readonly spent = new Set<string>();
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
    if (this.exists && keys.some((key) => !this.remarks.has(key))) {
      // Another worker, given its share of the same messages, may have had the notes just then.
      await new Promise<void>((resolve) => this.environment.clock.after(10 + Math.random() * 40, resolve));
      await this.read();
    }
    for (const [index, hold] of holds.entries()) this.apply(hold, keys[index] as string);
  }

  /** The recorded attempt of a settled message no longer matters. */
  discard(hold: Hold): void {
    this.spent.add(hold.key);
    this.tidying ??= this.environment.clock.after(TIDY_DELAY, () => {
      this.tidying = undefined;
      void this.read();
    });
  }

  async close(): Promise<void> {
    const { clock } = this.environment;
    this.tidying?.cancel();
    if (this.spent.size > 0) await endsBy(clock, clock.elapsed() + CLOSE_LIMIT, this.read());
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

  private async sweep(): Promise<void> {
    const caller = this.site()?.caller;
    this.exists ||= (await caller?.checkQueue(this.queue)) !== undefined;
    if (!caller || !this.exists) return;
    const spent = new Set(this.spent);
    this.spent.clear();
    await caller.call(async (channel: Channel) => {
      let kept: GetMessage | undefined;
      for (let seen = 0; seen < MOST_NOTES; seen++) {
        const message = await channel.get(this.queue);
        if (!message) break;
        if (this.absorb(message.content, spent)) kept = message;
        else channel.ack(message);
      }
      if (kept) channel.nack(kept, true, true);
    });
    for (const key of spent) this.remarks.delete(key);
    for (const key of this.remarks.keys()) {
      if (this.remarks.size <= MOST_REMARKS) break;
      this.remarks.delete(key);
    }
  }

  /** Returns whether the note is worth keeping on the broker. */
  private absorb(content: Buffer, spent: ReadonlySet<string>): boolean {
    let note: z.infer<typeof noteSchema>;
    try {
      note = noteSchema.parse(JSON.parse(content.toString()));
    } catch {
      return false;
    }
    const { time, remarks } = note;
    for (const remark of remarks) {
      const known = this.remarks.get(remark.key);
      if (known && (known.returns - remark.returns || known.time - time) > 0) continue;
      this.remarks.set(remark.key, { ...remark, time });
    }
    const live = remarks.filter(({ key }) => !spent.has(key) && this.remarks.get(key)?.time === time);
    const life = live.some((remark) => remark.attempts > 0) ? RECORD_LIFE : NOTE_LIFE;
    return live.length > 0 && this.environment.clock.now() - time < life;
  }
}
