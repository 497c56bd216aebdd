import { isDurable, type Spec, settingsOf } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import type { Environment, Selector, Stats } from '../provider.js';
import { Entry, type EntryState, isReady, isWaiting, type Traits } from './entry.js';
import type { Journal } from './journal.js';
import { Lane } from './lane.js';
import { Ledger, pageOf } from './ledger.js';
import { type Order, orderOf } from './order.js';
import { Schedule } from './schedule.js';
import type { Row, RowSummary } from './store.js';
import { Units } from './units.js';
import { Window } from './window.js';

const SCAN_PAGE = 2048;

/**
 * The index of one queue or subscription. An entry is `delayed` until it is due, `blocked` until it leads its unit of
 * order, and then `ready` in each lane that wants it. No step looks at more than the entry that changed.
 */
export class Queue {
  readonly ledger = new Ledger();
  private readonly units = new Units();
  private readonly window: Window;
  private readonly dueTimes: Schedule;
  private readonly expiryTimes: Schedule;
  private everyMessage: Lane | undefined;
  private readonly selective = new Map<string, Lane>();
  private order: Order = orderOf(undefined);
  private pending = 0;
  private total = 0;
  private bytes = 0;
  private arriving = 0;
  private arrivingBytes = 0;

  constructor(
    public spec: Spec,
    private readonly journal: Journal,
    private readonly environment: Environment,
    onExpired: (queue: Queue, entry: Entry) => void,
  ) {
    this.window = new Window(journal, environment, () => this.lanes.forEach((lane) => void lane.bodiesLoaded()));
    this.dueTimes = new Schedule(environment.clock, isDelayed, (entry) => this.place(entry, undefined));
    this.expiryTimes = new Schedule(environment.clock, isPresent, (entry) => {
      if (isWaiting(entry)) onExpired(this, entry);
    });
  }

  get isDurable(): boolean {
    return isDurable(this.spec);
  }

  get consumers(): number {
    return this.lanes.reduce((sum, lane) => sum + lane.consumers, 0);
  }

  stats(): Stats {
    const { pending, total, bytes, consumers } = this;
    return {
      kind: this.spec.kind,
      current: this.ledger.size - pending,
      pending,
      total,
      bytes,
      consumers,
      subscriptions: [],
    };
  }

  /** Whether a message about to be stored should be claimed in the same write. */
  wantsSoon(due: number | undefined, unit: string | undefined): boolean {
    return this.everyMessage?.isCaughtUp === true && due === undefined && this.window.hasRoom && !this.units.has(unit);
  }

  checkQuota(size: number): void {
    const { quota } = settingsOf(this.spec);
    if (!quota) return;
    const tooMany = this.ledger.size + this.arriving >= (quota.messages ?? Number.POSITIVE_INFINITY);
    if (tooMany || this.bytes + this.arrivingBytes + size > (quota.bytes ?? Number.POSITIVE_INFINITY)) {
      const limit = tooMany ? `${quota.messages} messages` : `${quota.bytes} bytes`;
      throw new BeanpostError(
        'QUOTA_EXCEEDED',
        `${this.spec.kind} "${this.spec.name}" is at its quota of ${limit}. Consume or purge it, or raise "quota".`,
      );
    }
  }

  /** Makes room for a message whose write is about to start. `arrive` or `abandon` must follow. */
  expect(row: Row, summary: RowSummary, stored: boolean): Entry {
    const entry = new Entry(summary, stored);
    this.arriving++;
    this.arrivingBytes += entry.size;
    if (!stored) entry.row = row;
    else if (row.claimed) this.window.keep(entry, row);
    return entry;
  }

  arrive(entry: Entry, summary: RowSummary, row: Row): void {
    this.arriving--;
    this.arrivingBytes -= entry.size;
    this.rank(entry, row);
    if (this.selective.size > 0) for (const lane of this.selective.values()) classify(entry, row, lane.selector);
    this.index(entry, summary);
  }

  abandon(entry: Entry): void {
    this.arriving--;
    this.arrivingBytes -= entry.size;
    this.window.leave(entry);
  }

  restore(summary: RowSummary): void {
    const entry = new Entry(summary, true);
    entry.interrupted = summary.claimed;
    this.index(entry, summary);
  }

  /** Takes a waiting entry away from every lane. `remove` or `putBack` must follow. */
  checkOut(entry: Entry): void {
    this.setState(entry, 'out');
    this.window.leave(entry);
  }

  /** Reads the entry's successor in its unit with the write that removes it, which halves the writes of a busy unit. */
  anticipateRemoval(entry: Entry): void {
    const next = entry.unit?.next;
    if (
      next?.state === 'blocked' &&
      !entry.unit?.previous &&
      this.everyMessage?.isCaughtUp &&
      this.window.hasBytesLeft
    ) {
      this.window.load(next);
    }
  }

