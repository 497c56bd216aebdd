import { isDurable, type Spec, settingsOf } from '../../core/destination-spec.js';
import type { ErrorDetails } from '../../core/failure.js';
import { type Envelope, payloadSize } from '../../core/message.js';
import { expire, moveTo } from '../outgoing.js';
import type { Pauses } from '../pauses.js';
import type { Environment, Outgoing, Stats } from '../provider.js';
import type { Checkout } from './checkout.js';
import { type Entry, type EntryState, isWaiting, summarize } from './entry.js';
import type { Journal } from './journal.js';
import { Lanes } from './lanes.js';
import { Ledger } from './ledger.js';
import { Load } from './load.js';
import type { Memory } from './memory.js';
import type { Mover } from './mover.js';
import { Schedule } from './schedule.js';
import { type HeldPart, PAGED, type Row, type RowSummary } from './store.js';
import { Units } from './units.js';
import { gather, partOf, Works } from './works.js';

/** What all of a broker's queues share. */
export interface QueueParts {
  readonly environment: Environment;
  readonly pauses: Pauses;
  readonly journal: Journal;
  readonly mover: Mover;
  readonly memory: Memory;
  /** The whole broker's. */
  readonly load: Load;
}

/** A send's copy in one queue. */
export class Copy {
  constructor(
    readonly queue: Queue,
    readonly entry: Entry,
    readonly row: Row,
  ) {}
}

class NewRow implements Row {
  readonly attempts = 0;
  readonly deliveries = 0;

  constructor(
    readonly seq: number,
    readonly queue: string,
    readonly envelope: Envelope,
    readonly due: number | undefined,
    readonly claimed: boolean,
    readonly held: HeldPart | undefined,
  ) {}
}

/**
 * The index of one queue or subscription. An entry is `delayed` until it is due, `blocked` until it leads its unit of
 * order, and then `ready` in each lane that wants it. No step looks at more than the entry that changed.
 */
export class Queue {
  readonly ledger = new Ledger();
  readonly lanes: Lanes;
  readonly load: Load;
  /** It was deleted, so whatever still comes to it is dropped. */
  hasEnded = false;
  private readonly units = new Units();
  private readonly works: Works;
  private readonly dueTimes: Schedule;
  private readonly expiryTimes: Schedule;
  private pending = 0;
  private total = 0;
  private bytes = 0;
  private pendingBytes = 0;
  private totalBytes = 0;
  /** What has landed while insertion was paused. */
  private readonly withheld = new Set<Entry>();

  constructor(
    private settings: Spec,
    readonly parts: QueueParts,
  ) {
    const { environment, journal, mover } = parts;
    const { clock, log } = environment;
    const label = `${settings.kind} "${settings.name}"`;
    const expiryOf = (checkouts: readonly Checkout[]): Outgoing[] =>
      checkouts.flatMap((checkout) => expire(this.spec, checkout, clock.now(), log));
    this.lanes = new Lanes(label, this.ledger, journal, environment, parts.memory);
    this.load = new Load(label, environment);
    this.works = new Works(label, (entries) => mover.add(this, { entries, sendsFor: wholeOf }));
    this.dueTimes = new Schedule(clock, isDelayed, (entry) => this.place(entry, undefined));
    this.expiryTimes = new Schedule(clock, isPresent, (entry) => {
      if (isWaiting(entry)) mover.add(this, { entries: [entry], sendsFor: expiryOf });
    });
    this.spec = settings;
  }

  get spec(): Spec {
    return this.settings;
  }

  set spec(spec: Spec) {
    this.settings = spec;
    this.load.configure(settingsOf(spec));
  }

  get isDurable(): boolean {
    return isDurable(this.settings);
  }

  stats(): Stats {
    const { pending, total, bytes, pendingBytes, totalBytes } = this;
    const { consumers } = this.lanes;
    const current = this.ledger.size - pending;
    return {
      kind: this.spec.kind,
      current,
      pending,
      total,
      bytes,
      pendingBytes,
      totalBytes,
      consumers,
      subscriptions: [],
    };
  }

  /** Makes room for a message whose write is about to start. `arrive` or `abandon` must follow. */
  expect(outgoing: Outgoing, seq: number): Copy {
    const { memory, environment } = this.parts;
    const isKept = outgoing.envelope.persistent && this.isDurable;
    const stored = isKept || memory.mustPage(outgoing.envelope.payload.length);
    const envelope = memory.fit(outgoing.envelope, stored);
    const { gathersFor } = settingsOf(this.settings);
    const held = gathersFor === undefined ? undefined : partOf(envelope);
    const due = held
      ? (this.works.check(held, payloadSize(envelope.payload), outgoing) ??
        environment.clock.now() + Math.ceil(gathersFor ?? 0))
      : outgoing.due;
    const claimed = stored && due === undefined && !this.units.has(envelope.unitOfOrder) && this.lanes.wantsMore;
    const queue = isKept ? this.settings.name : PAGED;
    const row = new NewRow(seq, queue, envelope, due, claimed, held);
    const summary = summarize(row);
    const entry = this.admit(memory.createEntry(summary, stored, envelope), summary);
    if (!stored) entry.row = row;
    else if (claimed) this.lanes.window.keep(entry, row);
    return new Copy(this, entry, row);
  }

