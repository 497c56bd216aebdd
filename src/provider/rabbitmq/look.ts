import { setTimeout } from 'node:timers/promises';
import type { Channel, Message } from 'amqplib';
import { type Clock, endsBy } from '../../core/clock.js';
import { Fifo } from '../../core/fifo.js';
import type { Envelope } from '../../core/message.js';
import type { Delivery, Page, Settlement } from '../provider.js';
import type { Caller } from './caller.js';
import { closeChannel, inTime, watchChannel } from './connection.js';
import { Handout, Hold, type Holder, type Scatter } from './hold.js';
import { Holds } from './holds.js';
import { Scoop } from './scoop.js';
import { unsupported } from './unsupported.js';

/** There is no looking without taking, so each page takes all the messages in front of it too. */
export const DEEPEST = 10_000;
const PAGE_BYTES = 16 * 1024 * 1024;
const RETURN_LIMIT = 5_000;
/** Other consumers may take what is put back before it can be counted. */
const RIVALLED_LIMIT = 100;

export interface Search {
  /** The messages in front that earlier pages have left. */
  readonly skip: number;
  /** How many more a bounded search may look at; `undefined` on its first page. */
  readonly unseen: number | undefined;
  readonly limit: number;
  /** How many the look before this one put back. */
  readonly putBack: number;
  readonly matches: ((envelope: Envelope) => boolean) | undefined;
  /** A `snapshot` ends with the messages that were there at its first page. So does a `withdrawal`, which hands them out. */
  readonly kind: 'browse' | 'snapshot' | 'withdrawal';
}

/** Takes messages on a channel of its own, and puts back in order those that nobody acknowledges. */
export class Look implements Holder {
  readonly ended: Promise<void>;
  /** How many it puts back. */
  depth = 0;
  private isAmongReturned = false;
  private readonly holds: Holds;
  private end!: () => void;
  private out = 0;
  private hasAcknowledged = false;
  private readonly scoop: Scoop;
  private readonly fetched = new Fifo<Hold>();

  constructor(
    private readonly channel: Channel,
    readonly source: string,
    private readonly caller: Caller,
    private readonly clock: Clock,
    private readonly scatter: Scatter,
  ) {
    this.holds = new Holds(channel, clock);
    this.scoop = new Scoop(channel, source, clock);
    this.ended = new Promise((resolve) => {
      this.end = resolve;
    });
    watchChannel(channel, () => {
      for (const hold of this.holds) for (const { handout } of hold.messages) handout?.lose();
      if (this.out > 0) this.end();
    });
  }

  async take({ skip, unseen, limit, putBack, matches, kind }: Search): Promise<Page<Delivery>> {
    const items: Handout[] = [];
    let passed = 0;
    let bytes = 0;
    let more = true;
    while (more && items.length < limit && bytes < PAGE_BYTES && !(passed >= DEEPEST && items.length > 0)) {
      if (passed >= DEEPEST) {
        const what = `looking past the first ${DEEPEST} messages`;
        throw unsupported({ kind: 'queue', name: this.source }, what, 'Replay or purge those first');
      }
      if (this.fetched.size === 0) {
        // Doubling keeps the scoops few, and takes no more large bodies than it has needed so far.
        const taken = Math.max(this.holds.size - skip, 0);
        const wanted = Math.min(taken + 1, Math.max(limit - items.length, passed - skip));
        await this.fetch(Math.max(skip - passed, 0) + wanted, skip);
      }
      const hold = this.fetched.shift();
      const behind = this.fetched.size + this.scoop.left;
      const isNew = hold !== undefined && passed >= skip;
      if (isNew && kind !== 'browse') unseen = (unseen ?? behind + 1) - 1;
      more = hold !== undefined && behind > 0 && unseen !== 0;
      // A page does not end inside a pack, since the cursor counts AMQP messages.
      const chosen = isNew ? [...hold.messages].filter(({ envelope }) => matches?.(envelope) ?? true) : [];
      if (chosen.length === 0 || kind !== 'withdrawal') passed++;
      if (hold && chosen.length === 0) dropBody(hold);
      for (const each of chosen) {
        items.push(new Handout(each, this, undefined));
        bytes += each.envelope.payload.length;
      }
    }
    // A quorum queue puts messages back behind those that it has put back before, so all of those must go round too.
    if (this.isAmongReturned && this.holds.size < putBack)
      await this.fetch(putBack - this.holds.size, Number.POSITIVE_INFINITY);
    if (kind === 'withdrawal') this.out = items.length;
    return { items, cursor: more ? [passed, unseen ?? []].flat().join('.') : undefined };
  }

  copyFor(): undefined {
    return undefined;
  }

  settle(hold: Hold, { kind }: Settlement): void {
    const whole = kind === 'acknowledge' ? hold.finish() : undefined;
    hold.handout = undefined;
    if (whole) this.holds.acknowledge(whole);
    this.hasAcknowledged ||= kind === 'acknowledge';
    this.out--;
    void this.endIfSettled();
  }

  async record(): Promise<void> {}

  /** Closing is what puts messages back in order; a rejection would shuffle them. */
  async endIfSettled(): Promise<void> {
    if (this.out > 0) return;
    await this.mendPacks();
    const deadline = this.clock.elapsed() + RETURN_LIMIT;
    this.holds.flush();
    this.depth = this.holds.size + Number(this.hasAcknowledged);
    if (this.hasAcknowledged) await endsBy(this.clock, deadline, this.scoop.awaitAcknowledgements());
    await closeChannel(this.channel, this.clock);
    await this.awaitReturn(deadline).catch(() => {});
    this.end();
  }

  /** What was not taken out of a pack goes to the back of the queue. If that fails, the whole pack stays. */
  private async mendPacks(): Promise<void> {
    const broken = [...this.holds].filter((hold) => hold.isBroken);
    if (broken.length === 0) return;
    await this.scatter(this.source, broken).then(
      () => broken.forEach((pack) => void this.holds.acknowledge(pack)),
      () => {},
    );
  }

  /** Those in front of `skip` are needed only for their places. */
  private async fetch(most: number, skip: number): Promise<void> {
    const keep = (message: Message): void => {
      const hold = new Hold(message, this.clock.now(), 0);
      this.isAmongReturned = message.fields.redelivered;
      hold.interrupted = false; // An earlier look is no delivery.
      if (this.holds.size < skip) dropBody(hold);
      this.holds.add(hold);
      this.fetched.push(hold);
    };
    await inTime(this.clock, this.scoop.take(most, keep));
  }

  /** So that the next look or count sees them. */
  private async awaitReturn(deadline: number): Promise<void> {
    const end = this.scoop.hasRivals ? Math.min(deadline, this.clock.elapsed() + RIVALLED_LIMIT) : deadline;
    while (this.depth > 0 && this.clock.elapsed() < end) {
      const queue = await this.caller.checkQueue(this.source);
      if (!queue || queue.messageCount >= this.holds.size + this.scoop.left) return;
      await setTimeout(2);
    }
  }
}

function dropBody(hold: Hold): void {
  hold.envelope = { ...hold.envelope, payload: '' };
  hold.members?.clear();
}