  remove(entry: Entry): void {
    this.setState(entry, 'gone');
    entry.row = undefined;
    this.bytes -= entry.size;
    this.ledger.noteGone();
    const next = this.units.leave(entry);
    if (next?.state === 'blocked') this.place(next, undefined);
  }

  putBack(entry: Entry, row: Row): void {
    if (!entry.stored) entry.row = row;
    this.place(entry, row.due);
    // Its time may have come, and been ignored, while it was out.
    if (row.envelope.expiration !== undefined) this.expiryTimes.add(row.envelope.expiration, entry);
  }

  take(lane: Lane, wake: () => void): Entry | undefined {
    if (this.window.isOverfull) this.emptyWindow();
    return lane.take(wake);
  }

  /** Consumers with equal selectors share a lane, so each message is tested once for all of them. */
  joinLane(selector: Selector | undefined): Lane {
    let lane = selector ? this.selective.get(selector.text) : this.everyMessage;
    if (!lane) {
      if (this.lanes.length === 0) this.order = orderOf(settingsOf(this.spec).sort);
      lane = new Lane(selector, this.order, this.window);
      if (selector) this.selective.set(selector.text, lane);
      else this.everyMessage = lane;
      lane.built = this.fillLane(lane);
    }
    lane.consumers++;
    return lane;
  }

  leaveLane(lane: Lane): void {
    if (--lane.consumers > 0) return;
    if (lane.selector) this.selective.delete(lane.selector.text);
    else this.everyMessage = undefined;
    this.emptyWindow();
    if (this.lanes.length > 0 || !this.order.valuesOf) return;
    this.order = orderOf(undefined);
    for (const entry of this.ledger.after(0)) entry.traits = undefined;
  }

  close(): void {
    this.dueTimes.close();
    this.expiryTimes.close();
    this.window.close();
  }

  private get lanes(): Lane[] {
    return this.everyMessage ? [this.everyMessage, ...this.selective.values()] : [...this.selective.values()];
  }

  private index(entry: Entry, { due, expiration, unit }: RowSummary): void {
    this.total++;
    this.bytes += entry.size;
    this.ledger.add(entry);
    if (unit !== undefined) this.units.join(entry, unit);
    this.place(entry, due);
    if (expiration !== undefined) this.expiryTimes.add(expiration, entry);
  }

  private place(entry: Entry, due: number | undefined): void {
    if (due !== undefined && due > this.environment.clock.now()) {
      this.setState(entry, 'delayed');
      this.dueTimes.add(due, entry);
    } else if (entry.unit?.previous) {
      this.setState(entry, 'blocked');
    } else {
      this.setState(entry, 'ready');
      if (this.order.valuesOf && !entry.traits?.sortValues) return; // The lanes being filled will come to it.
      this.everyMessage?.add(entry);
      if (entry.traits) for (const text of entry.traits.matches) this.selective.get(text)?.add(entry);
    }
  }

  private rank(entry: Entry, row: Row): void {
    if (this.order.valuesOf) traitsOf(entry).sortValues ??= this.order.valuesOf(row);
  }

  private setState(entry: Entry, state: EntryState): void {
    this.pending += Number(isPending(state)) - Number(isPending(entry.state));
    entry.state = state;
  }

  private emptyWindow(): void {
    this.window.evict();
    for (const lane of this.lanes) lane.retreat();
  }

  /** The one pass over the backlog that a new lane needs. It reads the store only for a selector or sort keys. */
  private async fillLane(lane: Lane): Promise<void> {
    const { selector } = lane;
    if (!selector && !this.order.valuesOf) {
      for (const entry of this.ledger.after(0)) if (isReady(entry)) lane.add(entry);
      return;
    }
    const end = this.ledger.lastSeq;
    for (let seq = 0; seq < end; ) {
      const page = pageOf(this.ledger.after(seq), SCAN_PAGE).filter((entry) => entry.seq <= end);
      seq = page.at(-1)?.seq ?? end;
      for (const [entry, row] of await this.journal.read(page)) {
        this.rank(entry, row);
        if (classify(entry, row, selector) && isReady(entry)) lane.add(entry);
      }
    }
  }
}

const NO_MATCHES: readonly string[] = [];

function traitsOf(entry: Entry): Traits {
  entry.traits ??= { sortValues: undefined, matches: NO_MATCHES };
  return entry.traits;
}

function classify(entry: Entry, row: Row, selector: Selector | undefined): boolean {
  if (!selector || entry.traits?.matches.includes(selector.text)) return true;
  if (!selector.matches(row.envelope)) return false;
  const traits = traitsOf(entry);
  traits.matches = traits.matches.concat(selector.text);
  return true;
}

function isPending(state: EntryState): boolean {
  return state === 'out' || state === 'delayed';
}

function isDelayed(entry: Entry): boolean {
  return entry.state === 'delayed';
}

function isPresent(entry: Entry): boolean {
  return entry.state !== 'gone';
}