  /** Behind a `gate`, it has its place in its unit at once, and can be delivered only later. */
  arrive(entry: Entry, row: Row, gate: Promise<void> | undefined): void {
    const { unitOfOrder, expiration } = row.envelope;
    this.lanes.classify(entry, row);
    this.index(entry, unitOfOrder);
    if (!gate) {
      this.offer(entry, row.due, expiration);
      return;
    }
    this.setState(entry, 'out');
    void gate.then(() => this.offer(entry, row.due, expiration));
  }

  abandon(entry: Entry): void {
    this.lanes.window.leave(entry);
    this.release(entry);
  }

  restore(summary: RowSummary): void {
    const entry = this.admit(this.parts.memory.createEntry(summary, true), summary);
    entry.interrupted = summary.claimed;
    this.index(entry, summary.unit);
    this.offer(entry, summary.due, summary.expiration);
  }

  /** Follows a change in what it holds, for the senders that wait or are being slowed. */
  review(): void {
    this.load.review();
    this.parts.load.review();
  }

  /** Takes a waiting entry away from every lane. `remove` or `putBack` must follow. */
  checkOut(entry: Entry): void {
    if (entry.state === 'delayed') this.withheld.delete(entry);
    this.setState(entry, 'out');
    this.lanes.window.leave(entry);
  }

  remove(entry: Entry): void {
    this.setState(entry, 'gone');
    entry.row = undefined;
    this.bytes -= entry.size;
    this.ledger.noteGone();
    this.release(entry);
    this.review();
    const next = this.units.leave(entry);
    if (next?.state === 'blocked') this.place(next, undefined);
  }

  /** What a message that is to be retried comes back as. */
  withFirstError({ entry, envelope }: Checkout, firstError: ErrorDetails | undefined): Envelope {
    return this.parts.memory.fit({ ...envelope, firstError }, entry.stored);
  }

  putBack(entry: Entry, row: Row): void {
    const { firstError } = row.envelope;
    const gained = firstError ? this.parts.memory.weighError(entry, firstError) : 0;
    this.load.memory += gained;
    this.parts.load.memory += gained;
    if (!entry.stored) entry.row = row;
    this.offer(entry, row.due, row.envelope.expiration); // Its expiry may have come, and been ignored, while it was out.
  }

  releaseWithheld(): void {
    if (this.parts.pauses.holds(this.settings, 'insertion')) return;
    for (const entry of this.withheld) if (isDelayed(entry)) this.place(entry, undefined);
    this.withheld.clear();
  }

  /** Drops its messages. Resolves once the store has. */
  end(): Promise<void> {
    this.hasEnded = true;
    this.close();
    return this.discardAll();
  }

  close(): void {
    this.dueTimes.close();
    this.expiryTimes.close();
    this.lanes.close();
  }

  private admit(entry: Entry, { held, due }: RowSummary): Entry {
    this.load.add(entry);
    this.parts.load.add(entry);
    if (held) this.works.join(entry, held, due as number);
    return entry;
  }

  private release(entry: Entry): void {
    this.load.remove(entry);
    this.parts.load.remove(entry);
    this.parts.memory.release(entry);
    if (entry.isPart) this.works.leave(entry);
  }

  private discardAll(): Promise<void> {
    const entries = [...this.ledger.after(0)].filter(isWaiting);
    for (const entry of entries) this.checkOut(entry);
    for (const entry of entries) this.remove(entry);
    return this.parts.journal.remove(entries.filter((entry) => entry.stored).map((entry) => entry.seq));
  }

  private index(entry: Entry, unit: string | undefined): void {
    this.total++;
    this.totalBytes += entry.size;
    this.bytes += entry.size;
    this.ledger.add(entry);
    if (unit !== undefined) this.units.join(entry, unit);
  }

  private offer(entry: Entry, due: number | undefined, expiration: number | undefined): void {
    this.place(entry, due);
    if (expiration !== undefined) this.expiryTimes.add(expiration, entry);
    if (this.hasEnded) void this.discardAll();
  }

  private place(entry: Entry, due: number | undefined): void {
    if (entry.isPart) {
      this.expiryTimes.add(due as number, entry);
      this.setState(entry, 'held');
    } else if (due !== undefined && due > this.parts.environment.clock.now()) {
      this.setState(entry, 'delayed');
      this.dueTimes.add(due, entry);
    } else if (entry.state !== 'blocked' && this.parts.pauses.holds(this.settings, 'insertion')) {
      this.setState(entry, 'delayed');
      this.withheld.add(entry);
    } else if (entry.unit?.previous) {
      this.setState(entry, 'blocked');
    } else {
      this.setState(entry, 'ready');
      this.lanes.offer(entry);
    }
  }

  private setState(entry: Entry, state: EntryState): void {
    const before = entry.state;
    const change = Number(isPending(state)) - Number(isPending(before));
    this.pending += change;
    this.pendingBytes += change * entry.size;
    entry.state = state;
    if (before === 'held' || state === 'held') this.works.noteHeld(entry, state === 'held' ? 1 : -1);
  }
}

function wholeOf(parts: readonly Checkout[], { spec }: Queue): Outgoing[] {
  return [moveTo({ kind: 'queue', name: spec.name }, gather(parts.map(({ row }) => row)), {})];
}

function isPending(state: EntryState): boolean {
  return state === 'out' || state === 'delayed' || state === 'held';
}

function isDelayed(entry: Entry): boolean {
  return entry.state === 'delayed';
}

function isPresent(entry: Entry): boolean {
  return entry.state !== 'gone';
}
